"""Runs an exported file. Loads no torch."""

import importlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

import numpy as np

from mmxconn.errors import InputError
from mmxconn.inference.prediction import ModelInfo, Prediction

OUTPUTS = {"det": ("boxes", "scores", "labels"), "seg": ("label_map",)}
# The graph doesn't tile, and at full width takes about 1.3 GB for each megapixel.
MAX_SCALED_PIXELS = 10**7


def import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"ONNX files need {name}: in mmxconn's folder, run pip install '.[export]'"
        ) from error


class OnnxRuntime:
    def __init__(
        self, path: Path, *, scale: float | None = None, device: str | None = None
    ) -> None:
        onnxruntime = import_extra("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
        provider = "CUDA" if str(device).startswith("cuda") else "CPU"
        try:
            self._session = onnxruntime.InferenceSession(
                str(path), options, [f"{provider}ExecutionProvider"]
            )
        except Exception as error:  # its error types have no common base
            raise InputError(f"{path}: not a readable ONNX file: {error}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "mmxconn_version" not in metadata:
            raise InputError(f"{path}: not a file that mmxconn exported")
        self.info = ModelInfo(
            **{k: json.loads(metadata[k]) for k in ("classes", "palettes", "scale")}
        )
        if scale not in (None, self.info.scale):
            raise InputError(
                f"{path}: has the scale {self.info.scale}; export again with --scale {scale}"
            )

    def __call__(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        height, width = image.shape[:2]
        if height * width * self.info.scale**2 > MAX_SCALED_PIXELS:
            raise InputError(
                f"{width}x{height} at scale {self.info.scale} is over an exported model's limit of "
                f"{MAX_SCALED_PIXELS:,} pixels; the checkpoint can tile it"
            )
        names = [name for task in tasks for name in OUTPUTS[task]]
        values = self._session.run(names, {"image": np.ascontiguousarray(image[..., ::-1])})
        return Prediction(**dict(zip(names, values, strict=True)))
