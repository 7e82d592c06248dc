"""Predicts with a checkpoint or an exported file, and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.prediction import ModelInfo, Prediction

Input = np.ndarray | str | Path
_MAX_SCALE = 8
_TO_BGR = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


class MultiTaskInferencer:
    """Boxes and a label map from one pass.

    Args:
        checkpoint: A `.pth` that training wrote, or an exported `.onnx`.
        scale: Network pixels for each image pixel, in place of the stored one.
        device: By default a GPU if there is one; the CPU for an exported file.
        precision: As in `MultiTaskDetector`. An exported file has its own.
        trust: Build whatever types the checkpoint names, which may run code.

    Attributes:
        info: Class names, colours and the scale.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        scale: float | None = None,
        device: str | None = None,
        precision: str = "auto",
        trust: bool = False,
    ) -> None:
        if scale is not None and not 0 < scale <= _MAX_SCALE:
            raise InputError(f"scale is {scale}; expected more than 0 and at most {_MAX_SCALE}")
        path = Path(checkpoint)
        if path.suffix.lower() == ".onnx":
            self._run: Any = OnnxRuntime(path, scale=scale, device=device)
        else:
            from mmxconn.inference.torch_runtime import TorchRuntime  # exported files need no torch

            self._run = TorchRuntime(
                path, scale=scale, device=device, precision=precision, trust=trust
            )
        self.info: ModelInfo = self._run.info

    def __call__(
        self, inputs: Input | Iterable[Input], tasks: str | Sequence[str] | None = None
    ) -> list[Prediction]:
        """A prediction for each uint8 BGR array, image, video frame, and file in a folder."""
        return list(self.stream(inputs, tasks))

    def stream(
        self, inputs: Input | Iterable[Input], tasks: str | Sequence[str] | None = None
    ) -> Iterator[Prediction]:
        """The same one at a time, so that memory doesn't grow with the job."""
        for each in [inputs] if isinstance(inputs, np.ndarray | str | Path) else inputs:
            if isinstance(each, np.ndarray):
                yield self.predict(each, tasks)
                continue
            for path in find_media(Path(each)):
                for frame in open_media(path).frames:
                    yield replace(self.predict(frame.image, tasks), path=path, frame=frame.number)

    def predict(self, image: np.ndarray, tasks: str | Sequence[str] | None = None) -> Prediction:
        """`tasks` is `det`, `seg` or both. One alone skips the layers that it doesn't need."""
        channels = image.shape[2] if image.ndim == 3 else 1
        if (
            image.dtype != np.uint8
            or image.ndim not in (2, 3)
            or channels not in (1, 3, 4)
            or not image.size
        ):
            raise InputError(
                f"expected a uint8 (H, W, 3) BGR array, got {image.dtype} {image.shape}"
            )
        if channels in _TO_BGR:
            image = cv2.cvtColor(image, _TO_BGR[channels])
        return self._run(image, self.check_tasks(tasks))

    def check_tasks(self, tasks: str | Sequence[str] | None) -> list[str]:
        tasks = [tasks] if isinstance(tasks, str) else tasks or list(self.info.classes)
        if not set(tasks) <= set(self.info.classes):
            raise InputError(
                f"asked for {list(tasks)}, but the model does {list(self.info.classes)}"
            )
        return list(dict.fromkeys(tasks))
