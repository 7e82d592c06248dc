"""Static int8 quantisation of an exported file, with ONNX Runtime's own tools."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.inference.onnx_runtime import import_extra
from mmxconn.quiet import only_errors_logged

# The bulk of the work. Decoding, normalisation layers and the heads' last layers stay fp32.
_QUANTISED = ("/backbone/", "/neck/", "/rpn_head/rpn_conv", "/bottleneck/conv")


def quantise(source: Path, target: Path, images: Iterable[np.ndarray]) -> None:
    """`images` are RGB, and set the range of each layer's values."""
    onnx, quantization = import_extra("onnx"), import_extra("onnxruntime.quantization")
    feeds = ({"image": image} for image in images)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict | None:
            return next(feeds, None)

    model = onnx.load(source)
    _separate_twin_weights(model.graph)
    nodes = model.graph.node
    with only_errors_logged():  # it advises a pre-processing that this graph doesn't need
        quantization.quantize_static(
            model,
            target,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            nodes_to_quantize=[n.name for n in nodes if any(part in n.name for part in _QUANTISED)],
            per_channel=True,
            reduce_range=True,  # full 8-bit weights overflow on x86 CPUs that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def _separate_twin_weights(graph: Any) -> None:
    """The exporter stores equal weights once, as frozen layers have. A twin would stay fp32."""
    weights = {weight.name: weight for weight in graph.initializer}
    for node in [n for n in graph.node if n.op_type == "Identity" and n.input[0] in weights]:
        twin = graph.initializer.add()
        twin.CopyFrom(weights[node.input[0]])
        twin.name = node.output[0]
        graph.node.remove(node)
