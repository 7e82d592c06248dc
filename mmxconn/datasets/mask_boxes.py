"""The boxes that a mask holds."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

_USUAL_SMALLEST = 16  # network pixels: one cell of a detector's map
_MARGIN = 1.15  # on the range of the true boxes' shapes
_FEWEST_EXAMPLES = 10
_EIGHT_NEIGHBOURS = np.ones((3, 3))

Corners = tuple[int, int, int, int]


@dataclass(frozen=True)
class Shape:
    """What one object's box can be like: its width over its height, and the root of its area."""

    aspects: tuple[float, float] = (0, np.inf)
    smallest: float = 0
    usual_aspect: float = 1

    @classmethod
    def like(cls, sizes: np.ndarray, scale: float) -> "Shape":
        """From the (width, height) of a class's true boxes, in network pixels, for images that
        are seen at `scale`."""
        sizes = sizes[(sizes > 0).all(axis=1)]
        sides = np.sqrt(sizes.prod(axis=1))
        smallest = min(_USUAL_SMALLEST, np.quantile(sides, 0.05) if len(sides) else np.inf) / scale
        if not len(sizes):
            return cls(smallest=smallest)
        low, usual, high = np.quantile(sizes[:, 0] / sizes[:, 1], [0.05, 0.5, 0.95]).tolist()
        if len(sizes) < _FEWEST_EXAMPLES:
            return cls(smallest=smallest, usual_aspect=usual)
        # A long object is much thinner from some sides than from others.
        low, high = low * min(usual, 1) ** 0.4, high * max(usual, 1) ** 0.4
        return cls((low / _MARGIN, high * _MARGIN), smallest, usual)

    def fits(self, width: int, height: int) -> bool:
        low, high = self.aspects
        return low <= width / height <= high and width * height >= self.smallest**2


def boxes_in(
    pixels: np.ndarray, instances: np.ndarray | None, shape: Shape
) -> Iterator[tuple[Corners, bool]]:
    """Each box of the class that has the `pixels`, and whether it is an ignore region.

    `instances` numbers the objects, and what has no number there is a crowd. Without it, a blob
    that may be several objects, or only a part of one, is an ignore region.
    """
    if instances is None:
        for corners, blob in _blobs(pixels):
            yield corners, not (shape.fits(*blob.shape[::-1]) and _body_count(blob, shape) == 1)
        return
    numbered = pixels & (instances > 0)
    ranks = np.zeros(pixels.shape, np.int32)  # ids may be in the millions
    ranks[numbered] = np.unique(instances[numbered], return_inverse=True)[1] + 1
    yield from ((_corners(place), False) for place in ndimage.find_objects(ranks))
    yield from ((corners, True) for corners, _ in _blobs(pixels & ~numbered))


def unlabelled_regions(pixels: np.ndarray, shape: Shape) -> Iterator[Corners]:
    """The parts of `pixels` in which an object could hide. Borders between classes are too thin."""
    side = 2 * round(shape.smallest / 2) + 1
    wide = cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    return (corners for corners, _ in _blobs(wide))


def _blobs(pixels: np.ndarray) -> Iterator[tuple[Corners, np.ndarray]]:
    numbers, _ = ndimage.label(pixels, _EIGHT_NEIGHBOURS)
    for number, place in enumerate(ndimage.find_objects(numbers), 1):
        yield _corners(place), numbers[place] == number


def _corners(place: tuple[slice, slice]) -> Corners:
    rows, columns = place
    return columns.start, rows.start, columns.stop, rows.stop


def _body_count(blob: np.ndarray, shape: Shape) -> int:
    """Touching objects are thick parts with a waist between them. Limbs are too thin to count."""
    filled = np.pad(ndimage.binary_fill_holes(blob), 1)
    # Measured so that a usual object is round: two long ones side by side then have a waist too.
    aspect = shape.usual_aspect
    depth = ndimage.distance_transform_edt(filled, sampling=(min(aspect, 1), min(1 / aspect, 1)))
    most = 1
    for level in (0.3, 0.45, 0.6, 0.7):
        cores, _ = ndimage.label(depth > level * depth.max(), _EIGHT_NEIGHBOURS)
        # The extra pixel keeps a ragged outline from making a waist.
        is_deep = depth >= max(0.6 * depth.max(), level / 0.8 * depth.max() + 1)
        most = max(most, len(np.unique(cores[is_deep])))
    return most
