"""An image's objects as a frame holds them: boxes, and outlines to draw a mask from."""

import base64
from collections.abc import Iterable

import numpy as np

from mmxconn.datasets.folder.class_names import ClassNames
from mmxconn.datasets.folder.labels import BACKGROUND
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox, Size
from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.datasets.formats.shapes import outlines
from mmxconn.errors import InputError


class Objects:
    """Gives objects their labels. It sees a million of them, so each name is looked up once."""

    def __init__(self, classes: ClassNames) -> None:
        self._classes = classes
        self.labels: dict[str | None, int | None] = {None: ANY_CLASS}  # None for a dropped class

    def _label(self, name: str | None, place: str) -> int | None:
        if name not in self.labels:
            is_dropped = self._classes.is_background(str(name))
            label = None if is_dropped else self._classes.label(str(name), place)
            self.labels[name] = ANY_CLASS if label is None and not is_dropped else label
        return self.labels[name]

    def instances(self, image: ImageBoxes, size: Size) -> list[dict]:
        found = []
        for box in image.boxes:
            if (label := self._label(box.class_name, box.place)) is not None:
                x1, y1, x2, y2 = corners = _clipped(box, size, image.normalised)
                if x1 != x2 and y1 != y2:  # else a stray click
                    ignored = box.ignored or label == ANY_CLASS
                    found.append(dict(bbox=corners, bbox_label=label, ignore_flag=ignored))
        return found

    def outlines(self, image: ImageBoxes, size: Size) -> list[list]:
        """[label, is one object, outline] for each, in the order of drawing. The first is the
        background's, which has no outline."""
        found: list[list] = [[self._label(BACKGROUND, image.place), False, ""]]
        for box in image.boxes if image.is_layered else sorted(image.boxes, key=_depth):
            if (label := self._label(box.class_name, box.place)) is not None:
                outline = box.outline
                if not outline:  # some of the box's pixels are the object's, but which is unknown
                    corners = _clipped(box, size, image.normalised)
                    label, outline = (
                        ANY_CLASS,
                        outlines.polygon(outlines.rectangle_points(*corners)),
                    )
                is_object = not box.ignored and label not in (ANY_CLASS, found[0][0])
                found.append([label, is_object, base64.b64encode(outline).decode()])
        return found


def _depth(box: LabelledBox) -> tuple:
    """Where the file has no order, small objects lie on large ones, and those on crowds."""
    x1, y1, x2, y2 = box.corners
    return bool(box.outline), not box.ignored, (x1 - x2) * (y2 - y1)


def _clipped(box: LabelledBox, size: Size, normalised: bool) -> list[float]:
    (x1, y1, x2, y2), (width, height) = box.corners, size
    if normalised:
        x1, y1, x2, y2 = x1 * width, y1 * height, x2 * width, y2 * height
    if x1 < 0 or y1 < 0 or x2 > width or y2 > height:
        if x1 > width or y1 > height or x2 < 0 or y2 < 0:
            raise InputError(
                f"{box.place}: the box {[x1, y1, x2, y2]} lies outside the {width}x{height} image"
            )
        return [max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)]
    return [x1, y1, x2, y2]


def draw_classes(frame: dict) -> np.ndarray:
    labels = (IGNORED if label == ANY_CLASS else label for label, _, _ in frame["outlines"])
    return _draw(frame, labels, np.uint8)


def draw_instances(frame: dict) -> np.ndarray:
    numbers = (number * is_object for number, (_, is_object, _) in enumerate(frame["outlines"]))
    return _draw(frame, numbers, np.int32)


def _draw(frame: dict, values: Iterable[int], dtype: type) -> np.ndarray:
    background, *others = values
    size, place = (frame["width"], frame["height"]), f"the labels of {frame['img_path']}"
    pixels: np.ndarray = np.full(size[::-1], background, dtype)
    for value, (_, _, outline) in zip(others, frame["outlines"][1:], strict=True):
        for window, inside in outlines.patches(base64.b64decode(outline), size, place):
            pixels[window][inside] = value
    return pixels
