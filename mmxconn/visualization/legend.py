"""A strip of colour patches with their names, to go below a picture."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from mmxconn.visualization.overlay import font

Entry = tuple[str, tuple[int, ...], bool]  # name, RGB, whether the patch is filled or a frame
_ROW, _PATCH, _GAP = 20, 12, 6


@lru_cache(maxsize=4)
def _legend(entries: tuple[Entry, ...], width: int) -> np.ndarray:
    places, x, y = [], _GAP, _GAP
    for name, _, _ in entries:
        length = _PATCH + 3 * _GAP + round(font().getlength(name))
        if x > _GAP and x + length > width:
            x, y = _GAP, y + _ROW
        places.append((x, y))
        x += length
    strip = Image.new("RGB", (width, y + _ROW), (40, 40, 40))
    draw = ImageDraw.Draw(strip)
    for (name, colour, filled), (x, y) in zip(entries, places, strict=True):
        outline = (200, 200, 200) if filled else colour
        draw.rectangle(
            (x, y, x + _PATCH, y + _PATCH), colour if filled else None, outline, 2 - filled
        )
        draw.text((x + _PATCH + _GAP, y - 1), name, "white", font())
    return np.asarray(strip)[..., ::-1]


def with_legend(picture: np.ndarray, entries: list[Entry]) -> np.ndarray:
    """`picture` is BGR."""
    return np.vstack([picture, _legend(tuple(entries), picture.shape[1])])


def class_entries(names: list[str], palette: list, *, filled: bool) -> list[Entry]:
    return [(name, tuple(colour), filled) for name, colour in zip(names, palette, strict=True)]
