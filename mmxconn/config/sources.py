"""A config's `sources`: each dataset with its scale, patches, batch size and metrics."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.evaluator import BaseMetric

from mmxconn.apis.config_files import merged
from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS, METRICS, build_in_own_scope

AUTO = "auto"
_DEFAULT_METRICS = [dict(type="mmxconn.MissRate"), dict(type="mmseg.IoUMetric")]
_SEGMENTATION_METRICS = ("mmseg.", "DetectionRate", "mmxconn.DetectionRate")
_PACK = dict(type="mmxconn.PackMultiTaskInputs")


@dataclass
class Source:
    """One entry of `sources`. docs/configs.md describes the fields."""

    name: str
    dataset: dict
    scale: Any = 1.0  # a number, or AUTO until `fitting` has replaced it
    batch_size: int = 1
    patches: dict | None = None
    augment: list[dict] = field(default_factory=list)
    positive_share: float | None = None
    metrics: list[dict] | None = None
    splits: tuple[str, ...] = ("train", "val", "test")
    test_batch_size: int = 1

    def dataset_cfg(self, split: str) -> dict:
        if split == "train":
            steps = [self._training_size(), *self.augment]
        else:
            steps = [dict(type="mmxconn.Rescale", scale=self.scale)]
        return {**self.dataset, "split": split, "pipeline": [*steps, _PACK]}

    def _training_size(self) -> dict:
        if self.patches is not None:
            return {"type": "mmxconn.RandomPatches", "scale": self.scale, **self.patches}
        return dict(type="mmdet.Resize", scale_factor=float(self.scale), keep_ratio=True)

    def build(self, split: str, **options: Any) -> FrameDataset:
        return build_in_own_scope(DATASETS, {**self.dataset_cfg(split), **options})

    @cached_property
    def _unopened(self) -> FrameDataset:
        return self.build("test", lazy_init=True, pipeline=[])

    @property
    def tasks(self) -> tuple[str, ...]:
        return self._unopened.tasks

    def classes(self, task: str) -> tuple[str, ...]:
        return self._unopened.classes(task)

    def palette(self, task: str) -> list:
        return self._unopened.task_metainfo(task)["palette"]

    def metrics_by_task(self, tasks: Collection[str]) -> dict[str, list[dict]]:
        by_task: dict[str, list[dict]] = {}
        for metric in _DEFAULT_METRICS if self.metrics is None else self.metrics:
            task = "seg" if str(metric["type"]).startswith(_SEGMENTATION_METRICS) else "det"
            if task not in self.tasks and self.metrics is not None:
                raise InputError(
                    f"sources.{self.name}: {metric['type']} scores {task}, which this dataset has "
                    "no labels for. mmseg's metrics take the prefix `mmseg.`."
                )
            if task in self.tasks and task in tasks:
                by_task.setdefault(task, []).append(metric)
        return by_task

    def build_metrics(self, dataset: FrameDataset) -> list[BaseMetric]:
        """All of its metrics, ready to score `dataset`, which is one of its splits."""
        metrics = []
        for task, settings in self.metrics_by_task(self.tasks).items():
            for each in settings:
                metrics.append(build_in_own_scope(METRICS, each, prefix=self.name))
                metrics[-1].dataset_meta = dataset.task_metainfo(task)
        return metrics


def read_sources(cfg: Config) -> list[Source]:
    known = {each.name for each in fields(Source)} - {"name"}
    sources = []
    for name, own in cfg.sources.items():
        if own is None:  # how a child config drops a source
            continue
        entry = merged(cfg.get("source_defaults") or {}, own)
        if "dataset" not in entry or not known.issuperset(entry):
            raise InputError(
                f"{cfg.filename}: sources.{name} has {sorted(entry)}; it needs `dataset`, "
                f"and may have {sorted(known)}"
            )
        if cfg.get("data_root"):
            root = Path(cfg.data_root).expanduser().absolute()
            own_root = Path(entry["dataset"].get("data_root", "")).expanduser()
            entry["dataset"]["data_root"] = str(root / own_root)
        sources.append(Source(name, **entry))
    return sources
