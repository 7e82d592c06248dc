"""Static int8 quantisation of an exported file, with ONNX Runtime's own tools."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mmxconn.apis.onnx_runtime import import_extra

# The bulk of the work. Decoding, normalisation layers and the heads' last layers stay fp32.
_QUANTISED = ("/backbone/", "/rpn_head/rpn_conv", "/bottleneck/conv")


def quantise(source: Path, target: Path, images: Iterable[np.ndarray]) -> None:
    """`images` are RGB, and set the range of each layer's values."""
    onnx, quantization = import_extra("onnx"), import_extra("onnxruntime.quantization")
    feeds = ({"image": image} for image in images)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict | None:
            return next(feeds, None)

    nodes = onnx.load(source).graph.node
    quantization.quantize_static(
        source,
        target,
        Reader(),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
        nodes_to_quantize=[n.name for n in nodes if any(part in n.name for part in _QUANTISED)],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
