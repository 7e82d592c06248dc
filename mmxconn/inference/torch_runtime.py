"""Runs a checkpoint."""

from collections.abc import Callable, Collection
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
        self.model.to(choose_device(device))
        reuse_freed_memory()
        streamline(self.model)
        self._calls = count(1)

    def __call__(
        self,
        image: np.ndarray,
        tasks: Collection[str],
        rescale: Callable[[np.ndarray, float], np.ndarray] = rescaled,
    ) -> Prediction:
        """`image` is 8-bit BGR."""
        fields: dict = {}
        for scale, group in self.info.passes(tasks, image.shape).items():
            fields |= self._run(rescale(image, scale), image.shape[:2], group)
        release_gaps(next(self._calls))
        return Prediction(**fields)

    @torch.no_grad()
    def _run(self, image: np.ndarray, original: tuple[int, ...], tasks: list[str]) -> dict:
        factors = (image.shape[1] / original[1], image.shape[0] / original[0])
        meta = dict(img_shape=image.shape[:2], ori_shape=original, scale_factor=factors)
        # torch warns of an array that is read-only, and a large image is too dear to copy.
        inputs = torch.from_numpy(np.require(image, requirements=["C", "W"])).permute(2, 0, 1)
        batch = dict(inputs=[inputs], data_samples=[DetDataSample(metainfo=meta)], tasks=tasks)
        (sample,) = self.model.test_step(batch)
        fields: dict = {}
        if "det" in tasks:
            found = sample.pred_instances.numpy()
            fields.update(boxes=found.bboxes, scores=found.scores, labels=found.labels)
        if "seg" in tasks:
            fields.update(label_map=sample.pred_sem_seg.data[0].byte().cpu().numpy())
        return fields
