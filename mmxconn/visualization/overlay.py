"""Draws labels or predictions over a BGR image. Colours are RGB, as in mmseg's palettes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

YELLOW, GREY = (255, 255, 0), (190, 190, 190)
_FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def draw_label_map(
    image: np.ndarray, label_map: np.ndarray, palette: Sequence[Sequence[int]]
) -> np.ndarray:
    """Labels outside the palette, such as unlabelled pixels, are black."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = np.array(palette)[:, ::-1]
    return cv2.addWeighted(image, 0.5, colours[label_map], 0.5, 0)


@cache
def font(size: int = 12) -> ImageFont.FreeTypeFont:
    """Unlike OpenCV's and Pillow's own, it has the letters of most languages."""
    return ImageFont.truetype(str(_FONT), size)


def make_box_colours(palette: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """A lone class is yellow, which stands out from its own colour in a label map."""
    return [YELLOW] if len(palette) == 1 else [tuple(colour) for colour in palette]


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    captions: Sequence[str],
    colours: Sequence[tuple[int, ...]],
) -> np.ndarray:
    canvas = Image.fromarray(image)
    draw, size = ImageDraw.Draw(canvas), max(12, min(image.shape[:2]) // 70)
    for box, caption, colour in zip(boxes.tolist(), captions, colours, strict=True):
        draw.rectangle(box, outline=colour[::-1], width=size // 6)
        corner = (box[0], max(box[1] - 1.25 * size, 0))
        draw.text(corner, caption, colour[::-1], font(size), stroke_width=1, stroke_fill=0)
    return np.asarray(canvas)
