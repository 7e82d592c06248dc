"""Validation and test loops that score each source with its own metrics."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmengine.evaluator import Evaluator
from mmengine.logging import print_log
from mmengine.runner import Runner
from mmengine.runner.loops import BaseLoop
from torch.utils.data import DataLoader

from mmxconn.datasets.sampling.sources import ReturningErrors, collate_or_error
from mmxconn.engine.workers import worker_init_fn
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS, LOOPS, METRICS, build_in_own_scope


class _Loaders(dict[str, Any]):
    """mmengine's hooks take the length of a loop's `dataloader` as its number of batches."""

    def __len__(self) -> int:
        return sum(map(len, self.values()))


def _build_loader(runner: Runner, *, dataset: dict, **options: Any) -> DataLoader:
    frames = build_in_own_scope(DATASETS, dataset)
    return DataLoader(
        ReturningErrors(frames),
        sampler=DefaultSampler(frames, shuffle=False, seed=0) if len(frames) else [],
        collate_fn=collate_or_error,
        worker_init_fn=worker_init_fn(runner),
        **options,
    )


class _SourcesLoop(BaseLoop):
    """For each source, `dataloader` has `DataLoader` arguments and `evaluator` each task's metrics.

    Scores are named `source/metric`. Only the tasks that a source scores are predicted on it.
    """

    mode: str

    def __init__(self, runner: Runner, dataloader: dict, evaluator: dict) -> None:
        loaders = {name: _build_loader(runner, **cfg) for name, cfg in dataloader.items()}
        self._runner = runner
        self.tasks = {name: list(by_task) for name, by_task in evaluator.items()}
        self.dataloader = _Loaders({name: each for name, each in loaders.items() if len(each)})
        self.evaluators = {}
        for name, loader in self.dataloader.items():
            metrics = []
            for task, cfgs in evaluator[name].items():
                for cfg in cfgs:
                    metrics.append(self._build_metric(cfg, name))
                    metrics[-1].dataset_meta = loader.dataset.dataset.task_metainfo(task)
            self.evaluators[name] = Evaluator(metrics)
        self.evaluator = Evaluator([m for each in self.evaluators.values() for m in each.metrics])

    def _build_metric(self, cfg: dict, source: str) -> Any:
        return build_in_own_scope(METRICS, cfg, prefix=source)

    def run(self) -> dict[str, float]:
        self.runner.call_hook(f"before_{self.mode}")
        self.runner.call_hook(f"before_{self.mode}_epoch")
        self.runner.model.eval()
        scores: dict[str, float] = {}
        index = 0
        for name, loader in self.dataloader.items():
            self.source = name  # for hooks
            for batch in loader:
                self._run_iter(index, name, batch)
                index += 1
            scores.update(self.evaluators[name].evaluate(len(loader.dataset)))
        self.runner.call_hook(f"after_{self.mode}_epoch", metrics=scores)
        self.runner.call_hook(f"after_{self.mode}")
        return scores

    @torch.no_grad()
    def _run_iter(self, index: int, source: str, batch: dict | InputError) -> None:
        if isinstance(batch, InputError):
            raise batch
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=index, data_batch=batch)
        step = getattr(self.runner.model, f"{self.mode}_step")
        outputs = step({**batch, "tasks": self.tasks[source]})
        self.evaluators[source].process(data_samples=outputs, data_batch=batch)
        self.runner.call_hook(
            f"after_{self.mode}_iter", batch_idx=index, data_batch=batch, outputs=outputs
        )


@LOOPS.register_module()
class MultiTaskValLoop(_SourcesLoop):
    mode = "val"

    def _build_metric(self, cfg: dict, source: str) -> Any:
        metric = super()._build_metric(cfg, source)
        metric.compute_metrics = _skipping_errors(metric.compute_metrics, source)
        return metric


def _skipping_errors(compute: Callable[[list], dict], source: str) -> Callable[[list], dict]:
    """A small held-out set may have nothing to count, which is no reason to end a long run."""

    def compute_or_skip(results: list) -> dict:
        try:
            return compute(results)
        except InputError as error:
            print_log(f"No validation score for {source}: {error}", "current", logging.WARNING)
            return {}

    return compute_or_skip


@LOOPS.register_module()
class MultiTaskTestLoop(_SourcesLoop):
    mode = "test"
