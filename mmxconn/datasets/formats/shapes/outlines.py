"""Objects' outlines, packed as bytes so that a million of them fit into one array.

An outline is a run of parts, so adding two outlines unites them. A part is a polygon, or a bitmap
in COCO's run-length code. pycocotools draws both, so COCO's masks come out as its own.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from mmxconn.errors import InputError

_HEADER = struct.Struct("<cI")  # the part's kind, and its length
_POLYGON, _POLYGON_OF_SHARES, _BITMAP, _WHOLE_BITMAP = b"P", b"S", b"B", b"W"
_WINDOW = struct.Struct("<4i")  # a bitmap's left, top, width and height
_MAX_PIXELS = 2**28
_RUN_LENGTH_CODE = re.compile(r"[0-o]*[0-O]")


class Patch(NamedTuple):
    """`inside` marks a part's pixels in `image[window]`."""

    window: tuple[slice, slice]
    inside: np.ndarray


def polygon(points: Any, *, as_shares: bool = False) -> bytes:
    """From x, y pairs. Fewer than three points enclose nothing."""
    values = np.asarray(points, "<f4").reshape(-1, 2)
    kind = _POLYGON_OF_SHARES if as_shares else _POLYGON
    return _part(kind, values.tobytes()) if len(values) >= 3 else b""


def bitmap(inside: np.ndarray, left: int, top: int) -> bytes:
    code = coco_mask.encode(np.asfortranarray(inside, np.uint8))["counts"]
    return _part(_BITMAP, _WINDOW.pack(left, top, *inside.shape[::-1]) + code)


def from_coco(segmentation: Any) -> bytes:
    """From polygons or a run-length code. Others raise ValueError, TypeError or KeyError."""
    if not isinstance(segmentation, dict):
        is_flat = len(segmentation) > 0 and not isinstance(segmentation[0], list)
        return b"".join(map(polygon, [segmentation] if is_flat else segmentation))
    (height, width), counts = map(int, segmentation["size"]), segmentation["counts"]
    check_runs(width, height, None if isinstance(counts, str) else counts)
    if not isinstance(counts, str):
        counts = coco_mask.frPyObjects(segmentation, height, width)["counts"].decode()
    if not _RUN_LENGTH_CODE.fullmatch(counts):
        raise ValueError("'counts' is not a run-length code")
    return _part(_WHOLE_BITMAP, _WINDOW.pack(0, 0, width, height) + counts.encode())


def check_runs(width: int, height: int, runs: Sequence[int] | None) -> None:
    if min(width, height) < 1 or width * height > _MAX_PIXELS:
        raise ValueError(f"a mask can't be {width}x{height}")
    if runs is not None and (sum(runs) != width * height or min(runs) < 0):
        raise ValueError(f"its runs cover {sum(runs)} pixels, not {width}x{height}")


def rectangle_points(x1: float, y1: float, x2: float, y2: float, degrees: float = 0) -> np.ndarray:
    """Turned clockwise about its centre."""
    points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], float)
    return _turned(points, degrees) if degrees else points


def ellipse_points(x: float, y: float, rx: float, ry: float, degrees: float = 0) -> np.ndarray:
    angles = np.radians(np.arange(0, 360, 2))
    return _turned(np.column_stack([x + rx * np.cos(angles), y + ry * np.sin(angles)]), degrees)


def _turned(points: np.ndarray, degrees: float) -> np.ndarray:
    centre, angle = points.mean(axis=0), np.radians(degrees)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return ((points - centre) @ turn + centre).round(6)


def _part(kind: bytes, content: bytes) -> bytes:
    return _HEADER.pack(kind, len(content)) + content


def _parts(outline: bytes) -> Iterator[tuple[bytes, bytes]]:
    position = 0
    while position < len(outline):
        kind, length = _HEADER.unpack_from(outline, position)
        position += _HEADER.size + length
        yield kind, outline[position - length : position]


def coco_box(outline: bytes) -> list[float]:
    """The x, y, width and height around what `from_coco` gave."""
    points = []
    for kind, content in _parts(outline):
        if kind == _POLYGON:
            points.append(np.frombuffer(content, "<f4").reshape(-1, 2))
        else:
            return coco_mask.toBbox(_code(content)).tolist()
    low, high = np.concatenate(points).min(axis=0), np.concatenate(points).max(axis=0)
    return [*low.tolist(), *(high - low).tolist()]


def _code(content: bytes) -> Any:
    _, _, width, height = _WINDOW.unpack_from(content)
    return dict(size=[height, width], counts=content[_WINDOW.size :])


def patches(outline: bytes, size: tuple[int, int], place: str) -> Iterator[Patch]:
    """The pixels of each part that lie in an image of this width and height."""
    for kind, content in _parts(outline):
        if kind in (_BITMAP, _WHOLE_BITMAP):
            left, top, inside = _decode_bitmap(content, place)
            if kind == _WHOLE_BITMAP and inside.shape != size[::-1]:
                raise InputError(
                    f"{place}: a mask is {inside.shape[1]}x{inside.shape[0]}, but the image is "
                    f"{size[0]}x{size[1]}"
                )
        else:
            points = np.frombuffer(content, "<f4").reshape(-1, 2).astype(float)
            points *= size if kind == _POLYGON_OF_SHARES else 1
            left, top, inside = _fill_polygon(points, size, place)
        x, y = max(left, 0), max(top, 0)
        inside = inside[y - top : max(size[1] - top, 0), x - left : max(size[0] - left, 0)]
        yield Patch(np.s_[y : y + inside.shape[0], x : x + inside.shape[1]], inside)


def _decode_bitmap(content: bytes, place: str) -> tuple[int, int, np.ndarray]:
    left, top, width, height = _WINDOW.unpack_from(content)
    code = _code(content)
    try:
        inside = coco_mask.decode(code) != 0
        if inside.sum() != coco_mask.area(code):
            raise ValueError("it is too short")
    except ValueError as error:
        raise InputError(f"{place}: a mask's code doesn't fit {width}x{height}: {error}") from error
    return left, top, inside


def _fill_polygon(
    points: np.ndarray, size: tuple[int, int], place: str
) -> tuple[int, int, np.ndarray]:
    # pycocotools walks along every edge, however far it leads.
    if not (np.abs(points) <= 100 * max(size)).all():
        raise InputError(f"{place}: an outline has points far outside the image, or not finite")
    # Only the polygon's surroundings are drawn: a large frame may hold thousands of objects.
    start = np.floor(points.min(axis=0)).clip(0, np.subtract(size, 1)).astype(int)
    width, height = (np.ceil(points.max(axis=0)).clip(start + 1, size) - start).astype(int).tolist()
    code = coco_mask.frPyObjects([(points - start).ravel().tolist()], height, width)
    return start[0], start[1], coco_mask.decode(code)[..., 0] != 0
