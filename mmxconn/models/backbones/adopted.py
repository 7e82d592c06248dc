"""Makes a stream of any network whose layers run in a row."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmxconn.errors import InputError
from mmxconn.models.backbones.stream import Block, Stream
from mmxconn.models.weights import load_pretrained

_PROBE_HEIGHT, _PROBE_WIDTH = 128, 64


class AdoptedStream(Stream):
    """Takes over `network`'s layers under their own names, so that its weight files still fit.

    BatchNorm keeps its statistics, which training would mix from two datasets.

    Args:
        blocks: For each block's name, the names of the submodules that it runs.
        out_blocks: The maps to return; by default the last block's. Later blocks are dropped.
        frozen_blocks: This many first blocks are not trained.
        pretrained: A Hugging Face model, a local file, or None to start as `network` would.
    """

    def __init__(
        self,
        network: nn.Module,
        blocks: Mapping[str, Sequence[str]],
        *,
        out_blocks: Sequence[str] | None = None,
        frozen_blocks: int = 0,
        pretrained: str | None = None,
    ) -> None:
        super().__init__(
            blocks=_measured(network, blocks), out_blocks=out_blocks or list(blocks)[-1:]
        )
        for path in self.layers_of(slice(None)):
            *folders, name = path.split(".")
            parent: nn.Module = self
            for folder in folders:
                if not hasattr(parent, folder):
                    parent.add_module(folder, nn.Module())
                parent = parent.get_submodule(folder)
            parent.add_module(name, network.get_submodule(path))
        self.pretrained = pretrained
        self.init_cfg = getattr(network, "init_cfg", None)
        self.freeze_blocks(frozen_blocks)
        self.train()

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self, self.pretrained)
        else:
            super().init_weights()

    def train(self, mode: bool = True) -> "AdoptedStream":
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, _BatchNorm):
                layer.eval()
        return self


@torch.no_grad()
def _measured(network: nn.Module, blocks: Mapping[str, Sequence[str]]) -> list[Block]:
    """One blank image through the blocks tells their channels and strides."""
    network.eval()
    x = torch.zeros(1, 3, _PROBE_HEIGHT, _PROBE_WIDTH)
    measured = []
    for name, layers in blocks.items():
        for layer in layers:
            x = network.get_submodule(layer)(x)
        if x.ndim != 4 or _PROBE_HEIGHT % x.shape[2]:
            raise InputError(
                f"block {name} makes {tuple(x.shape)} of a {_PROBE_WIDTH}x{_PROBE_HEIGHT} image; "
                "expected (1, channels, height, width), with a whole number as the stride"
            )
        measured.append(Block(name, tuple(layers), x.shape[1], _PROBE_HEIGHT // x.shape[2]))
    return measured
