"""Pascal VOC XML, one file for each image.

mmdet's reader is not used: it rounds coordinates down, and skips unknown classes without a word.
"""

from pathlib import Path
from xml.etree import ElementTree

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.text_rows import parse_numbers
from mmxconn.errors import InputError

_FLAGS = ("difficult", "ignore", "iscrowd")


def read_xml(path: Path, tag: str, format_name: str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(InputFile.on_disk(path).read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML: {error}") from error
    if root.tag != tag:
        raise InputError(f"{path}: expected {format_name}'s <{tag}>, got <{root.tag}>")
    return root


def read_voc_xml(path: Path, image_name: str) -> ImageBoxes:
    root = read_xml(path, "annotation", "Pascal VOC")
    boxes = [
        _box(element, f"{path}, object {number}")
        for number, element in enumerate(root.findall("object"), start=1)
    ]
    sides = [(root.findtext(f"size/{side}") or "").strip() or "0" for side in ("width", "height")]
    width, height = parse_numbers(sides, f"{path}, size")
    known = 0 < width < 2**31 and 0 < height < 2**31
    return ImageBoxes(image_name, str(path), boxes, (int(width), int(height)) if known else None)


def _box(element: ElementTree.Element, place: str) -> LabelledBox:
    def text(tag: str) -> str:
        if not (value := (element.findtext(tag) or "").strip()):
            raise InputError(f"{place}: <{tag}> is missing or empty")
        return value

    sides = [text(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
    x1, y1, x2, y2 = parse_numbers(sides, place)
    flags = [(element.findtext(flag) or "").strip().lower() for flag in _FLAGS]
    ignored = any(flag in ("1", "1.0", "true", "yes") for flag in flags)
    # VOC counts pixels from 1, and includes both ends.
    return LabelledBox((x1 - 1, y1 - 1, x2, y2), text("name"), ignored, place)
