"""YOLO text, one file for each image. A row is a class number, then shares of the image's size.

- boxes: `centre_x centre_y width height`, then perhaps a score, a track's id or both
- outlines: `x y x y x y ...`, among which exports put plain boxes
- keypoints: a box, then `x y` or `x y visibility` for each keypoint

One row can fit two kinds, so the kind is decided for the whole dataset.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.shapes import outlines
from mmxconn.datasets.formats.text_rows import parse_numbers, split_rows
from mmxconn.errors import InputError

KINDS = ("boxes", "outlines", "keypoints")
_LARGEST_SHARE = 2  # a box may overhang the image, but no more than this says pixels
_ROWS_INSPECTED = 2000


def read_yolo_text(
    path: Path, image_name: str, class_names: Mapping[int, str], kind: Callable[[], str]
) -> ImageBoxes:
    """`kind` is asked only about rows that are longer than a box."""
    boxes = []
    for line, fields in split_rows(InputFile.on_disk(path)):
        place = f"{path}, line {line}"
        label, *values = parse_numbers(fields, place)
        if not label.is_integer() or int(label) not in class_names:
            raise InputError(
                f"{place}: class {fields[0]} is not one of {min(class_names)} to "
                f"{max(class_names)}, which are named {list(class_names.values())}"
            )
        corners, outline = _shape(values, "boxes" if len(values) <= 4 else kind(), place)
        boxes.append(LabelledBox(corners, class_names[int(label)], False, place, outline))
    return ImageBoxes(image_name, str(path), boxes, normalised=True)


def _shape(values: list[float], kind: str, place: str) -> tuple[tuple[float, ...], bytes]:
    if len(values) < 4 or (kind == "boxes" and len(values) > 6):
        raise InputError(f"{place}: expected a class and 4 numbers, got {len(values) + 1} values")
    if kind == "outlines" and len(values) % 2:
        raise InputError(f"{place}: expected an outline's x, y pairs, got {len(values)} numbers")
    shares = values if kind == "outlines" else values[:4]
    if not all(abs(value) <= _LARGEST_SHARE for value in shares):
        raise InputError(f"{place}: expected shares of the image's size, got {shares[:8]}")
    if kind == "outlines":
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        return corners, outlines.polygon(values, as_shares=True)
    x, y, width, height = shares
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), b""


def decide_kind(files: Iterable[Path]) -> str | None:
    """The kind that the rows fit, or None if they fit two. Reading names any row that doesn't."""
    rows = list(islice(_long_rows(files), _ROWS_INSPECTED))
    lengths = {len(row) for row in rows}
    if lengths <= {5, 6} and all(len(row) == 5 or row[5].is_integer() for row in rows):
        # A track's id of 0 or 1 could be the last corner of a triangle, on the image's edge.
        return None if lengths == {6} and max(row[5] for row in rows) <= 1 else "boxes"
    if len(lengths) > 1:
        has_more_boxes = 2 * sum(len(row) == 5 for row in rows) > len(rows)
        return "boxes" if has_more_boxes else "outlines"
    table = np.array(rows)
    extra = table.shape[1] - 4
    has_visibility = extra % 3 == 0 and np.isin(table[:, 6::3], (0, 1, 2)).all()
    if has_visibility and (extra % 2 or (table[:, 6::3] == 2).any()):
        return "keypoints"
    could_be_keypoints = any(
        extra % width == 0 and _keypoints_fit(table, width) for width in (2, 3)
    )
    if could_be_keypoints and extra % 2:
        return "keypoints"
    return None if could_be_keypoints and not _are_regular(table) else "outlines"


def _long_rows(files: Iterable[Path]) -> Iterator[list[float]]:
    for path in files:
        with suppress(InputError):  # named when the file is read
            for _, fields in split_rows(InputFile.on_disk(path)):
                if len(fields) > 5:
                    yield parse_numbers(fields[1:], "")


def _keypoints_fit(table: np.ndarray, width: int) -> bool:
    """Whether, read as keypoints of `width` values, nearly all rows have them in their box."""
    centres, sizes = table[:, None, :2], table[:, None, 2:4]
    points = table[:, 4:].reshape(len(table), -1, width)[..., :2]
    is_inside = (np.abs(points - centres) <= 0.6 * sizes).all(axis=2)
    is_unlabelled = (points <= 0).all(axis=2)
    box_fits = (np.abs(centres - 0.5) + sizes / 2 <= 0.55).all(axis=(1, 2))
    return ((is_inside | is_unlabelled).all(axis=1) & box_fits).mean() >= 0.75


def _are_regular(table: np.ndarray) -> bool:
    """Turned rectangles, or convex shapes with more corners: no box and keypoints give those."""
    points = table.reshape(len(table), -1, 2)
    edges = np.roll(points, -1, axis=1) - points
    following = np.roll(edges, -1, axis=1)
    turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
    is_convex = bool(((turns > 0).all(axis=1) | (turns < 0).all(axis=1)).all())
    if points.shape[1] == 4:
        return is_convex and np.allclose(edges[:, 0], -edges[:, 2], atol=0.005)
    return is_convex and points.shape[1] > 4
