"""CVAT's own XML: "CVAT for images 1.1" and "CVAT for video 1.1"."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, Size
from mmxconn.datasets.formats.boxes.voc_xml import read_xml
from mmxconn.datasets.formats.shapes.drawn import Drawn, Shape, naming_faults, objects_of
from mmxconn.datasets.formats.shapes.outlines import check_runs, ellipse_points, rectangle_points
from mmxconn.errors import InputError

_WITH_AREA = ("box", "polygon", "ellipse", "mask")
_LABEL_TYPES_WITH_AREA = ("any", "rectangle", "bbox", "polygon", "ellipse", "mask")


def read_cvat_names(path: Path) -> list[str]:
    """The task's labels, without those for tags, points and lines."""
    labels = read_xml(path, "annotations", "CVAT").findall("meta/*/labels/label")
    return [
        name
        for label in labels
        if (label.findtext("type") or "any").strip() in _LABEL_TYPES_WITH_AREA
        and (name := (label.findtext("name") or "").strip())
    ]


def read_cvat_xml(path: Path) -> list[ImageBoxes]:
    root = read_xml(path, "annotations", "CVAT")
    images = []
    for image in root.findall("image"):
        with naming_faults(place := f"{path}, image {image.get('name') or image.get('id')}"):
            # A project's export has a folder of images for each subset.
            name = "/".join(filter(None, [image.get("subset"), image.attrib["name"]]))
            size = _size(image.get("width"), image.get("height"))
            images.append(_image(name, place, size, [(shape, shape) for shape in image]))
    with naming_faults(str(path)):
        return images + _frames_of_tracks(root, path)


def _frames_of_tracks(root: Element, path: Path) -> list[ImageBoxes]:
    """CVAT writes a track's shape out for every frame, so nothing has to be interpolated."""
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1 or (tracks and root.findall("image")):
        raise InputError(f"{path}: has the tracks of several tasks; export as 'CVAT for images'")
    shapes = defaultdict(list)
    for track in tracks:
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":
                shapes[int(shape.attrib["frame"])].append((shape, track))
    size = _size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    return [
        _image(f"frame_{frame:06d}", f"{path}, frame {frame}", size, shapes[frame])
        for frame in sorted(shapes)
    ]


def _size(width: str | None, height: str | None) -> Size | None:
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def _image(
    name: str, place: str, size: Size | None, shapes: list[tuple[Element, Element]]
) -> ImageBoxes:
    """Each shape comes with the element that has its label: itself, or its track."""
    drawn, skipped = [], []
    for shape, owner in sorted(shapes, key=lambda pair: int(pair[0].get("z_order") or 0)):
        if shape.tag in _WITH_AREA:
            with naming_faults(f"{place}, <{shape.tag}>"):
                group = int(owner.get("group_id") or 0) or None
                drawn.append(Drawn(_shape(shape), owner.attrib["label"], group, place))
        elif shape.tag != "tag":
            skipped.append(f"{place}: a <{shape.tag}> has no area")
    return ImageBoxes(name, place, objects_of(drawn), size, is_layered=True, skipped=skipped)


def _shape(element: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    degrees = float(element.get("rotation") or 0)
    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return Shape.polygon(rectangle_points(x1, y1, x2, y2, degrees), is_rectangle=True)
    if element.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return Shape.polygon(ellipse_points(x, y, rx, ry, degrees))
    if element.tag == "polygon":
        pairs = (point.split(",") for point in element.attrib["points"].split(";"))
        return Shape.polygon(np.array([(float(x), float(y)) for x, y in pairs]))
    left, top, width, height = map(int, numbers("left", "top", "width", "height"))
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    check_runs(width, height, runs)
    # Row by row within the mask's own box, starting outside the object.
    return Shape.bitmap((np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(-1, width), left, top)
