"""What `MultiTaskDetector` needs of a backbone, be it two streams or one trunk."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

Maps = tuple[Tensor, ...]


class MapShape(NamedTuple):
    channels: int
    stride: int  # in image pixels


class Backbone(Protocol):
    """A registered module that gives each task its maps, the finest first."""

    @property
    def map_shapes(self) -> Mapping[str, Sequence[MapShape]]:
        """For each task that it serves, `det` or `seg`."""

    def __call__(self, images: Tensor, tasks: Collection[str]) -> dict[str, Maps]:
        """The maps of `tasks`. Layers that only another task needs should not run."""
