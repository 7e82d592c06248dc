"""A grid of training patches with their labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

_COLUMNS, _CELL = 4, (400, 320)


def save_contact_sheet(pictures: Sequence[np.ndarray], path: Path) -> None:
    """`pictures` are BGR."""
    rows = -(-len(pictures) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * _CELL[0], rows * _CELL[1]), "white")
    for index, picture in enumerate(pictures):
        row, column = divmod(index, _COLUMNS)
        cell = ImageOps.contain(Image.fromarray(picture[..., ::-1]), (_CELL[0] - 6, _CELL[1] - 6))
        sheet.paste(cell, (column * _CELL[0], row * _CELL[1]))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path, quality=90)
