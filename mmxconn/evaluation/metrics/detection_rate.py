"""The Detection Rate of a segmentation model, as an mmengine metric."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from PIL import Image

from mmxconn.errors import InputError
from mmxconn.evaluation.instance_coverage import (
    THRESHOLD_TENTHS,
    connected_instances,
    count_detected,
)
from mmxconn.registry import METRICS

_CITYSCAPES_LABELS = re.compile(r"(_gt(?:Fine|Coarse))_label(?:Train)?Ids\.png$")
_FIRST_CITYSCAPES_INSTANCE = 1000


@METRICS.register_module()
class DetectionRate(BaseMetric):
    """The share of instances with at least S of their pixels found, averaged over S = 0.1 to 0.9.

    Predicting the class everywhere scores 100, so each class's IoU is reported beside it.

    Args:
        classes: Names from the dataset's classes.
        min_height: Instances that span fewer pixel rows don't count.
        use_instance_ids: If false, connected components are the instances even in a dataset that
            has instance ids.
    """

    task = "seg"

    def __init__(
        self,
        *,
        classes: str | Sequence[str] = ("person",),
        min_height: int = 0,
        use_instance_ids: bool = True,
        ignore_index: int = 255,
        prefix: str | None = None,
        collect_device: str = "cpu",
        collect_dir: str | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix, collect_dir=collect_dir)
        self.classes = [classes] if isinstance(classes, str) else list(classes)
        if not self.classes:
            raise InputError("DetectionRate needs at least one class")
        self.min_height = min_height
        self.use_instance_ids = use_instance_ids
        self.ignore_index = ignore_index

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        labels = self._labels()
        # One result a sample, so that mmengine can drop those that it repeats to even out ranks.
        self.results.extend(self._count(sample, labels) for sample in data_samples)

    def compute_metrics(self, results: list) -> dict[str, float]:
        if not results:
            raise InputError("DetectionRate was given no images")
        metrics: dict[str, float] = {}
        for name, counts in zip(self.classes, np.sum(results, axis=0).tolist(), strict=True):
            intersection, union, instances, *detected = counts
            if instances == 0:
                raise InputError(
                    f"DetectionRate: no {name!r} instance of {self.min_height} px or taller in "
                    f"{len(results):,} images, so there is no rate"
                )
            metrics[f"{name}_detection_rate"] = 100 * sum(detected) / (len(detected) * instances)
            metrics[f"{name}_IoU"] = 100 * intersection / union
            for tenths, count in zip(THRESHOLD_TENTHS, detected, strict=True):
                metrics[f"{name}_detection_rate_0.{tenths}"] = 100 * count / instances
            metrics[f"{name}_instances"] = instances
        metrics["segmented_images"] = len(results)
        return metrics

    def _labels(self) -> list[int]:
        known = list((self.dataset_meta or {}).get("classes") or ())
        for name in self.classes:
            if name not in known:
                raise InputError(f"DetectionRate: the dataset has no class {name!r}, only {known}")
        return [known.index(name) for name in self.classes]

    def _count(self, sample: Mapping[str, Any], labels: Sequence[int]) -> list[list[int]]:
        """For each class: intersection, union, instances, then those detected at each threshold."""
        image = sample.get("img_path", "an image")
        for field in ("pred_sem_seg", "gt_sem_seg"):
            if field not in sample:
                raise InputError(f"{image}: DetectionRate needs {field}, which the sample lacks")
        prediction = sample["pred_sem_seg"]["data"][0].cpu().numpy()
        truth = sample["gt_sem_seg"]["data"][0].cpu().numpy()
        if prediction.shape != truth.shape:
            raise InputError(
                f"{image}: the prediction's size is {prediction.shape} and the mask's "
                f"{truth.shape}; load annotations after resizing, so that they keep their size"
            )
        path = _instance_map_path(sample) if self.use_instance_ids else None
        ids = None if path is None else _read_instance_ids(path, truth.shape)

        counts = []
        for label in labels:
            actual = truth == label
            predicted = (prediction == label) & (truth != self.ignore_index)
            instances = connected_instances(actual) if ids is None else ids * actual
            total, detected = count_detected(instances, predicted, min_height=self.min_height)
            overlap = [int((actual & predicted).sum()), int((actual | predicted).sum())]
            counts.append([*overlap, total, *detected.tolist()])
        return counts


def _instance_map_path(sample: Mapping[str, Any]) -> Path | None:
    if sample.get("instance_map_path"):
        return Path(sample["instance_map_path"])
    path, is_cityscapes = _CITYSCAPES_LABELS.subn(
        r"\1_instanceIds.png", str(sample.get("seg_map_path"))
    )
    return Path(path) if is_cityscapes else None


def _read_instance_ids(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Ids as in the file, with 0 for pixels of no instance."""
    try:
        with Image.open(path) as image:
            ids = np.asarray(image).astype(np.int32)
    except OSError as error:
        raise InputError(
            f"{path}: can't read the instance ids ({error.strerror or error}); without them, set "
            "use_instance_ids=False to count connected components"
        ) from error
    if ids.shape != shape:
        raise InputError(f"{path}: the instance ids' size is {ids.shape}, the mask's {shape}")
    if path.name.endswith("_instanceIds.png"):
        # Cityscapes gives stuff and crowds their bare class id.
        ids[ids < _FIRST_CITYSCAPES_INSTANCE] = 0
    return ids
