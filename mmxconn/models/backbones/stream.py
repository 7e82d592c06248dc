"""A single-task backbone, described as a list of blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

from mmengine.model import BaseModule
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.backbones.protocol import MapShape


@dataclass(frozen=True)
class Block:
    """Layers that run in a row. A connection can follow any block."""

    name: str
    layers: tuple[str, ...]  # names of the stream's submodules
    channels: int
    stride: int  # of the output, in image pixels
    # By how many image pixels it widens the receptive field, on each side; None if unknown.
    reach: int | None = None
    ends_stage: bool = True  # a stage is what lies between two of the classifier's poolings


class Stream(BaseModule):
    """Runs its blocks in order and returns the maps of `out_blocks`.

    A stream is also a complete backbone for mmdet's and mmseg's own models.
    """

    def __init__(self, *, blocks: Sequence[Block], out_blocks: Sequence[str]) -> None:
        super().__init__()
        self.blocks = list(blocks)
        self.out_indices = sorted(self.index_of(name) for name in out_blocks)
        del self.blocks[self.out_indices[-1] + 1 :]

    def index_of(self, name: str) -> int:
        names = [block.name for block in self.blocks]
        if name not in names:
            raise InputError(f"{type(self).__name__} has no block {name!r}; it has {names}")
        return names.index(name)

    def out_shapes(self) -> list[MapShape]:
        blocks = [self.blocks[index] for index in self.out_indices]
        return [MapShape(block.channels, block.stride) for block in blocks]

    def blocks_in_stages(self, count: int) -> int:
        """How many blocks the first `count` stages have."""
        ends = [0] + [index + 1 for index, block in enumerate(self.blocks) if block.ends_stage]
        if not 0 <= count < len(ends):
            raise InputError(f"{type(self).__name__} has {len(ends) - 1} whole stages, not {count}")
        return ends[count]

    def layers_of(self, blocks: slice) -> list[str]:
        return [layer for block in self.blocks[blocks] for layer in block.layers]

    def freeze_blocks(self, count: int) -> None:
        for layer in self.layers_of(slice(count)):
            self.get_submodule(layer).requires_grad_(False)

    def drop_blocks(self, count: int) -> None:
        """Give up the first blocks' weights, because another stream computes those maps."""
        for layer in self.layers_of(slice(count)):
            parent, _, name = layer.rpartition(".")
            setattr(self.get_submodule(parent), name, nn.Identity())

    def run_block(self, index: int, x: Tensor) -> Tensor:
        for layer in self.blocks[index].layers:
            x = self.get_submodule(layer)(x)
        return x

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outputs = []
        for index in range(len(self.blocks)):
            x = self.run_block(index, x)
            if index in self.out_indices:
                outputs.append(x)
        return tuple(outputs)
