"""A config's `sources`: each dataset with its scale, patches, batch size and metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from mmxconn.compat.config_trees import merged
from mmxconn.config.keys import naming_mistakes
from mmxconn.datasets.base import SPLITS, FrameDataset
from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.building import sorted_by_task
from mmxconn.registry import DATASETS, build_in_own_scope

AUTO = "auto"
_DEFAULT_METRICS = {"det": [dict(type="mmxconn.MissRate")], "seg": [dict(type="mmseg.IoUMetric")]}


@dataclass(frozen=True, kw_only=True)
class Source:
    """One entry of `sources`. docs/configs.md describes the fields."""

    name: str
    origin: str  # the config's file, for error messages
    dataset: dict
    scale: Any  # a number; AUTO is measured for training, and in a test is the checkpoint's
    batch_size: int = 1
    weight: float | None = None
    patches: dict | None = None
    augment: list[dict] = field(default_factory=list)
    positive_share: float | None = None
    absent: Sequence[str] = ()
    stands_for: dict[str, str | Sequence[str]] = field(default_factory=dict)
    metrics: list[dict] | None = None
    splits: Sequence[str] = SPLITS
    test_batch_size: int = 1

    def training_transforms(self, whole_frames: str = "mmxconn.ResizeFrame") -> list[dict]:
        if self.patches is None:
            resize = dict(type=whole_frames, scale_factor=float(self.scale), keep_ratio=True)
        else:
            resize = {"type": "mmxconn.RandomPatches", "scale": self.scale, **self.patches}
        return [resize, *self.augment]

    def frames(self, split: str, **options: Any) -> FrameDataset:
        """The split as its files have it: no transforms, and the source's own classes."""
        with naming_mistakes(self.origin, f"sources.{self.name}"):
            return build_in_own_scope(DATASETS, {**self.dataset, "split": split, **options})

    def describe(self, split: str) -> str:
        """Training doesn't need the test set, so that one may be missing."""
        try:
            return self.frames(split).describe()
        except InputError as error:
            return f"cannot be read: {str(error).splitlines()[0]}"

    @cached_property
    def _unopened(self) -> FrameDataset:
        return self.frames("test", lazy_init=True)

    @property
    def tasks(self) -> tuple[str, ...]:
        return self._unopened.tasks

    def classes(self, task: str) -> tuple[str, ...]:
        return self._unopened.classes(task)

    def class_info(self, task: str) -> dict:
        """`classes` and `palette`."""
        return self._unopened.task_metainfo(task)

    @cached_property
    def metrics_by_task(self) -> dict[str, list[dict]]:
        if self.metrics is None:
            return {task: _DEFAULT_METRICS[task] for task in self.tasks}
        with naming_mistakes(self.origin, f"sources.{self.name}.metrics"):
            class_info = {task: self.class_info(task) for task in self.tasks}
            return sorted_by_task(self.metrics, self.name, class_info)


def read_sources(settings: dict, origin: str) -> list[Source]:
    known = {each.name for each in fields(Source)} - {"name", "origin"}
    sources = []
    for name, own in settings["sources"].items():
        if own is None:  # how a child config drops a source
            continue
        with naming_mistakes(origin, f"sources.{name}"):
            entry = merged(settings.get("source_defaults") or {}, own)
        if not isinstance(entry.get("dataset"), dict) or not known.issuperset(entry):
            raise InputError(
                f"{origin}: sources.{name} has {sorted(entry)}; it needs `dataset`, "
                f"and may have {sorted(known)}"
            )
        entry.setdefault("scale", 1.0 if "train" in entry.get("splits", SPLITS) else AUTO)
        if settings.get("data_root"):
            root = Path(settings["data_root"]).expanduser().absolute()
            own_root = Path(entry["dataset"].get("data_root", "")).expanduser()
            entry["dataset"]["data_root"] = str(root / own_root)
        sources.append(Source(name=name, origin=origin, **entry))
        _check(sources[-1])
    if not sources:
        raise InputError(f"{origin}: `sources` is empty; name a dataset there")
    return sources


def _check(source: Source) -> None:
    def is_positive(value: Any) -> bool:
        return isinstance(value, int | float) and 0 < value < float("inf")

    expected = {
        "splits": (set(source.splits) <= set(SPLITS), f"a list of some of {SPLITS}"),
        "scale": (source.scale == AUTO or is_positive(source.scale), "above 0, or 'auto'"),
        "weight": (source.weight is None or is_positive(source.weight), "above 0"),
        "absent": (not isinstance(source.absent, str), "a list of class names"),
    }
    for key, (is_sound, wanted) in expected.items():
        if not is_sound:
            raise InputError(
                f"{source.origin}: sources.{source.name}.{key} is {getattr(source, key)!r}; "
                f"expected {wanted}"
            )
    for key in sorted({"split", "pipeline", "pixel_range"} & set(source.dataset)):
        raise InputError(
            f"{source.origin}: sources.{source.name}.dataset.{key} is set for you; use the "
            "source's `splits`, `patches` and `augment`, or the config's `pixel_range`"
        )
