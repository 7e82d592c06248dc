"""Runs an exported file. Loads no torch."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.errors import InputError
from mmxconn.inference import engines
from mmxconn.inference.extras import import_extra
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.staged_file import StagedFile
from mmxconn.inference.stages import OUTPUTS, Stages

# The whole graph doesn't tile, and for VGG takes about 1.3 GB for each megapixel.
_MAX_SCALED_PIXELS = 10**7
_MAX_LOGITS = 2 * 10**9  # the first release's holds every class's score for every pixel


class OnnxRuntime:
    """The `engine` computes the network. Boxes and labels are the reference engine's, in fp32.

    Attributes:
        staged: None for a file of the first release, which only runs whole.
    """

    batch_size = 1  # the graph takes one image

    def __init__(
        self,
        path: Path,
        *,
        scale: float | None = None,
        device: str | None = None,
        precision: str | None = None,
        engine: str | None = None,
    ) -> None:
        self._path, self._device = path, str(device or "cpu")
        self._onnx = import_extra("onnx")
        try:
            self._model = self._onnx.load(path, load_external_data=False)
        except Exception as error:  # protobuf's, or the file system's
            raise InputError(f"{path}: not a readable ONNX file: {error}") from error
        metadata = {entry.key: entry.value for entry in self._model.metadata_props}
        if "mmxconn_version" not in metadata:
            raise InputError(f"{path}: not a file that mmxconn exported")
        self.info = ModelInfo.from_metadata(metadata)
        if scale not in (None, self.info.scale):
            raise InputError(
                f"{path}: has the scale {self.info.scale}; export again with --scale {scale}"
            )
        precision, part = precision or "fp32", cache(self._session)
        self.staged, self.engine = None, engines.reference_engine()
        self._exact_part = partial(part, self.engine, "fp32")
        if "stages" in metadata:
            self.engine = engines.choose_engine(engine, self._device)
            self.staged = StagedFile(
                self.info,
                Stages.from_json(metadata["stages"]),
                network=partial(part, self.engine, precision),
                ending=self._exact_part,
            )
        elif engine not in (None, self.engine):
            raise InputError(f"{path}: is of an earlier release; export again to use {engine}")
        if self.engine != engines.OPENVINO or self.staged is None:
            engines.check_device(self._device)
            if precision not in ("fp32", "auto"):
                raise InputError(f"{path}: {self.engine} computes it as it is, not in {precision}")

    def __call__(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        """`image` is 8-bit BGR."""
        return (self.staged or self.whole)(image, tasks)

    def batch(self, images: Sequence[np.ndarray], tasks: Collection[str]) -> list[Prediction]:
        return [self(image, tasks) for image in images]

    def whole(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        """As a program without mmxconn runs it."""
        height, width = image.shape[:2]
        scale = max(self.info.passes(tasks, image.shape))
        logits = len(self.info.classes["seg"]) if "seg" in tasks else 1
        if height * width > (limit := min(_MAX_SCALED_PIXELS / scale**2, _MAX_LOGITS / logits)):
            raise InputError(
                f"{width}x{height} is over this exported model's limit of {limit:,.0f} pixels; "
                "export it again, and it will tile"
            )
        names = tuple(name for task in tasks for name in OUTPUTS[task])
        session = self._exact_part(("image",), names)
        values = session({"image": np.ascontiguousarray(image[..., ::-1])})
        found: dict = dict(zip(names, values, strict=True))
        return Prediction(**found)

    def _session(
        self, engine: str, precision: str, inputs: tuple[str, ...], outputs: tuple[str, ...]
    ) -> engines.Session:
        """Engines run every node that they are given, whichever outputs are asked for."""
        try:
            cutter: Any = self._onnx.utils.Extractor(self._model)
            part = cutter.extract_model(list(inputs), list(outputs)).SerializeToString()
            return engines.open_session(engine, part, self._device, precision)
        except InputError:
            raise
        except Exception as error:  # their error types have no common base
            raise InputError(f"{self._path}: {engine} cannot load it: {error}") from error
