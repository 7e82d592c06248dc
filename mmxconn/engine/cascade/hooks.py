"""Calibrates a cascade head while it trains, and reports its rejections in a test."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.dataset import BaseDataset
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.hooks import CheckpointHook, EMAHook, Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmxconn.console.progress import progress
from mmxconn.engine.cascade.thresholds import Calibration, choose_thresholds, true_detections
from mmxconn.engine.cascade.views import VIEWS, load_view
from mmxconn.engine.distributed import raise_on_all_ranks, take_main_buffers, unwrap
from mmxconn.errors import InputError
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.roi_heads.chained_cascade import ChainedCascadeRoIHead
from mmxconn.registry import DATASETS, HOOKS


def _head(runner: Runner) -> ChainedCascadeRoIHead:
    head = getattr(unwrap(runner.model), "roi_head", None)
    if not isinstance(head, ChainedCascadeRoIHead):
        raise InputError(
            f"the cascade hooks need a ChainedCascadeRoIHead, got {type(head).__name__}"
        )
    return head


def _listed(values: Sequence[float], form: str) -> str:
    return ", ".join(format(value, form) for value in values)


@HOOKS.register_module()
class CascadeCalibrationHook(Hook):
    """Sets the head's thresholds before each validation, each stock checkpoint, and the end.

    In between they are zero, so that no checkpoint rejects by thresholds meant for other weights.

    Args:
        datasets: Configs of data that is neither trained nor tested on, with a test pipeline.
        views: The most that one calibration runs, in place of the head's `max_images`.
    """

    priority = "BELOW_NORMAL"  # ahead of the checkpoint hooks

    def __init__(self, *, datasets: Sequence[dict], views: int | None = None) -> None:
        self._dataset_cfgs, self._views = datasets, views
        self._datasets: list[BaseDataset] = []
        self._is_current = False

    def before_train(self, runner: Runner) -> None:
        head = _head(runner)
        self._settings = Calibration.from_config(head.train_cfg.get("calibration") or {})
        if not len(head.thresholds):
            return
        self._datasets = [DATASETS.build(cfg) for cfg in self._dataset_cfgs]
        if not any(map(len, self._datasets)):
            runner.logger.warning("No images are held out, so the cascade will reject no RoIs.")
        for dataset in filter(len, self._datasets):
            with _undisturbed(runner.model):
                load_view(dataset, 0, *VIEWS[0])  # a wrong pipeline fails now, not hours later

    def before_train_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        _head(runner).thresholds.zero_()
        self._is_current = False

    def after_train_iter(self, runner: Runner, batch_idx: int, **unused: Any) -> None:
        if getattr(runner.train_loop, "owes_validation", False):  # which calibrates first
            return
        if self.is_last_train_iter(runner) or any(
            self.every_n_train_iters(runner, hook.interval, hook.save_begin)
            for hook in _checkpoint_hooks(runner, by_epoch=False)
        ):
            self.calibrate(runner)

    def after_train_epoch(self, runner: Runner) -> None:
        if any(
            self.every_n_epochs(runner, hook.interval, hook.save_begin)
            for hook in _checkpoint_hooks(runner, by_epoch=True)
        ):
            self.calibrate(runner)

    def before_val_epoch(self, runner: Runner) -> None:
        self._forget_if_averaged(runner)
        self.calibrate(runner)

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self._forget_if_averaged(runner)

    def _forget_if_averaged(self, runner: Runner) -> None:
        """`EMAHook` swaps other weights in for a validation, and out again."""
        if any(isinstance(hook, EMAHook) for hook in runner.hooks):
            self._is_current = False

    def after_train(self, runner: Runner) -> None:
        self.calibrate(runner)

    def calibrate(self, runner: Runner) -> None:
        if self._is_current or not any(map(len, self._datasets)):
            return
        self._is_current = True
        head, settings = _head(runner), self._settings
        take_main_buffers(runner.model)
        own: list = []
        with _undisturbed(runner.model), head.without_rejection():
            try:
                own = self._true_scores(unwrap(runner.model))
            except InputError as error:  # of an image that only this rank has read
                own = [error]
        raise_on_all_ranks(own)
        shards = all_gather_object(own)
        views = [view for shard in shards for view in shard]
        objects = sum(len(scores) for is_plain, scores in views if is_plain)
        head.thresholds.zero_()
        if objects < settings.min_objects:
            runner.logger.warning(
                f"The cascade found {objects} held-out objects, and calibration needs "
                f"{settings.min_objects}. These weights will reject no RoIs."
            )
            return
        scores = torch.cat([scores for _, scores in views])
        head.thresholds.copy_(choose_thresholds(scores, keep=settings.keep, margin=settings.margin))
        runner.logger.info(
            f"Cascade thresholds {_listed(head.thresholds.tolist(), '.3g')} keep at least "
            f"{settings.keep:.1%} of {len(scores)} true detections, in {len(views)} views of "
            f"held-out images ({objects} objects)"
        )

    def _true_scores(self, model: nn.Module) -> list[tuple[bool, Tensor]]:
        """For this rank's views: whether it is the plain one, and its true detections' scores."""
        images = [
            (dataset, row)
            for dataset in self._datasets
            for row in range(len(dataset))
            if not all(each.get("ignore_flag") for each in dataset.get_data_info(row)["instances"])
        ]
        limit = self._views or self._settings.most_views
        # Spread evenly, since neighbouring frames are alike.
        chosen = np.linspace(0, len(images) - 1, min(limit, len(images))).round().astype(int)
        work = [(images[index], view) for view in VIEWS for index in chosen][:limit]
        rank, world_size = get_dist_info()
        results = []
        for (dataset, index), view in progress(work[rank::world_size], "Calibrating", unit="views"):
            batch, objects = load_view(dataset, index, *view)
            found = _detect(model, batch)
            rows = true_detections(found, objects)
            results.append((view == VIEWS[0], found.stage_scores[rows[rows >= 0]]))
        return results


def _checkpoint_hooks(runner: Runner, *, by_epoch: bool) -> list[CheckpointHook]:
    return [h for h in runner.hooks if isinstance(h, CheckpointHook) and h.by_epoch == by_epoch]


def _detect(model: Any, batch: dict) -> InstanceData:
    tasks = dict(tasks=["det"]) if isinstance(model, MultiTaskDetector) else {}
    (sample,) = model.test_step({**batch, **tasks})
    return sample.pred_instances.cpu()


@contextmanager
def _undisturbed(model: nn.Module) -> Iterator[None]:
    """Evaluate, and then let training go on as if that had not happened."""
    modes = {module: module.training for module in model.modules()}
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    model.eval()
    try:
        with torch.random.fork_rng(devices), torch.no_grad():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for module, training in modes.items():
            module.training = training


@HOOKS.register_module()
class CascadeReportHook(Hook):
    """Adds `cascade/rois_stage1`, ... to the scores: the mean RoIs an image that enter each."""

    priority = "HIGHEST"  # ahead of the hooks that log the scores

    def before_test_epoch(self, runner: Runner) -> None:
        _head(runner).reset_counts()

    def after_test_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        head = _head(runner)
        images, *rois = np.sum(all_gather_object([head.images_seen, *head.rois_seen]), axis=0)
        if not images:
            return
        means = [float(count / images) for count in rois]
        if metrics is not None:
            metrics.update({f"cascade/rois_stage{t}": mean for t, mean in enumerate(means, 1)})
        thresholds = head.active_thresholds()
        runner.logger.info(
            f"RoIs an image that enter each cascade stage: {_listed(means, '.1f')} "
            f"(thresholds: {_listed(thresholds, '.3g') or 'none'})"
        )
        if thresholds and not any(thresholds) and head.test_cfg.reject_thresholds is None:
            runner.logger.warning("This checkpoint is not calibrated, so every stage ran in full.")
