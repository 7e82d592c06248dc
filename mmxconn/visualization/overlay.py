"""Draws a label map and boxes over an image. Images are BGR; colours are RGB, as in mmseg."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.names import printable
from mmxconn.visualization.legend import Colour, font, legend_strip

YELLOW, GREY = (255, 255, 0), (190, 190, 190)
FOUND, MISSED, FALSE = (0, 230, 0), (255, 170, 0), (255, 30, 30)
_ROWS_AT_ONCE = 256  # a large image's colours would take as much memory again


class Box(NamedTuple):
    corners: Iterable[float]  # x1, y1, x2, y2
    caption: str
    colour: Colour


def draw_overlay(
    image: np.ndarray,
    *,
    label_map: np.ndarray | None = None,
    mask_colours: Iterable[tuple[str, Colour]] = (),
    boxes: Iterable[Box] = (),
    box_colours: Iterable[tuple[str, Colour]] = (),
    legend: bool = True,
) -> np.ndarray:
    """A new picture, with a legend of both lists of (name, colour) below it.

    Label n has the n-th of `mask_colours`. Others, such as unlabelled pixels, are black.
    """
    masks, frames = (
        tuple((name, tuple(colour)) for name, colour in each)
        for each in (mask_colours, box_colours)
    )
    strip = legend_strip(masks, frames, image.shape[1]) if legend else image[:0]
    picture = np.ascontiguousarray(np.vstack([image, strip]))
    if label_map is not None:
        _tint(picture[: len(image)], label_map, [colour for _, colour in masks])
    for box in boxes:
        _draw_box(picture[: len(image)], box)
    return picture


def box_palette(palette: Sequence[Colour]) -> Sequence[Colour]:
    """A lone class is yellow, which stands out from its own colour in a label map."""
    return [YELLOW] if len(palette) == 1 else palette


def save_jpeg(picture: np.ndarray, path: Path) -> None:
    encoded, content = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
    if not encoded:
        raise InputError(f"{path}: JPEG cannot hold {picture.shape[1]}x{len(picture)} pixels")
    with atomic_write(path) as file:
        file.write(content.data)


def _tint(picture: np.ndarray, label_map: np.ndarray, palette: Sequence[Colour]) -> None:
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = np.array(palette)[:, ::-1]
    for top in range(0, len(picture), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        picture[rows] = cv2.addWeighted(picture[rows], 0.5, colours[label_map[rows]], 0.5, 0)


def _draw_box(picture: np.ndarray, box: Box) -> None:
    size = max(12, min(picture.shape[:2]) // 70)
    left, top, right, bottom = (round(float(side)) for side in box.corners)
    colour, caption = tuple(map(int, box.colour))[::-1], printable(box.caption)
    cv2.rectangle(picture, (left, top), (right, bottom), colour, size // 6)
    # Pillow copies what it writes on, so it gets only the caption's own corner.
    _, _, width, height = map(round, font(size).getbbox(caption, stroke_width=1))
    corner = picture[max(top - round(1.25 * size), 0) :, max(left, 0) :][:height, :width]
    if corner.size:
        canvas = Image.fromarray(corner)
        draw = ImageDraw.Draw(canvas)
        draw.text((0, 0), caption, colour, font(size), stroke_width=1, stroke_fill=0)
        corner[:] = np.asarray(canvas)
