"""labelme's JSON, one file for each image."""

import base64
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes
from mmxconn.datasets.formats.images import open_image
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.shapes.drawn import Drawn, Shape, naming_faults, objects_of
from mmxconn.datasets.formats.shapes.outlines import ellipse_points, rectangle_points
from mmxconn.errors import InputError

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_IGNORE = "__ignore__"


def read_labelme_json(path: Path, image_name: str) -> ImageBoxes:
    content = InputFile.on_disk(path).read_json()
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise InputError(f"{path}: not a labelme file, which is an object that lists 'shapes'")
    drawn, skipped = [], []
    for number, entry in enumerate(content["shapes"], start=1):
        with naming_faults(place := f"{path}, shape {number}"):
            label, kind = entry["label"], entry.get("shape_type") or "polygon"
            if kind in _WITHOUT_AREA:
                skipped.append(f"{place}: a {kind} has no area")
            elif not isinstance(label, str | int) or label == "":
                raise InputError(f"{place}: expected a class name as its label, got {label!r}")
            else:
                group = None if entry.get("group_id") is None else str(entry["group_id"])
                name = None if label == _IGNORE else str(label)
                drawn.append(Drawn(_shape(kind, entry, place), name, group, place))
    with naming_faults(f"{path}, imageWidth and imageHeight"):
        width, height = (int(content.get(side) or 0) for side in ("imageWidth", "imageHeight"))
    size = (width, height) if width > 0 and height > 0 else None
    return ImageBoxes(
        image_name, str(path), objects_of(drawn), size, is_layered=True, skipped=skipped
    )


def _shape(kind: str, entry: dict, place: str) -> Shape:
    points = np.array(entry["points"], float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise InputError(f"{place}: expected [x, y] points, got {str(entry['points'])[:60]}")
    if kind in ("polygon", "oriented_rectangle", "rotation"):  # the last is X-AnyLabeling's
        return Shape.polygon(points)
    if kind == "rectangle" and len(points) in (2, 4):  # dragged in any direction
        (x1, y1), (x2, y2) = points.min(axis=0), points.max(axis=0)
        return Shape.polygon(rectangle_points(x1, y1, x2, y2), is_rectangle=True)
    if kind == "circle" and len(points) == 2:  # the centre, and a point on the edge
        radius = float(np.linalg.norm(points[1] - points[0]))
        return Shape.polygon(ellipse_points(points[0, 0], points[0, 1], radius, radius))
    if kind == "mask":
        with open_image(place, base64.b64decode(entry["mask"])) as image:
            inside = np.asarray(image.convert("L")) > 0
        return Shape.bitmap(inside, int(points[0, 0]), int(points[0, 1]))
    raise InputError(f"{place}: unknown kind of shape: a {kind!r} of {len(points)} points")
