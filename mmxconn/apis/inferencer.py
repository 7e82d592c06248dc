"""Predicts with a checkpoint or an exported file, and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.formats.images import to_8_bits
from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.out_dir import file_version
from mmxconn.inference.prediction import Prediction

Input = np.ndarray | str | Path


class MultiTaskInferencer:
    """Boxes and a label map, as a test of the model would score them.

    Args:
        checkpoint: A `.pth` that training wrote, or an exported `.onnx`.
        scale: Network pixels for each image pixel, in place of each task's own.
        device: By default a GPU if there is one; the CPU for an exported file.
        precision: As in `MultiTaskDetector`; by default `fp32` if the model trained so, and
            otherwise `auto`. An exported file has its own.
        trust: Build whatever types the checkpoint names, which may run code.

    Attributes:
        info: Class names, colours and scales.
        identity: Differs between two inferencers that may predict differently.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        scale: float | None = None,
        device: str | None = None,
        precision: str | None = None,
        trust: bool = False,
    ) -> None:
        path = Path(checkpoint)
        if path.suffix.lower() == ".onnx":
            self._run: Any = OnnxRuntime(path, scale=scale, device=device)
        else:
            from mmxconn.inference.torch_runtime import TorchRuntime  # exported files need no torch

            self._run = TorchRuntime(
                path, scale=scale, device=device, precision=precision, trust=trust
            )
        self.info: ModelInfo = self._run.info
        self.identity = f"{file_version(path)}, scale {self.info.scale}, {precision}"

    def __call__(
        self, inputs: Input | Iterable[Input], tasks: str | Sequence[str] | None = None
    ) -> list[Prediction]:
        """A prediction for each BGR array, image, video frame, and file in a folder."""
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
                for frame in open_media(path, self.info.pixel_range).frames:
                    yield replace(self.predict(frame.image, tasks), path=path, frame=frame.number)

    def predict(self, image: np.ndarray, tasks: str | Sequence[str] | None = None) -> Prediction:
        """`tasks` is `det`, `seg` or both. One alone skips the layers that it doesn't need."""
        pixels = np.atleast_3d(image)
        is_image = image.ndim in (2, 3) and image.size and pixels.shape[2] in (1, 3, 4)
        if not is_image or image.dtype.kind != "u" or image.itemsize > 2:
            raise InputError(
                f"expected a uint8 or uint16 (H, W, 3) BGR array, got {image.dtype} {image.shape}"
            )
        pixels = to_8_bits(pixels[..., :3], self.info.pixel_range)
        bgr = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
        return self._run(bgr, self.check_tasks(tasks))

    def check_tasks(self, tasks: str | Sequence[str] | None) -> list[str]:
        tasks = [tasks] if isinstance(tasks, str) else tasks or list(self.info.classes)
        if not set(tasks) <= set(self.info.classes):
            raise InputError(
                f"asked for {list(tasks)}, but the model does {list(self.info.classes)}"
            )
        return list(dict.fromkeys(tasks))
