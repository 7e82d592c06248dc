"""Draws labels or predictions over a BGR image. Colours are RGB, as in mmseg's palettes."""

from collections.abc import Sequence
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


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray,
    captions: Sequence[str],
    colour: tuple[int, int, int] = YELLOW,
) -> np.ndarray:
    canvas = Image.fromarray(image)
    draw, font = ImageDraw.Draw(canvas), ImageFont.truetype(str(_FONT), 12)
    for box, caption in zip(boxes.tolist(), captions, strict=True):
        draw.rectangle(box, outline=colour[::-1], width=2)
        corner = (box[0], max(box[1] - 15, 0))
        draw.text(corner, caption, colour[::-1], font, stroke_width=1, stroke_fill=0)
    return np.asarray(canvas)
