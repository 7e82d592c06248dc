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
_LONGEST_NAME = 40
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Unlike OpenCV's and Pillow's own, it has the letters of most languages."""
    return ImageFont.truetype(str(_FONT), size)


def shortened(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


@lru_cache(maxsize=4)
def legend_strip(filled: Entries, framed: Entries, width: int) -> np.ndarray:
    """In BGR. Each entry is a name and a colour."""
    entries = [(shortened(name), colour) for name, colour in filled + framed]
    size = max(12, width // 100)
    row, gap = 2 * (5 * size // 6), size // 2
    places, x, y = [], gap, gap
    for name, _ in entries:
        length = size + 3 * gap + round(font(size).getlength(name))
        if x > gap and x + length > width:
            x, y = gap, y + row
        places.append((x, y))
        x += length
    strip = Image.new("RGB", (width, y + row), (40, 40, 40))
    draw = ImageDraw.Draw(strip)
    for number, ((name, colour), (x, y)) in enumerate(zip(entries, places, strict=True)):
        patch = (x, y, x + size, y + size)
        if number < len(filled):
            draw.rectangle(patch, colour, (200, 200, 200))
        else:
            draw.rectangle(patch, None, colour, size // 6)
        draw.text((x + size + gap, y - 1), name, "white", font(size))
    return np.ascontiguousarray(np.asarray(strip)[..., ::-1])
