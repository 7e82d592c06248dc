"""A traced network's convolutions, and what passes through them on the calibration images."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmxconn.inference.engines import open_session, reference_engine
from mmxconn.inference.extras import import_extra

_WINDOWS_AN_IMAGE = 256
_LARGEST_BLOCK = 600  # of a convolution's inputs, whose products with each other are kept


@dataclass
class Convolution:
    """`weight` is (groups, outputs of a group, inputs of a group, height, width).

    `products` has the sums of its inputs' products with each other, in blocks of channels.
    """

    node: Any
    weight: np.ndarray
    bias: np.ndarray
    products: Any = 0

    @property
    def block_size(self) -> int:
        _, _, channels, height, width = self.weight.shape
        most = max(1, _LARGEST_BLOCK // (height * width))
        return max(n for n in range(1, most + 1) if channels % n == 0) * height * width

    def observe(self, maps: np.ndarray, random: np.random.Generator) -> None:
        """`maps` is an input of (channels, height, width)."""
        kernel = self.weight.shape[3:]
        steps = (
            _attribute(self.node, "dilations").ints if _attribute(self.node, "dilations") else ()
        )
        down, across = steps or (1, 1)
        reach = (kernel[0] - 1) * down + 1, (kernel[1] - 1) * across + 1
        padded = np.pad(maps, [(0, 0), *((side // 2,) * 2 for side in reach)])
        windows = sliding_window_view(padded, reach, (1, 2))[..., ::down, ::across]
        rows, columns = (
            random.integers(side, size=_WINDOWS_AN_IMAGE) for side in windows.shape[1:3]
        )
        inputs = windows[:, rows, columns].transpose(0, 2, 3, 1)
        blocks = inputs.reshape(-1, self.block_size, _WINDOWS_AN_IMAGE)
        self.products = self.products + blocks @ blocks.transpose(0, 2, 1)


def _attribute(node: Any, name: str) -> Any:
    return next((each for each in node.attribute if each.name == name), None)


class Layers:
    """Works on a copy of `network`.

    Attributes:
        convolutions: By the name of their output.
        readers: The nodes that read a tensor's values, by its name.
        ranges: Each channel's least and greatest value, (2, channels), by a tensor's name.
        spreads: Each channel's standard deviation within an image, summed over the images.
    """

    def __init__(self, network: Any) -> None:
        self.model = copy.deepcopy(network)
        self.graph, as_array = self.model.graph, import_extra("onnx").numpy_helper.to_array
        weights = {each.name: each for each in self.graph.initializer}
        self.convolutions: dict[str, Convolution] = {}
        self.readers: dict[str, list] = defaultdict(list)
        self.ranges: dict[str, np.ndarray] = {}
        self.spreads: dict[str, Any] = defaultdict(float)
        for node in self.graph.node:
            for name in node.input if node.op_type != "Shape" else ():
                self.readers[name].append(node)
            # The exporter stores equal weights once, as frozen layers have.
            if node.op_type == "Identity" and node.input[0] in weights:
                weights[node.output[0]] = weights[node.input[0]]
            if node.op_type == "Conv" and all(name in weights for name in node.input[1:]):
                weight, *bias = (as_array(weights[name]).copy() for name in node.input[1:])
                if weight.ndim == 4:
                    groups = getattr(_attribute(node, "group"), "i", 1)
                    self.convolutions[node.output[0]] = Convolution(
                        node,
                        weight.reshape(groups, -1, *weight.shape[1:]),
                        bias[0] if bias else np.zeros(len(weight), np.float32),
                    )

    def observe(self, tensors: Iterable[str], images: Iterable[np.ndarray]) -> None:
        """Note the ranges of `tensors`, and the products of the convolutions that read them."""
        onnx, model, names = import_extra("onnx"), copy.deepcopy(self.model), sorted(tensors)
        del model.graph.output[:]
        for name in names:
            model.graph.output.append(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
            )
        session = open_session(reference_engine(), model.SerializeToString())
        random = np.random.default_rng(0)
        for image in images:
            values = dict(zip(names, session({self.graph.input[0].name: image}), strict=True))
            for name, (maps,) in values.items():
                low, high = self.ranges.get(name, (0, 0))
                low, high = np.minimum(low, maps.min((1, 2))), np.maximum(high, maps.max((1, 2)))
                self.ranges[name] = np.stack([low, high])
                self.spreads[name] += maps[:, ::3, ::3].std(axis=(1, 2))
            for conv in self.convolutions.values():
                if conv.node.input[0] in values:
                    conv.observe(values[conv.node.input[0]][0], random)
