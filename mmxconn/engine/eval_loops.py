"""Validation and test loops that score each source with its own metrics."""

import logging
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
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
from mmxconn.engine.workers import worker_count, worker_init_fn
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.box_scores import BoxScores, means_at_thresholds
from mmxconn.evaluation.metrics.building import build_metric
from mmxconn.evaluation.metrics.source_iou_metric import SourceIoUMetric
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD, choose_thresholds
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.streamlining import streamlined
from mmxconn.registry import DATASETS, LOOPS, build_in_own_scope

_PREDICTED = {"det": "pred_instances", "seg": "pred_sem_seg"}


class _Loaders(dict[str, Any]):
    """mmengine's hooks take the length of a loop's `dataloader` as its number of batches."""

    def __len__(self) -> int:
        return sum(map(len, self.values()))


def _build_loader(runner: Runner, *, dataset: dict, **options: Any) -> DataLoader:
    frames = build_in_own_scope(DATASETS, dataset)
    options["num_workers"] = worker_count(options.get("num_workers", 0), len(frames))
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
    `meanings` the model's classes that its labels stand for. A source whose boxes are scored also
    gets a `BoxScores`.

    Attributes:
        source: The one that is being scored.
        results: For hooks, on the main rank: what each mask metric had kept of all the images.
    """

    mode: str

    def __init__(self, runner: Runner, dataloader: dict, evaluator: dict, meanings: dict) -> None:
        loaders = {name: _build_loader(runner, **cfg) for name, cfg in dataloader.items()}
        self._runner, self.meanings = runner, meanings
        self.dataloader = _Loaders({name: each for name, each in loaders.items() if len(each)})
        self.evaluators: dict[str, Evaluator] = {}
        self.box_scores: dict[str, BoxScores] = {}
        self._tasks: dict[BaseMetric, str] = {}
        by_size = self.mode == "test"  # a validation has to be quick
        for name, loader in self.dataloader.items():
            frames = loader.dataset.dataset
            tasks = {
                build_metric(settings, name, frames.task_metainfo(task)): task
                for task, metrics in evaluator[name].items()
                for settings in metrics
            }
            if "det" in evaluator[name]:
                self.box_scores[name] = BoxScores(name, frames.classes("det"), by_size=by_size)
                tasks[self.box_scores[name]] = "det"
            self.evaluators[name] = Evaluator(list(tasks))
            self._tasks |= tasks
        self.evaluator = Evaluator([m for each in self.evaluators.values() for m in each.metrics])
        self.results: dict[BaseMetric, list] = {}

    def run(self) -> dict[str, float]:
        self.runner.call_hook(f"before_{self.mode}")
        self.runner.call_hook(f"before_{self.mode}_epoch")
        self.runner.model.eval()
        with self._predicting():
            scores = self._score_sources()
        scores = on_main_process(lambda: self._conclude(scores))
        self.runner.call_hook(f"after_{self.mode}_epoch", metrics=scores)
        self.runner.call_hook(f"after_{self.mode}")
        self.results = {}
        return scores

    def _predicting(self) -> AbstractContextManager:
        return nullcontext()

    def _score_sources(self) -> dict[str, float]:
        scores: dict[str, float] = {}
        index = 0
        for name, loader in self.dataloader.items():
            self.source = name
            kept = {metric: KeptResults(metric) for metric in self.evaluators[name].metrics}
            for frames in loader:
                raise_on_all_ranks(frames)
                self._run_iter(index, frames)
                index += 1
                for each in kept.values():
                    each.put_away()
            for metric, each in kept.items():
                each.put_back()
                own = self._scores(metric, len(loader.dataset))
                if isinstance(metric, BoxScores) and own.keys() & scores.keys():  # VOC's mAP
                    own = {key.replace("/mAP", "/coco_mAP"): value for key, value in own.items()}
                if twice := sorted(own.keys() & scores.keys()):
                    raise InputError(f"two metrics give {twice[0]}; give one of them a `prefix`")
                scores |= own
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
        metric.results = []
        if self._tasks[metric] == "seg":
            self.results[metric] = results
        return _prefixed(metric, on_main_process(lambda: metric.compute_metrics(results)))

    def _conclude(self, scores: dict[str, float]) -> dict[str, float]:
        """On the main rank, once all sources are scored. Returns the loop's scores."""
        raise NotImplementedError


def _prefixed(metric: BaseMetric, scores: dict[str, float]) -> dict[str, float]:
    return {f"{metric.prefix}/{k}" if metric.prefix else k: v for k, v in scores.items()}


@LOOPS.register_module()
class MultiTaskValLoop(_SourcesLoop):
    """Also chooses the thresholds that the checkpoints from here on store."""

    mode = "val"

    def _conclude(self, scores: dict[str, float]) -> dict[str, float]:
        if self.box_scores:
            meta = self.runner.checkpoint_meta
            curves = [metric.curves for metric in self.box_scores.values()]
            chosen = choose_thresholds(curves, meta["classes"]["det"])
            self.runner.checkpoint_meta = {**meta, **chosen}
            listed = ", ".join(f"{name} {each:.3g}" for name, each in chosen["thresholds"].items())
            self.runner.logger.info(f"Thresholds: {listed or 'none, as no box was found'}")
        return scores

    def _scores(self, metric: BaseMetric, images: int) -> dict[str, float]:
        """A small held-out set may have nothing to count, which is no reason to end a long run."""
        try:
            return super()._scores(metric, images)
        except InputError as error:
            print_log(f"No validation score for {self.source}: {error}", "current", logging.WARNING)
            return {}


@LOOPS.register_module()
class MultiTaskTestLoop(_SourcesLoop):
    """Also gives each class's scores, as `source/class_score`.

    Attributes:
        by_class: On the main rank, the same by source, task and class.
    """

    mode = "test"
    by_class: dict[str, dict[str, dict[str, dict[str, float]]]]

    @property
    def thresholds(self) -> dict[str, dict[str, float]]:
        """By source and class: the tested model's, or the default if it has none."""
        stored = self.runner.checkpoint_meta.get("thresholds", {})
        return {
            source: {name: stored.get(name, DEFAULT_THRESHOLD) for name in metric.classes}
            for source, metric in self.box_scores.items()
        }

    def _conclude(self, scores: dict[str, float]) -> dict[str, float]:
        self.by_class = {source: {} for source in self.evaluators}
        for source, evaluator in self.evaluators.items():
            for metric in evaluator.metrics:
                if isinstance(metric, BoxScores):
                    by_class = metric.by_class(self.thresholds[source])
                    added = means_at_thresholds(by_class)
                elif isinstance(metric, SourceIoUMetric):
                    by_class, added = metric.by_class, {}
                else:
                    continue
                self.by_class[source].setdefault(self._tasks[metric], by_class)
                added |= {f"{n}_{k}": v for n, own in by_class.items() for k, v in own.items()}
                for key, value in _prefixed(metric, added).items():
                    scores.setdefault(key, value)  # `DetectionRate` has its classes' IoU unrounded
        return scores

    def _predicting(self) -> AbstractContextManager:
        """As `predict` computes it, to the last bit."""
        model = getattr(self.runner.model, "module", self.runner.model)
        return streamlined(model) if isinstance(model, MultiTaskDetector) else nullcontext()
