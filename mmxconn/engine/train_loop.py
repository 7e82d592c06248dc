"""The training loop over several sources."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import get_rank
from mmengine.runner import IterBasedTrainLoop, Runner
from mmengine.runner.loops import BaseLoop
from torch import Tensor
from torch.utils.data import DataLoader

from mmxconn.compat.optimisers import UnreadGradNorm, like_groups_merged, use_plain_groups
from mmxconn.datasets.frame_cache import FrameCache
from mmxconn.datasets.sampling.sampler import IntervalSwitchSampler
from mmxconn.datasets.sampling.seeding import derive_seed, seed_generators
from mmxconn.datasets.sampling.sources import collate_by_source
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL
from mmxconn.engine.distributed import (
    BadSampleError,
    on_main_process,
    raise_on_all_ranks,
    take_main_buffers,
    unwrap,
)
from mmxconn.engine.signals import StopRequest
from mmxconn.engine.work_dir import DECODED_FRAMES
from mmxconn.engine.workers import worker_count, worker_init_fn
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS, LOOPS


@LOOPS.register_module()
class MultiTaskLoop(IterBasedTrainLoop):
    """Trains for `max_iters` iterations, switching source every `interval`.

    `interval` is one number, a number for each source, or None to sum all sources' losses in every
    iteration. `dataloader` has a `MultiSourceDataset`, the sampler's `batch_sizes`, `weights` and
    `positive_shares`, `frame_cache_gb`, and any further arguments of torch's `DataLoader`. `tasks`
    limits the losses to those of `det` or `seg`. With `mixed`, the sources of an iteration run as
    one batch.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict,
        *,
        max_iters: int,
        interval: int | dict[str, int] | None = DEFAULT_INTERVAL,
        val_interval: int = 1000,
        tasks: Sequence[str] | None = None,
        mixed: bool = False,
    ) -> None:
        if min(max_iters, val_interval) < 1:
            raise InputError(
                f"max_iters and val_interval must be 1 or more, got {max_iters} and {val_interval}"
            )
        options = dict(dataloader)
        dataset = DATASETS.build(options.pop("dataset"))
        self.sampler = IntervalSwitchSampler(
            dataset=dataset,
            batch_sizes=options.pop("batch_sizes"),
            positive_shares=options.pop("positive_shares", None),
            weights=options.pop("weights", None),
            interval=interval,
            seed=runner.seed,
        )
        cache_bytes = options.pop("frame_cache_gb", 0) * 10**9
        self._frame_cache = FrameCache(Path(runner.work_dir, DECODED_FRAMES), cache_bytes)
        if cache_bytes:
            dataset.share(self._frame_cache)
        options["num_workers"] = worker_count(options.get("num_workers", 0))
        options.setdefault("pin_memory", get_device() == "cuda")
        options.setdefault("worker_init_fn", worker_init_fn(runner))
        loader = DataLoader(
            dataset, batch_sampler=self.sampler, collate_fn=collate_by_source, **options
        )
        # The stock constructor would start the workers before a resumed run can seek.
        BaseLoop.__init__(self, runner, loader)
        self._max_iters, self._max_epochs = int(max_iters), 1
        self._iter, self._epoch = 0, 0
        self.val_interval = val_interval
        self._loss_options = dict(tasks=tasks) if tasks else {}  # mmdet's detectors take none
        self._is_mixed = mixed
        self.stop_training = False
        self.stop_request = StopRequest()
        self.owes_validation = False

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self.runner.call_hook("before_train_epoch")
        self.sampler.seek(self._iter)
        with self.stop_request:
            try:
                self._run_iterations()
            except BadSampleError as error:
                self.runner.call_hook("before_stopping")
                raise InputError(f"{error}\nMend or remove it, and go on with --resume.") from None
            self.runner.call_hook("after_train_epoch")
            self.runner.call_hook("after_train")
            # A signal that came too late for this step must keep the next one from starting.
            if number := self.stop_request.signal_number():
                raise SystemExit(128 + number)
        return self.runner.model

    def _run_iterations(self) -> None:
        self._validate_if_owed()
        on_main_process(self._frame_cache.clear)  # a killed run may have left other frames there
        use_plain_groups(self.runner.optim_wrapper.optimizer)
        self.runner.model.train()
        batches = iter(self.dataloader)
        try:
            while self._iter < self._max_iters and not self.stop_training:
                if not self.runner.model.training:  # it takes milliseconds to tell every layer
                    self.runner.model.train()
                self.run_iter(next(batches))
                self._validate_if_owed()
        finally:
            del batches  # ends the workers, which would write on
            self._frame_cache.clear()

    def _validate_if_owed(self) -> None:
        if self.owes_validation and self.runner.val_loop is not None:
            take_main_buffers(self.runner.model)
            self.runner.val_loop.run()
        self.owes_validation = False

    def run_iter(self, data_batch: dict[str, Any]) -> None:
        raise_on_all_ranks(data_batch.values())
        self.runner.call_hook("before_train_iter", batch_idx=self._iter, data_batch=data_batch)
        seed_generators(derive_seed(self.runner.seed, self._iter, get_rank()), gpu=True)
        batches = list(data_batch.values())
        outputs = self._learn_from([_as_one(batches)] if self._is_mixed else batches)
        done = self._iter + 1
        self.owes_validation = self.runner.val_loop is not None and (
            done % self.val_interval == 0 or done == self._max_iters
        )
        self.runner.call_hook(
            "after_train_iter", batch_idx=self._iter, data_batch=data_batch, outputs=outputs
        )
        self._iter += 1

    def _learn_from(self, batches: list[dict]) -> dict[str, float]:
        model, optimizer = self.runner.model, self.runner.optim_wrapper
        logged: dict[str, float] = defaultdict(float)
        for index, batch in enumerate(batches):
            last = index == len(batches) - 1
            with model.no_sync() if self._may_delay_averaging() else nullcontext():
                data = unwrap(model).data_preprocessor(batch, training=True)
                losses = model(**data, mode="loss", **self._loss_options)
                loss, values = self._total(losses, data["data_samples"])
                # mmengine counts an iteration for each `backward`; this one may have several.
                optimizer._inner_count = self._iter
                optimizer.backward(optimizer.scale_loss(loss))
                optimizer._inner_count = self._iter + last
            for name, value in values.items():
                logged[name] += value
        if optimizer.should_update():
            with like_groups_merged(optimizer.optimizer):
                optimizer.step()
            # With zeros in place of None, momentum and weight decay would move the idle head.
            optimizer.zero_grad(set_to_none=True)
        return logged

    @cached_property
    def _grad_norm(self) -> UnreadGradNorm:
        return UnreadGradNorm(self.runner.optim_wrapper)  # which is built after the loop

    def _may_delay_averaging(self) -> bool:
        """Only within one source's turn: torch 2.1 never averages a gradient that the update's
        last batch doesn't add to. Averaging at every batch gives the same sum."""
        if not self.runner.distributed or self.runner.optim_wrapper.should_sync():
            return False
        now, following = (list(self.sampler.turns.at(self._iter + ahead)) for ahead in (0, 1))
        return len(now) == 1 and now == following

    def _total(self, losses: dict[str, Any], samples: list) -> tuple[Tensor, dict[str, float]]:
        """The loss to minimise, and the values to log: each term, and each task's sum."""
        total, terms = unwrap(self.runner.model).parse_losses(losses)
        del terms["loss"]
        terms.update(self._grad_norm.take())
        # The one place where an iteration waits for a GPU.
        *numbers, whole = torch.stack([each.float() for each in (*terms.values(), total)]).tolist()
        values: dict[str, float] = defaultdict(float)
        for name, number in zip(terms, numbers, strict=True):
            task, slash, _ = name.rpartition("/")
            values[name] += number
            if "loss" in name:
                values[f"{task}{slash}loss"] += number
        if not math.isfinite(whole):
            bad = [f"{name} is {values[name]}" for name in terms if not math.isfinite(values[name])]
            images = dict.fromkeys(f"{s.img_path} ({s.get('img_id')})" for s in samples)
            raise InputError(
                f"iteration {self._iter + 1}: {', '.join(bad)}, on {', '.join(images)}. "
                "Stopped before the update. Check these images' labels, or lower the learning rate."
            )
        return total, values


def _as_one(batches: Sequence[dict]) -> dict:
    return {key: [item for batch in batches for item in batch[key]] for key in batches[0]}
