"""Brings a map's channels to like ranges, without changing what the network computes.

A map has one int8 scale for all channels, so a channel with large values would leave the others a
few levels each. Dividing a channel where it is made, and multiplying where it is read, is free.
"""

import numpy as np

from mmxconn.export.layers import Convolution, Layers

# Scaling a channel of their maps scales that channel of their output.
_PASS_SCALES_ON = ("Relu", "Add", "MaxPool", "Resize")
# 1 would make all ranges equal, and leave none any room for values above those that were seen.
_STRENGTH = 0.75
_LEAST_SHARE = 1e-3  # of the largest range; a channel that never fired may yet


def equalise(layers: Layers) -> None:
    for names in _groups(layers):
        peaks = [np.abs(layers.ranges[name]).max(axis=0) for name in names & layers.ranges.keys()]
        if len({each.shape for each in peaks}) != 1:  # none, or a sum that broadcasts
            continue
        shares = np.max([each / max(each.max(), 1e-30) for each in peaks], axis=0)
        scales = np.maximum(shares, _LEAST_SHARE) ** _STRENGTH
        for name in names & layers.ranges.keys():
            layers.ranges[name] = layers.ranges[name] / scales
            layers.spreads[name] /= scales
        for output, conv in layers.convolutions.items():
            if output in names:
                conv.weight /= scales.reshape(len(conv.weight), -1, 1, 1, 1)
                conv.bias /= scales
            if conv.node.input[0] in names:
                _read_scaled(conv, scales)


def _read_scaled(conv: Convolution, scales: np.ndarray) -> None:
    conv.weight *= scales.reshape(len(conv.weight), 1, -1, 1, 1)
    by_input = scales.repeat(conv.weight[0, 0, 0].size).reshape(-1, conv.block_size)
    conv.products = conv.products / (by_input[:, :, None] * by_input[:, None])


def _groups(layers: Layers) -> list[set[str]]:
    """The sets of maps that must be scaled alike, and that only convolutions make and read."""
    groups = {name: {name} for name in layers.convolutions}
    for node in layers.graph.node:
        maps = node.input if node.op_type == "Add" else node.input[:1]
        if node.op_type in _PASS_SCALES_ON and all(name in groups for name in maps):
            joined = set(node.output).union(*(groups[name] for name in maps))
            groups.update(dict.fromkeys(joined, joined))
    results = {each.name for each in layers.graph.output}

    def is_closed(names: set[str]) -> bool:
        made = {node.output[0] for name in names for node in layers.readers[name]}
        return names.isdisjoint(results) and made <= names | layers.convolutions.keys()

    return [names for name, names in groups.items() if name == min(names) and is_closed(names)]
