"""timm's models as streams, and two of them cross-connected."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from mmxconn.errors import InputError
from mmxconn.models.backbones.adopted import AdoptedStream
from mmxconn.models.backbones.timm_models import (
    HUB,
    STRIDES,
    feature_extractor,
    input_layer,
    pretrained_weights,
    probe_image,
)
from mmxconn.models.backbones.two_streams import TwoStreams
from mmxconn.models.weights import copy_weights
from mmxconn.registry import MODELS


@MODELS.register_module()
class TimmStream(AdoptedStream):
    """A block, such as `stride8`, is the layers that work at one stride.

    By default it returns the maps at strides 4 to 32. `TimmTrunk` describes the other arguments.
    """

    def __init__(
        self,
        *,
        name: str,
        pretrained: str | None = HUB,
        frozen_stride: int = 0,
        out_blocks: Sequence[str] | None = None,
    ) -> None:
        network, options = feature_extractor(name)
        layers = _layers_by_stride(network, name)
        blocks = {f"stride{s}": [f"timm.{each}" for each in own] for s, own in layers.items()}
        next(iter(blocks.values())).insert(0, "renormalise")
        super().__init__(
            nn.ModuleDict(dict(renormalise=input_layer(network), timm=network)),
            blocks,
            out_blocks=out_blocks or [f"stride{stride}" for stride in STRIDES],
            frozen_blocks=sum(stride <= frozen_stride for stride in layers),
            pretrained=pretrained,
        )
        self.name, self._options = name, options

    def init_weights(self) -> None:
        if self.pretrained:
            weights = pretrained_weights(self.name, self.pretrained, self._options)
            own = self.get_submodule("timm").state_dict()
            copy_weights(own, weights, self.name, allow_extra=True)


@torch.no_grad()
def _layers_by_stride(network: Any, name: str) -> dict[int, list[str]]:
    """Its layers, if running them in a row gives the model's own last map."""
    row = []
    for key, child in network.named_children():
        is_row = type(child) is nn.Sequential
        row += [f"{key}.{inner}" for inner, _ in child.named_children()] if is_row else [key]
    layers, x = defaultdict(list), probe_image()
    with suppress(RuntimeError, TypeError, AttributeError, IndexError):
        for key in row:
            x = network.get_submodule(key)(x)
            layers[probe_image().shape[2] // x.shape[2]].append(key)
        if torch.equal(x, network(probe_image())[-1]) and set(STRIDES) <= set(layers):
            return layers
    raise InputError(
        f"timm's {name} is no row of convolutional stages at strides {STRIDES}, so no connection "
        "can be put between its layers. It can be one trunk, as in own_data_fast.py."
    )


@MODELS.register_module()
class CrossConnectedTimm(TwoStreams):
    """Two `TimmStream`s, by default connected after each block.

    `det` and `seg` hold each stream's own settings, over the common `name`, `pretrained` and
    `frozen_stride`; None leaves that stream out. `TwoStreams` describes the other arguments.
    """

    def __init__(
        self,
        *,
        name: str,
        det: dict | None = {},  # noqa: B006 (only read; None has its own meaning)
        seg: dict | None = {},  # noqa: B006
        pretrained: str | None = HUB,
        frozen_stride: int = 0,
        **wiring: Any,
    ) -> None:
        common: dict[str, Any] = dict(name=name, pretrained=pretrained, frozen_stride=frozen_stride)
        streams = [None if own is None else TimmStream(**{**common, **own}) for own in (det, seg)]
        super().__init__(det=streams[0], seg=streams[1], **wiring)
