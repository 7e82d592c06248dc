"""Colours that people can tell apart. They are RGB."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

import numpy as np

Rgb = tuple[int, int, int]

BLACK, WHITE, YELLOW = (0, 0, 0), (255, 255, 255), (255, 255, 0)
_FIRST = (
    *((40, 110, 230), (255, 130, 20), (40, 180, 70), (220, 30, 70), (170, 60, 220), (0, 215, 230)),
    *((255, 150, 200), (130, 80, 30), (190, 240, 130), (0, 110, 110)),
)
_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_MASKS_APART = 8  # nearer than any two of Cityscapes' colours, which people know
_BOXES_APART = 20  # a thin line needs more, above all over a mask


def distinct_colours(count: int) -> list[Rgb]:
    """A longer list starts with the shorter one."""
    return list(_told_apart((*_FIRST, *[BLACK] * count)[:count], (BLACK, YELLOW), _MASKS_APART))


def mask_colours(palette: Iterable[Sequence[int]]) -> list[Rgb]:
    """The palette, with new colours for those that look like an earlier one."""
    return list(_told_apart(_as_tuples(palette), (), _MASKS_APART))


def box_colours(palette: Iterable[Sequence[int]], masks: Iterable[Sequence[int]] = ()) -> list[Rgb]:
    """Likewise, and unlike the masks' palette too. A lone class is yellow where it can be."""
    own = _as_tuples(palette)
    taken = (BLACK, *mask_colours(masks))
    return list(_told_apart((YELLOW,) if len(own) == 1 else own, taken, _BOXES_APART))


@lru_cache(maxsize=512)
def ink_on(ground: tuple[int, ...]) -> Rgb:
    """Black or white, whichever reads better. That has a WCAG contrast of 4.5 or more."""
    return BLACK if _xyz([ground])[0, 1] > 0.179 else WHITE


@lru_cache(maxsize=32)
def _told_apart(palette: tuple[Rgb, ...], taken: tuple[Rgb, ...], gap: float) -> tuple[Rgb, ...]:
    """A colour within `gap` of an earlier one gives way to the spare that is farthest from all."""
    spares = _spares()
    places = _places([*palette, *spares])
    nearest = np.full(len(places), np.inf)

    def take(place: np.ndarray) -> None:
        np.minimum(nearest, np.linalg.norm(places - place, axis=1), out=nearest)

    for colour in taken:
        take(_places([colour])[0])
    chosen = []
    for index in range(len(palette)):
        farthest = len(palette) + int(nearest[len(palette) :].argmax())
        row = index if nearest[index] >= min(gap, nearest[farthest]) else farthest
        chosen.append(palette[row] if row == index else spares[row - len(palette)])
        take(places[row])
    return tuple(chosen)


@cache
def _spares() -> tuple[Rgb, ...]:
    """Neither dark nor grey: those vanish in a photograph, or stand for what is ignored."""
    grid = _as_tuples(itertools.product(range(0, 256, 17), repeat=3))
    lightness, *hue = _places(grid).T
    return tuple(itertools.compress(grid, (lightness > 32) & (np.hypot(*hue) > 16)))


def _places(colours: Sequence[Sequence[int]]) -> np.ndarray:
    """CIELAB with the chroma compressed as in DIN99, since strong colours look more alike.

    OpenCV's conversion would first spend a tenth of a second on its tables.
    """
    x, y, z = np.cbrt(_xyz(colours).clip(0.003)).T
    a, b = 500 * (x - y), 200 * (y - z)
    chroma = 0.045 * np.hypot(a, b) + 1e-9
    shrunk = np.log1p(chroma) / chroma
    return np.stack([116 * y - 16, a * shrunk, b * shrunk], axis=1)


def _xyz(colours: Sequence[Sequence[int]]) -> np.ndarray:
    """As shares of white's."""
    shares = np.array(colours) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    return linear @ _TO_XYZ.T / _TO_XYZ.sum(axis=1)


def _as_tuples(palette: Iterable[Sequence[int]]) -> tuple[Rgb, ...]:
    return tuple((int(red), int(green), int(blue)) for red, green, blue in palette)
