"""Static int8 quantisation of a network's graph, with ONNX Runtime's own tools."""

import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.inference.extras import import_extra
from mmxconn.quiet import only_errors_logged

_QUANTISED = ("Conv", "Relu", "Add", "MaxPool")


def quantised(network: Any, images: Sequence[np.ndarray]) -> Any:
    """The images set the range of each layer's values."""
    onnx, quantization = import_extra("onnx"), import_extra("onnxruntime.quantization")
    feeds = ({network.graph.input[0].name: image} for image in images)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[name-defined]
        def get_next(self) -> dict | None:
            return next(feeds, None)

    model = copy.deepcopy(network)
    _separate_twin_weights(model.graph)
    # It advises a pre-processing that this graph doesn't need.
    with only_errors_logged(), tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model,
            file := Path(folder, "network.onnx"),
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(_QUANTISED),
            nodes_to_quantize=[node.name for node in _inner_nodes(model.graph)],
            per_channel=True,
            reduce_range=True,  # full 8-bit weights overflow on x86 CPUs that lack VNNI
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return onnx.load(file)


def _inner_nodes(graph: Any) -> list:
    """Those between two convolutions, and all but the last ones, whose outputs are the results."""
    needed, inner = set(), []
    for node in reversed(graph.node):
        is_needed = not needed.isdisjoint(node.output)
        if is_needed or node.op_type == "Conv":
            needed.update(node.input)
        if is_needed and node.op_type in _QUANTISED:
            inner.append(node)
    return inner


def _separate_twin_weights(graph: Any) -> None:
    """The exporter stores equal weights once, as frozen layers have. A twin would stay fp32."""
    weights = {weight.name: weight for weight in graph.initializer}
    for node in [n for n in graph.node if n.op_type == "Identity" and n.input[0] in weights]:
        twin = graph.initializer.add()
        twin.CopyFrom(weights[node.input[0]])
        twin.name = node.output[0]
        graph.node.remove(node)
