"""mmengine's runner, with safe checkpoints and distributed runs on the CPU."""

import itertools
import logging
import multiprocessing
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import Runner
from torch import nn

from mmxconn.compat.devices import current_device, running_on
from mmxconn.compat.start_method import default_start_method
from mmxconn.console.log import use_console
from mmxconn.console.progress import stage
from mmxconn.engine.allocator import ReleaseGapsHook
from mmxconn.engine.checkpoints import local_checkpoint, open_checkpoint, write_checkpoint
from mmxconn.engine.distributed import (
    join_process_group,
    unwrap,
    wrap_distributed,
)
from mmxconn.engine.hooks.console import ConsoleHook
from mmxconn.engine.resuming import optimised_weights, restore_training
from mmxconn.models.changed_classes import weights_for_classes
from mmxconn.models.detectors.joining import load_single_task
from mmxconn.models.weights import copy_weights
from mmxconn.version import __version__

_runner_numbers = itertools.count(1)


class MultiTaskRunner(Runner):
    """Runs the project's configs and stock ones alike. Set the attributes before `train`.

    Attributes:
        checkpoint_meta: Goes into every checkpoint. In a test, the tested model's.
        device: The one that it runs on.
        console: The hook that shows its progress.
        single_task_weights: For a task, the file that its part of the model starts from.
        resume_from: The checkpoint to go on from, in place of `load_from`.
        has_new_settings: Whether the schedule may differ from that checkpoint's.
    """

    checkpoint_meta: dict[str, Any] = {}
    single_task_weights: Mapping[str, Path] = {}
    resume_from: Path | None = None
    has_new_settings = False
    _has_loaded: bool
    _resume: bool

    def train(self) -> nn.Module:
        with running_on(self.device), stage():
            return super().train()

    def val(self) -> dict:
        with running_on(self.device), stage():
            return super().val()

    def test(self) -> dict:
        with running_on(self.device), stage():
            return super().test()

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        super().register_default_hooks(hooks)
        self.register_hook(ReleaseGapsHook())
        self.console = ConsoleHook()
        self.register_hook(self.console)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        use_console(logger := super().build_logger(*args, **kwargs))
        return logger

    def setup_env(self, env_cfg: dict) -> None:
        mp_cfg = {"mp_start_method": default_start_method(), **env_cfg.get("mp_cfg", {})}
        multiprocessing.set_start_method(mp_cfg["mp_start_method"], force=True)  # or mmengine warns
        join_process_group(self.launcher, env_cfg.get("dist_cfg", {}))
        self.device = current_device()  # which the launcher has just selected
        super().setup_env({**env_cfg, "mp_cfg": mp_cfg})
        # mmengine shares loggers between runners of the same name, which holds the second alone.
        self._timestamp += f"_{next(_runner_numbers)}"

    def _log_env(self, env_cfg: dict) -> None:
        """The stock report is hundreds of lines for each step; the config is in the work dir."""
        self.logger.info(
            f"mmxconn {__version__}, torch {torch.__version__}, {get_device()} x "
            f"{self.world_size}, {torch.get_num_threads()} threads, seed {self.seed}"
        )

    def dump_config(self) -> None:
        """`train` saves the config as the user gave it. The derived one is in the log folder."""

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        # mmengine logs three lines for each weight that has a rate of its own or is frozen.
        def is_news(record: logging.LogRecord) -> bool:
            return not re.search("^paramwise_options|requires_grad=False$", record.getMessage())

        self.logger.addFilter(is_news)
        return super().build_optim_wrapper(optim_wrapper)

    def get_hooks_info(self) -> str:
        return ", ".join(type(hook).__name__ for hook in self.hooks)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if not self.distributed or model_wrapper_cfg is not None or self.cfg.get("sync_bn"):
            return super().wrap_model(model_wrapper_cfg, model)
        if get_device() == "cpu":
            model = revert_sync_batchnorm(model)
        # An idle task's layers get no gradient, nor do the stages that no RoI reaches.
        find_unused = self.cfg.get("find_unused_parameters", True)
        return wrap_distributed(model.to(get_device()), find_unused_parameters=find_unused)

    def _init_model_weights(self) -> None:
        super()._init_model_weights()
        for task, path in self.single_task_weights.items():
            load_single_task(unwrap(self.model), task, path)
            self.logger.info(f"The {task} stream and heads start from {path}")

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        if self.resume_from:
            self.resume(str(self.resume_from))
        elif self._load_from:
            self._resume = False
            self.load_checkpoint(self._load_from)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = open_checkpoint(local_checkpoint(filename))
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        weights = {k.removeprefix("module."): v for k, v in checkpoint["state_dict"].items()}
        model = unwrap(self.model)
        # Here mmdet renames the keys of one-stage and two-stage detectors for each other.
        model._load_from_state_dict(weights, "", {}, False, [], [], [])
        if self._train_loop is None or self._resume:
            copy_weights(model.state_dict(), weights, filename)
        else:
            self._fine_tune_from(model, weights, checkpoint["meta"], filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def _fine_tune_from(self, model: nn.Module, weights: dict, meta: dict, filename: str) -> None:
        """As upstream, `load_from` may lack head layers, and here also a new task's stream.

        Classes keep their weights by name.
        """
        own = {"dataset_meta": getattr(self.train_dataloader.dataset, "metainfo", {})}
        wanted = _classes({**own, **self.checkpoint_meta})
        weights = weights_for_classes(model, weights, _classes(meta), wanted)
        targets = model.state_dict()
        fitting = {k: v for k, v in targets.items() if k in weights and weights[k].shape == v.shape}
        added = set(wanted) - set(meta.get("classes") or wanted)
        new = tuple(["backbone.connections", *(f"backbone.streams.{task}." for task in added)])
        backbone = {
            k: v for k, v in targets.items() if k.startswith("backbone.") and not k.startswith(new)
        }
        copy_weights(fitting | (backbone or targets), weights, filename, allow_extra=True)
        if untrained := [key for key in targets if key not in fitting and not key.startswith(new)]:
            self.logger.warning(f"{filename} has nothing that fits {untrained}: they start anew.")

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        self._resume = True
        restore_training(self, self.load_checkpoint(filename), filename)

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: dict | None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict | None = None,
        by_epoch: bool = True,
        backend_args: dict | None = None,
    ) -> None:
        info = self.message_hub.runtime_info
        meta = {
            # Hooks save from inside the epoch or iteration that has just been finished.
            "epoch": self.epoch + by_epoch,
            "iter": self.iter + (not by_epoch),
            "seed": self.seed,
            "world_size": self.world_size,
            "mmxconn_version": __version__,
            "model": self.cfg.model,
            "dataset_meta": getattr(self.train_dataloader.dataset, "metainfo", {}),
            # What mmengine's own CheckpointHook needs back after a resume.
            "hook_state": {k: v for k, v in info.items() if k.startswith(("best_", "keep_ckpt"))},
            **self.checkpoint_meta,
            **(meta or {}),
        }
        checkpoint = {"meta": meta, "state_dict": unwrap(self.model).state_dict()}
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            if "settings" in meta:
                meta["optimised"] = optimised_weights(self)
        if save_param_scheduler and self.param_schedulers:
            checkpoint["param_schedulers"] = [each.state_dict() for each in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(out_dir, filename))


def _classes(meta: dict) -> dict:
    """By task. A stock config's model has one task, and its dataset names the classes."""
    names = (meta.get("dataset_meta") or {}).get("classes") or ()
    return meta.get("classes") or dict(det=names, seg=names)
