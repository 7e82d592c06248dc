"""A strip of colour patches with their names, to go below a picture."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmxconn.names import printable

Colour = Sequence[int]  # RGB
Entries = tuple[tuple[str, tuple[int, ...]], ...]
_ROW, _PATCH, _GAP = 20, 12, 6
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Unlike OpenCV's and Pillow's own, it has the letters of most languages."""
    return ImageFont.truetype(str(_FONT), size)


@lru_cache(maxsize=4)
def legend_strip(filled: Entries, framed: Entries, width: int) -> np.ndarray:
    """In BGR. Each entry is a name and a colour."""
    entries = [(printable(name), colour) for name, colour in filled + framed]
    places, x, y = [], _GAP, _GAP
    for name, _ in entries:
        length = _PATCH + 3 * _GAP + round(font().getlength(name))
        if x > _GAP and x + length > width:
            x, y = _GAP, y + _ROW
        places.append((x, y))
        x += length
    strip = Image.new("RGB", (width, y + _ROW), (40, 40, 40))
    draw = ImageDraw.Draw(strip)
    for number, ((name, colour), (x, y)) in enumerate(zip(entries, places, strict=True)):
        patch = (x, y, x + _PATCH, y + _PATCH)
        if number < len(filled):
            draw.rectangle(patch, colour, (200, 200, 200))
        else:
            draw.rectangle(patch, None, colour, 2)
        draw.text((x + _PATCH + _GAP, y - 1), name, "white", font())
    return np.asarray(strip)[..., ::-1]
