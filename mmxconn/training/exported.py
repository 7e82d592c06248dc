"""Tests an exported file on the loop that tests a checkpoint."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import EMAHook
from mmengine.logging import print_log
from mmengine.structures import InstanceData, PixelData
from torch import nn

from mmxconn.config.plan import Network
from mmxconn.config.sources import AUTO
from mmxconn.engine import MultiTaskRunner
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.training.evaluating import scored_sources


def is_exported(checkpoint: str | Path) -> bool:
    return Path(checkpoint).suffix.lower() == ".onnx"


class ExportedModel(nn.Module):
    def __init__(self, path: Path, device: str | None) -> None:
        super().__init__()
        self.path, self.runtime = path, OnnxRuntime(path, device=device)
        self.device = torch.device(device or "cpu")

    def test_step(self, batch: dict) -> list:
        for image, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
            found = self.runtime(image.permute(1, 2, 0).numpy(), batch["tasks"])
            if found.boxes is not None:
                sample.pred_instances = InstanceData(
                    bboxes=torch.tensor(found.boxes),
                    scores=torch.tensor(found.scores),
                    labels=torch.tensor(found.labels).long(),
                )
            if found.label_map is not None:
                sample.pred_sem_seg = PixelData(data=torch.tensor(found.label_map)[None].long())
        return batch["data_samples"]


class ExportedRunner(MultiTaskRunner):
    """Its config has no model. Set `model` before `test`."""

    def build_model(self, model: Any) -> nn.Module:
        return nn.Module()

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        return model  # each rank runs the file by itself

    def test(self) -> dict:
        # The file has the averaged weights already, and no others to swap them with.
        self.hooks[:] = [hook for hook in self.hooks if not isinstance(hook, EMAHook)]
        return super().test()


def with_whole_images(network: Network, info: ModelInfo, path: Path) -> Network:
    """The file resizes them itself."""
    for source in scored_sources(network, "test"):
        scales = info.scales([task for task in source.tasks if task in network.tasks])
        if source.scale not in (AUTO, *scales):
            message = f"{source.name} has the scale {source.scale}, but {path} runs at {scales}."
            print_log(message, "current", logging.WARNING)
    return replace(network, sources=[replace(source, scale=1.0) for source in network.sources])
