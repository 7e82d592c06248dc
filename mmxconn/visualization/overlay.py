"""Draws a label map and boxes over an image. Images are BGR; colours are RGB, as in mmseg."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmxconn.atomic import atomic_write
from mmxconn.colours import ink_on
from mmxconn.errors import InputError
from mmxconn.visualization.legend import Colour, font, legend_strip, shortened

GREY = (190, 190, 190)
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
    mask_colours: Iterable[tuple[str | None, Colour]] = (),
    boxes: Iterable[Box] = (),
    box_colours: Iterable[tuple[str, Colour]] = (),
    legend: bool = True,
) -> np.ndarray:
    """A new picture, with a legend of both lists of (name, colour) below it.

    Label n has the n-th of `mask_colours`. Others, such as unlabelled pixels, are black.
    A colour whose name is None is left out of the legend.
    """
    masks = list(mask_colours)
    filled, framed = (
        tuple((name, tuple(colour)) for name, colour in each if name is not None)
        for each in (masks, box_colours)
    )
    strip = legend_strip(filled, framed, image.shape[1]) if legend else image[:0]
    picture = np.ascontiguousarray(np.vstack([image, strip]))
    if label_map is not None:
        _tint(picture[: len(image)], label_map, [colour for _, colour in masks])
    _draw_boxes(picture[: len(image)], list(boxes))
    return picture


def save_jpeg(picture: np.ndarray, path: Path) -> None:
    encoded, content = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])
    if not encoded:
        raise InputError(f"{path}: JPEG cannot hold {picture.shape[1]}x{len(picture)} pixels")
    with atomic_write(path) as file:
        file.write(content.data)


def _tint(picture: np.ndarray, label_map: np.ndarray, palette: Sequence[Colour]) -> None:
    colours = np.zeros((256, 1, 3), np.uint8)
    colours[: len(palette), 0] = np.reshape(palette, (-1, 3))[:, ::-1]
    for top in range(0, len(picture), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        tints = cv2.applyColorMap(label_map[rows].astype(np.uint8, copy=False), colours)
        cv2.addWeighted(picture[rows], 0.5, tints, 0.5, 0, dst=picture[rows])


def _draw_boxes(picture: np.ndarray, boxes: Sequence[Box]) -> None:
    """The first box ends up on top, and no line crosses a caption."""
    size = max(12, min(picture.shape[:2]) // 50)
    captions = []
    for box in reversed(boxes):
        left, top, right, bottom = (round(float(side)) for side in box.corners)
        colour, line = tuple(map(int, box.colour)), size // 6
        _frame(picture, (left, top, right, bottom), line // 2 + 1, line + 1, ink_on(colour))
        _frame(picture, (left, top, right, bottom), line // 2, line, colour[::-1])
        if box.caption:
            captions.append((_caption(box.caption, colour, size), left - line // 2, top, bottom))
    taken, placed = np.zeros(picture.shape[:2], bool), []
    for tag, left, top, bottom in reversed(captions):
        tag = tag[: len(picture), : picture.shape[1]]
        place = _free_place(taken, tag.shape, left, top, bottom)
        taken[place] = True
        placed.append((place, tag))
    for place, tag in reversed(placed):
        picture[place] = tag


def _free_place(
    taken: np.ndarray, shape: tuple[int, ...], left: int, top: int, bottom: int
) -> tuple[slice, slice]:
    """For a caption: above its box, or else on the side of a top or bottom edge with most room."""
    height, width = shape[:2]
    x = min(max(left, 0), taken.shape[1] - width)
    rows = (top - height, top, bottom, bottom - height)
    inside = (min(max(y, 0), len(taken) - height) for y in rows)
    places = ((slice(y, y + height), slice(x, x + width)) for y in inside)
    return min(places, key=lambda place: np.count_nonzero(taken[place]))


def _frame(picture: np.ndarray, box: Sequence[int], outset: int, width: int, bgr: Colour) -> None:
    """With square corners, and quicker than one of OpenCV's thick lines."""
    left, top, right, bottom = box
    for step in range(outset - width + 1, outset + 1):
        cv2.rectangle(picture, (left - step, top - step), (right + step, bottom + step), bgr)


def _caption(text: str, colour: tuple[int, ...], size: int) -> np.ndarray:
    """Black or white letters on the box's colour, so that what is behind doesn't matter."""
    name, _, score = text.rpartition(" ")  # apart, each comes again and again
    return np.hstack([_tag(part, colour, size) for part in ([name] if name else []) + [score]])


@lru_cache(maxsize=2048)
def _tag(text: str, colour: tuple[int, ...], size: int) -> np.ndarray:
    text, margin = shortened(text), size // 6
    width = round(font(size).getlength(text)) + 2 * margin
    tag = Image.new("RGB", (width, sum(font(size).getmetrics())), colour)
    ImageDraw.Draw(tag).text((margin, 0), text, ink_on(colour), font(size))
    return np.ascontiguousarray(np.asarray(tag)[..., ::-1])
