"""Predicts with a checkpoint or an exported file, and nothing else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.inputs import as_bgr
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.out_dir import file_version
from mmxconn.inference.prediction import MinScore, Prediction, check_min_score

Input = np.ndarray | Image.Image | str | Path
Tasks = str | Sequence[str] | None


class MultiTaskInferencer:
    """Boxes and a label map, as a test of the model would score them.

    Args:
        checkpoint: A `.pth` that training wrote, or an exported `.onnx`.
        min_score: Drop the boxes below this score, or with `auto` below their class's threshold.
            A call's own `min_score` takes its place.
        scale: Network pixels for each image pixel, in place of each task's own.
        device: By default a GPU if there is one; the CPU for an exported file.
        precision: As in `MultiTaskDetector`; by default `fp32` if the model trained so, and
            otherwise `auto`. An exported file runs as it is, unless OpenVINO is given another.
        trust: Build whatever types the checkpoint names, which may run code.
        engine: For an exported file, `onnxruntime` or `openvino`. By default OpenVINO, if it is
            installed and the device is the CPU.

    Attributes:
        info: Class names, colours and scales.
        batch_size: How many images `predict_batch` should get on this device.
        identity: Differs between two inferencers that may predict differently.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        min_score: MinScore = None,
        scale: float | None = None,
        device: str | None = None,
        precision: str | None = None,
        trust: bool = False,
        engine: str | None = None,
    ) -> None:
        path = Path(checkpoint)
        if is_exported := path.suffix.lower() == ".onnx":
            self._run: Any = OnnxRuntime(
                path, scale=scale, device=device, precision=precision, engine=engine
            )
        elif engine:
            raise InputError(f"{path}: is no exported file, and only those have an engine")
        else:
            from mmxconn.inference.torch_runtime import TorchRuntime  # exported files need no torch

            self._run = TorchRuntime(
                path, scale=scale, device=device, precision=precision, trust=trust
            )
        check_min_score(min_score)
        self.min_score = min_score
        self.info: ModelInfo = self._run.info
        self.batch_size: int = self._run.batch_size
        self.identity = f"{file_version(path)}, scale {self.info.scale}, {precision}"
        self.identity += f", from {min_score}" if min_score else ""
        self.identity += f", {self._run.engine}" if is_exported else ""

    def __call__(
        self, inputs: Input | Iterable[Input], tasks: Tasks = None, *, min_score: MinScore = None
    ) -> list[Prediction]:
        """A prediction for each BGR array, PIL image, file, video frame, and file in a folder."""
        return list(self.stream(inputs, tasks, min_score=min_score))

    def stream(
        self, inputs: Input | Iterable[Input], tasks: Tasks = None, *, min_score: MinScore = None
    ) -> Iterator[Prediction]:
        """The same one at a time, so that memory doesn't grow with the job."""
        for each in [inputs] if isinstance(inputs, Input) else inputs:
            if isinstance(each, np.ndarray | Image.Image):
                yield self.predict(each, tasks, min_score=min_score)
                continue
            for path in find_media(Path(each)):
                for frame in open_media(path, self.info.pixel_range).frames:
                    found = self.predict(frame.image, tasks, min_score=min_score)
                    yield replace(found, path=path, frame=frame.number, image=None)

    def predict(
        self, image: np.ndarray | Image.Image, tasks: Tasks = None, *, min_score: MinScore = None
    ) -> Prediction:
        """`tasks` is `det`, `seg` or both. One alone skips the layers that it doesn't need."""
        return self.predict_batch([image], tasks, min_score=min_score)[0]

    def predict_batch(
        self,
        images: Sequence[np.ndarray | Image.Image],
        tasks: Tasks = None,
        *,
        min_score: MinScore = None,
    ) -> list[Prediction]:
        """A checkpoint runs those of one size together, which is faster on a GPU."""
        pixels = [as_bgr(image, self.info.pixel_range) for image in images]
        results = zip(self._run.batch(pixels, self.check_tasks(tasks)), pixels, strict=True)
        found = [replace(each, info=self.info, image=bgr) for each, bgr in results]
        min_score = self.min_score if min_score is None else min_score
        return found if min_score is None else [each.filter(min_score) for each in found]

    def check_tasks(self, tasks: Tasks) -> list[str]:
        tasks = [tasks] if isinstance(tasks, str) else tasks or list(self.info.classes)
        if not set(tasks) <= set(self.info.classes):
            raise InputError(
                f"asked for {list(tasks)}, but the model does {list(self.info.classes)}"
            )
        return list(dict.fromkeys(tasks))
