"""Validation and test loops that score each source with its own metrics."""

import logging
from collections import defaultdict
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import DefaultSampler, pseudo_collate
from mmengine.dist import collect_results
from mmengine.evaluator import BaseMetric, Evaluator
from mmengine.logging import print_log
from mmengine.runner import Runner
from mmengine.runner.loops import BaseLoop
from mmengine.utils import apply_to
from torch.utils.data import DataLoader

from mmxconn.datasets.sampling.sources import ReturningErrors
from mmxconn.datasets.transforms.model_classes import to_source_classes
from mmxconn.engine.distributed import on_main_process, raise_on_all_ranks
from mmxconn.engine.kept_results import KeptResults
from mmxconn.engine.workers import worker_init_fn
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.building import build_metric
from mmxconn.registry import DATASETS, LOOPS, build_in_own_scope

_PREDICTED = {"det": "pred_instances", "seg": "pred_sem_seg"}


class _Loaders(dict[str, Any]):
    """mmengine's hooks take the length of a loop's `dataloader` as its number of batches."""

    def __len__(self) -> int:
        return sum(map(len, self.values()))


def _build_loader(runner: Runner, *, dataset: dict, **options: Any) -> DataLoader:
    frames = build_in_own_scope(DATASETS, dataset)
    return DataLoader(
        ReturningErrors(frames),
        sampler=DefaultSampler(frames, shuffle=False, seed=0) if len(frames) else [],
        collate_fn=list,
        worker_init_fn=worker_init_fn(runner),
        **options,
    )


class _SourcesLoop(BaseLoop):
    """Scores are named `source/metric`.

    For each source, `dataloader` has `DataLoader` arguments, `evaluator` each task's metrics, and
    `meanings` the model's classes that its labels stand for.

    Attributes:
        source: The one that is being scored.
        results: For hooks, on the main rank: what each metric had kept of all the images.
    """

    mode: str

    def __init__(self, runner: Runner, dataloader: dict, evaluator: dict, meanings: dict) -> None:
        loaders = {name: _build_loader(runner, **cfg) for name, cfg in dataloader.items()}
        self._runner, self.meanings = runner, meanings
        self.dataloader = _Loaders({name: each for name, each in loaders.items() if len(each)})
        self.evaluators = {
            name: Evaluator(
                [
                    build_metric(settings, name, loader.dataset.dataset.task_metainfo(task))
                    for task, metrics in evaluator[name].items()
                    for settings in metrics
                ]
            )
            for name, loader in self.dataloader.items()
        }
        self.evaluator = Evaluator([m for each in self.evaluators.values() for m in each.metrics])
        self.results: dict[BaseMetric, list] = {}

    def run(self) -> dict[str, float]:
        self.runner.call_hook(f"before_{self.mode}")
        self.runner.call_hook(f"before_{self.mode}_epoch")
        self.runner.model.eval()
        scores: dict[str, float] = {}
        index = 0
        for name, loader in self.dataloader.items():
            self.source = name
            kept = [KeptResults(metric) for metric in self.evaluators[name].metrics]
            for frames in loader:
                raise_on_all_ranks(frames)
                self._run_iter(index, frames)
                index += 1
                for each in kept:
                    each.put_away()
            for each in kept:
                each.put_back()
            for metric in self.evaluators[self.source].metrics:
                own = self._scores(metric, len(loader.dataset))
                if twice := sorted(own.keys() & scores.keys()):
                    raise InputError(f"two metrics give {twice[0]}; give one of them a `prefix`")
                scores |= own
        self.runner.call_hook(f"after_{self.mode}_epoch", metrics=scores)
        self.runner.call_hook(f"after_{self.mode}")
        self.results = {}
        return scores

    @torch.no_grad()
    def _run_iter(self, index: int, frames: list) -> None:
        # A frame comes once for each scale that its tasks need.
        views = [frame if isinstance(frame, list) else [frame] for frame in frames]
        batch = pseudo_collate([first for first, *_ in views])
        self.runner.call_hook(f"before_{self.mode}_iter", batch_idx=index, data_batch=batch)
        outputs = self._predict(views)
        for sample in outputs:
            to_source_classes(sample, self.meanings[self.source])
        self.evaluators[self.source].process(data_samples=outputs, data_batch=batch)
        self.runner.call_hook(
            f"after_{self.mode}_iter", batch_idx=index, data_batch=batch, outputs=outputs
        )

    def _predict(self, views: list[list[dict]]) -> list[DetDataSample]:
        by_tasks: dict[tuple[str, ...], dict[int, dict]] = defaultdict(dict)
        for row, own in enumerate(views):
            for view in own:
                by_tasks[view["data_samples"].tasks][row] = view
        outputs: dict[int, DetDataSample] = {}
        for tasks, by_row in by_tasks.items():
            batch = {**pseudo_collate(list(by_row.values())), "tasks": tasks}
            samples = getattr(self.runner.model, f"{self.mode}_step")(batch)
            for row, sample in zip(by_row, samples, strict=True):
                fields = {_PREDICTED[task]: sample.get(_PREDICTED[task]) for task in tasks}
                outputs.setdefault(row, sample).set_data(fields)
        return [outputs[row] for row in range(len(views))]

    def _scores(self, metric: BaseMetric, images: int) -> dict[str, float]:
        """As `metric.evaluate`, whose errors would leave the other ranks waiting."""
        own = apply_to(metric.results, torch.is_tensor, torch.Tensor.cpu)
        results = collect_results(own, images, metric.collect_device, metric.collect_dir)
        self.results[metric], metric.results = results, []
        scores = on_main_process(lambda: metric.compute_metrics(results))
        return {f"{metric.prefix}/{k}" if metric.prefix else k: v for k, v in scores.items()}


@LOOPS.register_module()
class MultiTaskValLoop(_SourcesLoop):
    mode = "val"

    def _scores(self, metric: BaseMetric, images: int) -> dict[str, float]:
        """A small held-out set may have nothing to count, which is no reason to end a long run."""
        try:
            return super()._scores(metric, images)
        except InputError as error:
            print_log(f"No validation score for {self.source}: {error}", "current", logging.WARNING)
            return {}


@LOOPS.register_module()
class MultiTaskTestLoop(_SourcesLoop):
    mode = "test"
