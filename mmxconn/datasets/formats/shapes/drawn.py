"""The shapes of a drawing tool, such as labelme or CVAT, as objects."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from mmxconn.datasets.formats.boxes.image_boxes import LabelledBox
from mmxconn.datasets.formats.shapes import outlines
from mmxconn.errors import InputError


@dataclass(frozen=True)
class Shape:
    points: np.ndarray  # (n, 2): they span its box
    outline: bytes
    is_rectangle: bool = False

    @classmethod
    def polygon(cls, points: np.ndarray, is_rectangle: bool = False) -> "Shape":
        return cls(points, outlines.polygon(points), is_rectangle)

    @classmethod
    def bitmap(cls, inside: np.ndarray, left: int, top: int) -> "Shape":
        rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        ends = [(columns[0], rows[0]), (columns[-1] + 1, rows[-1] + 1)] if len(rows) else [(0, 0)]
        return cls(np.add(ends, (left, top), dtype=float), outlines.bitmap(inside, left, top))


@dataclass(frozen=True)
class Drawn:
    shape: Shape
    class_name: str | None  # None is an ignore region
    group: Hashable | None
    place: str


def objects_of(drawn: Sequence[Drawn]) -> list[LabelledBox]:
    """Grouped shapes of one class are parts of one object, unless all are rectangles."""
    outlined = {(each.class_name, each.group) for each in drawn if not each.shape.is_rectangle}
    parts: dict[Hashable, list[Drawn]] = defaultdict(list)
    for number, each in enumerate(drawn):
        key = (each.class_name, each.group)
        parts[key if each.group is not None and key in outlined else number].append(each)
    return [_united(each) for each in parts.values()]


def _united(parts: list[Drawn]) -> LabelledBox:
    shapes, first = [part.shape for part in parts], parts[0]
    points = np.concatenate([shape.points for shape in shapes])
    corners = (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())
    # A rectangle in a group is the box around the other parts.
    outline = b"".join(each.outline for each in shapes if len(shapes) == 1 or not each.is_rectangle)
    return LabelledBox(corners, first.class_name, first.class_name is None, first.place, outline)


@contextmanager
def naming_faults(place: str) -> Iterator[None]:
    """For code that takes a parsed file's fields as the format defines them."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{place}: can't be read: {error}") from error
