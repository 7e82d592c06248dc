"""Runs a checkpoint."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.device import get_device

from mmxconn.datasets.transforms.rescale import Rescale
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.errors import InputError
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.stored_model import load_model


class TorchRuntime:
    def __init__(
        self, path: Path, *, scale: float | None, device: str | None, precision: str, trust: bool
    ) -> None:
        self.model, stored = load_model(path, precision=precision, trust=trust)
        self.info = replace(stored, scale=scale or stored.scale)
        try:
            self.model.to(device or get_device())
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"cannot use the device {device!r}: {error}") from error
        reuse_freed_memory()

    def __call__(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        scaled = Rescale(scale=self.info.scale)(dict(img=image))
        return self.run_scaled(scaled["img"], image.shape[:2], tasks)

    @torch.no_grad()
    def run_scaled(
        self, image: np.ndarray, original: tuple[int, ...], tasks: Collection[str]
    ) -> Prediction:
        """`image` is BGR, already resized from the `original` height and width."""
        factors = (image.shape[1] / original[1], image.shape[0] / original[0])
        meta = dict(img_shape=image.shape[:2], ori_shape=original, scale_factor=factors)
        inputs = torch.tensor(np.ascontiguousarray(image)).permute(2, 0, 1)
        batch = dict(inputs=[inputs], data_samples=[DetDataSample(metainfo=meta)], tasks=tasks)
        (sample,) = self.model.test_step(batch)
        fields: dict = {}
        if "det" in tasks:
            found = sample.pred_instances.numpy()
            fields.update(boxes=found.bboxes, scores=found.scores, labels=found.labels)
        if "seg" in tasks:
            fields.update(label_map=sample.pred_sem_seg.data[0].byte().cpu().numpy())
        return Prediction(**fields)
