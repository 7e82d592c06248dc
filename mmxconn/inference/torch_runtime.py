"""Runs a checkpoint."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch
from mmdet.structures import DetDataSample

from mmxconn.compat.devices import choose_device
from mmxconn.datasets.scales import rescaled
from mmxconn.engine.allocator import release_gaps, reuse_freed_memory
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.stored_model import load_model
from mmxconn.models.streamlining import streamline

_GPU_BATCH_SIZE = 8
Rescale = Callable[[np.ndarray, float], np.ndarray]


class TorchRuntime:
    """Each task runs at its own scale, as in a test, unless `scale` forces one."""

    def __init__(
        self,
        path: Path,
        *,
        scale: float | None,
        device: str | None,
        precision: str | None,
        trust: bool,
    ) -> None:
        self.model, stored = load_model(path, precision=precision, trust=trust)
        self.info = stored.at_scale(scale)
        self.model.to(place := choose_device(device))
        self.batch_size = 1 if place.type == "cpu" else _GPU_BATCH_SIZE
        reuse_freed_memory()
        streamline(self.model)
        self._calls = count(1)

    def __call__(
        self, image: np.ndarray, tasks: Collection[str], rescale: Rescale = rescaled
    ) -> Prediction:
        """`image` is 8-bit BGR."""
        return self.batch([image], tasks, rescale)[0]

    @torch.no_grad()
    def batch(
        self, images: Sequence[np.ndarray], tasks: Collection[str], rescale: Rescale = rescaled
    ) -> list[Prediction]:
        groups = defaultdict(list)  # by size too, or the smaller would be padded for nothing
        for row, image in enumerate(images):
            for scale, own in self.info.passes(tasks, image.shape).items():
                groups[scale, tuple(own), image.shape[:2]].append(row)
        fields: list[dict] = [{} for _ in images]
        for (scale, group, original), rows in groups.items():
            scaled = [rescale(images[row], scale) for row in rows]
            for row, sample in zip(rows, self._run(scaled, original, group), strict=True):
                if "det" in group:
                    found = sample.pred_instances.numpy()
                    fields[row].update(boxes=found.bboxes, scores=found.scores, labels=found.labels)
                if "seg" in group:
                    fields[row].update(label_map=sample.pred_sem_seg.data[0].byte().cpu().numpy())
        release_gaps(next(self._calls))
        return [Prediction(**each) for each in fields]

    def _run(
        self, images: list[np.ndarray], original: tuple[int, ...], tasks: Sequence[str]
    ) -> list[DetDataSample]:
        size = images[0].shape[:2]
        factors = (size[1] / original[1], size[0] / original[0])
        meta = dict(img_shape=size, ori_shape=original, scale_factor=factors)
        # torch warns of an array that is read-only, and a large image is too dear to copy.
        arrays = (np.require(image, requirements=["C", "W"]) for image in images)
        inputs = [torch.from_numpy(each).permute(2, 0, 1) for each in arrays]
        samples = [DetDataSample(metainfo=meta) for _ in images]
        return self.model.test_step(dict(inputs=inputs, data_samples=samples, tasks=tasks))
