"""What benchmarks/speed.py times. Nothing heavy loads until a path's process prepares it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

STOCK, FP32, DEFAULT, INT8 = "stock", "mmxconn, fp32", "mmxconn", "mmxconn, exported int8"
STOCK_AMP = "stock, mixed precision"  # mmengine has it for GPUs only


@dataclass(frozen=True)
class Setup:
    checkpoint: Path
    cityscapes: Path
    size: tuple[int, ...]
    scratch: Path
    amp: bool = False

    def frames(self) -> list[Path]:
        return sorted(self.cityscapes.glob("leftImg8bit/train/*/*.png"))[:8]


@dataclass(frozen=True)
class Workload:
    title: str
    function: str  # takes the path and the setup, and returns one repeat of the work
    paths: tuple[str, ...] = (STOCK, FP32, DEFAULT)

    def prepare(self, path: str, setup: Setup) -> Callable[[], object]:
        if path == STOCK_AMP:
            return _with_stock_amp(self.prepare(STOCK, replace(setup, amp=True)), self.function)
        module, name = self.function.split(".")
        return getattr(importlib.import_module(f"workloads.{module}"), name)(path, setup)


def _with_stock_amp(repeat: Callable[[], object], function: str) -> Callable[[], object]:
    """Training gets it from `AmpOptimWrapper`; a stock test with `fp16=True` does the following."""
    from mmengine.runner import autocast

    return repeat if function.startswith("training") else autocast()(repeat)


WORKLOADS = {
    "inference": Workload(
        "Image to boxes and label map, s", "inference.both_outputs", (STOCK, FP32, DEFAULT, INT8)
    ),
    "resnets": Workload(
        "The same with Faster R-CNN and PSPNet on ResNet-50, s", "resnets.both_outputs"
    ),
    "step": Workload("Training step of each task, one patch, s", "training.steps"),
    "iteration": Workload(
        "Training iteration of each task, with loading, s", "training.iterations"
    ),
    "patches": Workload(
        "16 Cityscapes patches, one worker, s", "training.patches", (STOCK, DEFAULT)
    ),
    "memory": Workload("Peak memory to test a 2048x1024 frame, GB", "inference.large_frame"),
}
