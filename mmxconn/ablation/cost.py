"""What each variant costs to use: its parameters, and its time for one image."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from mmxconn.datasets.scales import resize_image
from mmxconn.inference.torch_runtime import TorchRuntime
from mmxconn.models.precision import described_device

TIMED_SIZE = (512, 384)
_WARM_UPS, _REPEATS = 2, 9


@dataclass(frozen=True)
class Cost:
    parameters: int
    milliseconds: float
    device: str


def measure_costs(
    checkpoints: Mapping[str, Path], image: np.ndarray, precision: str
) -> dict[str, Cost]:
    """The models take turns, so that a busy moment slows them all alike."""
    image = resize_image(image, *TIMED_SIZE)
    # Trusted, since the user's own config has just built these models.
    runtimes = {
        name: TorchRuntime(path, scale=1, device=None, precision=precision, trust=True)
        for name, path in checkpoints.items()
    }
    seconds: dict[str, list[float]] = {name: [] for name in runtimes}
    for _ in range(_WARM_UPS + _REPEATS):
        for name, runtime in runtimes.items():
            start = time.perf_counter()
            runtime(image, runtime.model.tasks)
            seconds[name].append(time.perf_counter() - start)
    return {
        name: Cost(
            parameters=sum(weight.numel() for weight in runtime.model.parameters()),
            milliseconds=1000 * median(seconds[name][_WARM_UPS:]),
            device=described_device(runtime.model.data_preprocessor.device, precision),
        )
        for name, runtime in runtimes.items()
    }
