"""Writes a network's graph in int8, as the QuantizeLinear and DequantizeLinear that engines fuse.

ONNX Runtime's own quantiser rounds each weight by itself and leaves channels as unequal as they
are, which more than doubles the error.
"""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from mmxconn.export.equalising import equalise
from mmxconn.export.layers import Convolution, Layers
from mmxconn.export.rounding import rounded
from mmxconn.inference.extras import import_extra

# x86 CPUs without VNNI add two products in 16 bits, which full weights could overflow. They compute
# depthwise convolutions otherwise.
_LARGEST_WEIGHT, _LARGEST_DEPTHWISE_WEIGHT = 63, 127
_LARGEST_BIAS = 2**30


class Quantiser:
    """The last convolutions, whose outputs are the results, always stay fp32."""

    def __init__(self, network: Any, images: Iterable[np.ndarray]) -> None:
        self._layers = layers = Layers(network)
        inner = _inner_convolutions(layers)
        layers.observe(_maps_in_int8(layers, inner), images)
        equalise(layers)
        self._inner = sorted(sorted(inner), key=self._coarseness, reverse=True)

    def network(self, spared: float = 0) -> Any:
        """The `spared` share of the convolutions, those that int8 suits least, stay fp32 too."""
        inner = set(self._inner[round(spared * len(self._inner)) :])
        return _Writer(self._layers, inner, _maps_in_int8(self._layers, inner)).write()

    def _coarseness(self, output: str) -> float:
        """The range of its input or output, against how much a typical channel varies."""
        layers = self._layers
        names = {layers.convolutions[output].node.input[0], _activated(layers, output)}
        return max(
            np.ptp(layers.ranges[name]) / (layers.spreads[name].mean() + 1e-30)
            for name in names & layers.ranges.keys()
        )


def _inner_convolutions(layers: Layers) -> set[str]:
    needed: set[str] = set()  # by a convolution
    for node in reversed(layers.graph.node):
        if node.op_type == "Conv" or (node.op_type != "Shape" and needed & {*node.output}):
            needed.update(node.input)
    return needed & layers.convolutions.keys()


def _activated(layers: Layers, name: str) -> str:
    readers = layers.readers[name]
    return readers[0].output[0] if [node.op_type for node in readers] == ["Relu"] else name


def _maps_in_int8(layers: Layers, inner: set[str]) -> dict[str, str]:
    """For each, the map whose range it takes."""
    sources: dict[str, str] = {}
    for node in layers.graph.node:
        output, names = node.output[0], []
        if output in inner:
            names = [node.input[0], _activated(layers, output)]
        elif node.op_type == "Add" and all(name in sources for name in node.input):
            names = [_activated(layers, output)]
        elif node.op_type in ("MaxPool", "Resize") and node.input[0] in sources:
            sources[output] = sources[node.input[0]]
        for name in names:
            sources.setdefault(name, name)
    results = {each.name for each in layers.graph.output}
    return {name: source for name, source in sources.items() if name not in results}


class _Writer:
    def __init__(self, layers: Layers, inner: set[str], sources: dict[str, str]) -> None:
        self._layers, self._inner, self._sources = layers, inner, sources
        self._model = copy.deepcopy(layers.model)
        self._onnx, self._nodes = import_extra("onnx"), []  # type: ignore[var-annotated]

    def write(self) -> Any:
        graph = self._model.graph
        for node in graph.node:
            if conv := self._layers.convolutions.get(node.output[0]):
                is_int8 = node.output[0] in self._inner and node.input[0] in self._sources
                node.input[1:] = (self._int8_weights if is_int8 else self._fp32_weights)(conv)
            self._nodes.append(node)
            for index, name in enumerate(node.output):
                if name in self._sources:
                    node.output[index] = f"{name}_exact"
                    grid = self._constants(name, *self._grid(name))
                    self._add("QuantizeLinear", [node.output[index], *grid], f"{name}_int8")
                    self._add("DequantizeLinear", [f"{name}_int8", *grid], name)
        needed, nodes = {each.name for each in graph.output}, []
        for node in reversed(self._nodes):  # the old weights, and their twins, are left out
            if needed & {*node.output}:
                needed.update(node.input)
                nodes.append(node)
        weights = [each for each in graph.initializer if each.name in needed]
        helper = self._onnx.helper
        new = helper.make_graph(nodes[::-1], graph.name, graph.input, graph.output, weights)
        graph.CopyFrom(new)
        return self._model

    def _grid(self, name: str) -> tuple[np.float32, np.uint8]:
        """A map's step, and the level that stands for zero."""
        low, high = self._layers.ranges[self._sources[name]]
        step = (high.max() - low.min()) / 255 or 1
        return np.float32(step), np.uint8(round(-low.min() / step))

    def _fp32_weights(self, conv: Convolution) -> list[str]:
        weight = conv.weight.reshape(-1, *conv.weight.shape[2:])
        return self._constants(f"{conv.node.output[0]}_fp32", weight, conv.bias)

    def _int8_weights(self, conv: Convolution) -> list[str]:
        is_depthwise = conv.weight.shape[1:3] == (1, 1)
        most = _LARGEST_DEPTHWISE_WEIGHT if is_depthwise else _LARGEST_WEIGHT
        input_step, _ = self._grid(conv.node.input[0])
        steps = np.abs(conv.weight).reshape(len(conv.bias), -1).max(axis=1) / most
        # The bias is counted in the product of both steps, and has to fit in 32 bits.
        steps = np.maximum(steps, np.abs(conv.bias) / input_step / _LARGEST_BIAS).clip(min=1e-20)
        bias = (conv.bias / (steps * input_step)).round().astype(np.int32)
        names = [f"{conv.node.output[0]}_{kind}" for kind in ("weight", "bias")]
        for name, whole, step in zip(
            names, (rounded(conv, steps, most), bias), (steps, steps * input_step), strict=True
        ):
            parts = whole, step.astype(np.float32), np.zeros(len(step), whole.dtype)
            self._add("DequantizeLinear", self._constants(name, *parts), name, axis=0)
        return names

    def _constants(self, prefix: str, *values: Any) -> list[str]:
        names = [f"{prefix}_{index}" for index in range(len(values))]
        as_tensor = self._onnx.numpy_helper.from_array
        self._model.graph.initializer.extend(map(as_tensor, map(np.asarray, values), names))
        return names

    def _add(self, kind: str, inputs: list[str], output: str, **attributes: int) -> None:
        self._nodes.append(self._onnx.helper.make_node(kind, inputs, [output], **attributes))
