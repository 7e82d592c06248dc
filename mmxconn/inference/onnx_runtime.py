"""Runs an exported file. Loads no torch."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.errors import InputError
from mmxconn.inference.extras import import_extra
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction

OUTPUTS = {"det": ("boxes", "scores", "labels"), "seg": ("label_map",)}
# The graph doesn't tile, and at full width takes about 1.3 GB for each megapixel.
MAX_SCALED_PIXELS = 10**7
_MAX_LOGITS = 2 * 10**9  # it also holds every class's score for every pixel of the original


class OnnxRuntime:
    def __init__(
        self, path: Path, *, scale: float | None = None, device: str | None = None
    ) -> None:
        self._path, self._device = path, str(device or "cpu")
        whole = self._session_of(str(path))
        metadata = whole.get_modelmeta().custom_metadata_map
        if "mmxconn_version" not in metadata:
            raise InputError(f"{path}: not a file that mmxconn exported")
        self.info = ModelInfo.from_metadata(metadata)
        if scale not in (None, self.info.scale):
            raise InputError(
                f"{path}: has the scale {self.info.scale}; export again with --scale {scale}"
            )
        self._sessions = {frozenset(self.info.classes): whole}

    def __call__(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        height, width = image.shape[:2]
        scale = max(self.info.passes(tasks, image.shape))
        logits = len(self.info.classes["seg"]) if "seg" in tasks else 1
        if height * width > (limit := min(MAX_SCALED_PIXELS / scale**2, _MAX_LOGITS / logits)):
            raise InputError(
                f"{width}x{height} is over this exported model's limit of {limit:,.0f} pixels; "
                "the checkpoint can tile it"
            )
        names = [name for task in tasks for name in OUTPUTS[task]]
        if (key := frozenset(tasks)) not in self._sessions:
            # ONNX Runtime runs every node, whichever outputs are asked for.
            onnx = import_extra("onnx")
            part = onnx.utils.Extractor(onnx.load(self._path)).extract_model(["image"], names)
            self._sessions[key] = self._session_of(part.SerializeToString())
        values = self._sessions[key].run(names, {"image": np.ascontiguousarray(image[..., ::-1])})
        return Prediction(**dict(zip(names, values, strict=True)))

    def _session_of(self, model: str | bytes) -> Any:
        onnxruntime = import_extra("onnxruntime")
        provider, settings = _provider(self._device, onnxruntime.get_available_providers())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        try:
            session = onnxruntime.InferenceSession(model, options, [(provider, settings)])
        except Exception as error:  # its error types have no common base
            raise InputError(f"{self._path}: not a readable ONNX file: {error}") from error
        # It goes on with the CPU where a provider fails, at the start or during a run.
        if provider not in session.get_providers():
            raise InputError(f"ONNX Runtime could not start on the device {self._device!r}")
        session.disable_fallback()
        return session


def _provider(device: str, available: list[str]) -> tuple[str, dict]:
    if device == "cpu":
        return "CPUExecutionProvider", {}
    if not (cuda := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise InputError(f"an ONNX file runs on cpu, cuda or cuda:N, not on the device {device!r}")
    if "CUDAExecutionProvider" not in available:
        raise InputError(
            f"this ONNX Runtime lacks the device {device!r}; install onnxruntime-gpu in its "
            "place, or use the CPU"
        )
    return "CUDAExecutionProvider", dict(device_id=int(cuda[1] or 0))
