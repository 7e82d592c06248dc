"""Cuts a large image into overlapping tiles, and puts the tiles' maps back together.

It works on tensors and on NumPy arrays alike, so that a checkpoint and an exported file share it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np

from mmxconn.errors import InputError

Array = Any  # a tensor, or NumPy's
# By name: for each kind of map (a head's scores, its offsets), one for each level.
Outputs = dict[str, Sequence[Sequence[Array]]]
# PSP's pooling sees a whole tile, so two tiles' logits differ however wide their overlap is.
BLENDED = "logits"
_TILES_A_REGION_SIDE = 4


@dataclass(frozen=True)
class Span:
    """A tile's extent along one axis. It owns the part up to the middle of each overlap."""

    start: int
    stop: int
    own_start: int
    own_stop: int


Tile = tuple[Span, Span]  # rows, columns


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """Images of over `max_pixels` run in tiles of up to `size` a side, which `overlap`."""

    max_pixels: int = 2048 * 1088
    size: int = 1280
    overlap: int = 256
    # Tiles start at multiples of this, so that their maps lie on the whole image's grid.
    grid: int = 64

    def __post_init__(self) -> None:
        is_off_grid = self.size % self.grid or self.overlap % (2 * self.grid)
        if is_off_grid or not 0 < 2 * self.overlap <= self.size:
            raise InputError(
                f"tiling has size={self.size} and overlap={self.overlap}; expected multiples of "
                f"{self.grid} and {2 * self.grid}, with the size at least twice the overlap"
            )

    def run(self, network: Callable[[Array], Outputs], image: Array) -> Outputs:
        """What `network` would give for the (1, C, H, W) image, computed a tile at a time."""
        size = image.shape[2], image.shape[3]
        return assembled(((t, network(cropped(image, t))) for t in self.tiles(size)), size)

    def tiles(self, size: tuple[int, int]) -> list[Tile]:
        return list(product(self.spans(size[0]), self.spans(size[1])))

    def regions(self, size: tuple[int, int]) -> list[Tile]:
        """Parts of a few tiles a side, whose detection maps fit in memory. A photo is one."""
        side = _TILES_A_REGION_SIDE * self.size
        if size[0] * size[1] <= side**2:
            return [(Span(0, size[0], 0, size[0]), Span(0, size[1], 0, size[1]))]
        return replace(self, size=side, overlap=2 * self.overlap).tiles(size)

    def spans(self, length: int) -> list[Span]:
        cells = max(1, math.ceil((length - self.overlap) / self.grid))
        count = math.ceil(cells * self.grid / (self.size - self.overlap))
        starts = [index * cells // count * self.grid for index in range(count)]
        stops = [start + self.overlap for start in starts[1:]] + [length]
        seams = [0] + [start + self.overlap // 2 for start in starts[1:]] + [length]
        return list(map(Span, starts, stops, seams, seams[1:]))


def cropped(image: Array, tile: Tile) -> Array:
    rows, columns = tile
    return image[..., rows.start : rows.stop, columns.start : columns.stop]


def moved_from(region: Tile, boxes: Array, factors: Sequence[float]) -> Array:
    """Move a region's boxes into the whole image. Return which are centred on its own part."""
    kept = boxes[:, 0] == boxes[:, 0]
    for axis, span in enumerate(reversed(region)):
        sides = boxes[:, axis::2]
        sides += span.start / factors[axis]
        centres = sides.mean(1) * factors[axis]
        if span.own_start > span.start:
            kept &= centres >= span.own_start
        if span.own_stop < span.stop:
            kept &= centres < span.own_stop
    return kept


def covered(cells: Sequence[int], size: Sequence[int], size_divisor: int) -> list[int]:
    """The size that an assembled map stands for: the image's, and the padding in its last cells."""
    step = min(size_divisor, _stride(max(size), cells))
    return [side + -side % step for side in size]


def _stride(longest_side: int, cells: Sequence[int]) -> int:
    return 2 ** round(math.log2(longest_side / max(cells)))


def assembled(parts: Iterable[tuple[Tile, Outputs]], size: tuple[int, int]) -> Outputs:
    """The maps of a whole image of `size`, from those of its tiles."""
    mosaics: dict[str, list[list[Mosaic]]] = {}
    for tile, outputs in parts:
        for name, groups in outputs.items():
            if name not in mosaics:
                mosaics[name] = [
                    [Mosaic(part, tile, size, blend=name == BLENDED) for part in group]
                    for group in groups
                ]
            for mosaic, part in zip(chain(*mosaics[name]), chain(*groups), strict=True):
                mosaic.add(part, tile)
    return {
        name: [[mosaic.map for mosaic in group] for group in groups]
        for name, groups in mosaics.items()
    }


class Mosaic:
    """The whole image's map, (1, C, H / stride, W / stride), assembled from its tiles' maps.

    With `blend`, overlaps fade from one tile to the next. Otherwise each position comes from the
    tile that owns it, and equals the untiled value if the receptive field fits in the overlap.
    """

    def __init__(self, first: Array, tile: Tile, size: tuple[int, int], *, blend: bool) -> None:
        longest = max(span.stop - span.start for span in tile)
        self._stride = _stride(longest, first.shape[2:])
        self._blend = blend
        shape = (*first.shape[:2], *map(self._cells, size))
        self._is_numpy = isinstance(first, np.ndarray)
        self.map = np.zeros(shape, first.dtype) if self._is_numpy else first.new_zeros(shape)

    def _cells(self, pixels: int) -> int:
        return math.ceil(pixels / self._stride)

    def add(self, part: Array, tile: Tile) -> None:
        rows, columns = (slice(self._cells(span.start), self._cells(span.stop)) for span in tile)
        row_weights, column_weights = (
            each if self._is_numpy else part.new_tensor(each) for each in map(self._weights, tile)
        )
        part = part[..., : len(row_weights), : len(column_weights)]  # less any padding
        self.map[..., rows, columns] += part * row_weights[:, None] * column_weights

    def _weights(self, span: Span) -> np.ndarray:
        """Two neighbours' weights sum to 1 everywhere."""
        centres = (np.arange(self._cells(span.start), self._cells(span.stop)) + 0.5) * self._stride
        weights = np.ones(len(centres), np.float32)
        for inside, margin in (
            (centres - span.own_start, span.own_start - span.start),
            (span.own_stop - centres, span.stop - span.own_stop),
        ):
            if margin:
                # The fade spans the overlap's middle half: the rest is too near a tile's border.
                weights *= (0.5 + inside / margin).clip(0, 1) if self._blend else inside > 0
        return weights
