"""YOLO text, one file for each image: `class centre_x centre_y width height`, as shares."""

from collections.abc import Sequence
from pathlib import Path

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.text_rows import parse_numbers, split_rows
from mmxconn.errors import InputError

_LARGEST_SHARE = 2  # a box may overhang the image, but no more than this says pixels


def read_yolo_text(path: Path, image_name: str, class_names: Sequence[str]) -> ImageBoxes:
    boxes = []
    for line, fields in split_rows(InputFile.on_disk(path)):
        place = f"{path}, line {line}"
        label, *values = parse_numbers(fields, place)
        if not (label.is_integer() and 0 <= label < len(class_names)):
            raise InputError(
                f"{place}: class {fields[0]} is not one of 0 to {len(class_names) - 1}, "
                f"which box_classes names: {list(class_names)}"
            )
        if not all(abs(value) <= _LARGEST_SHARE for value in values):
            raise InputError(f"{place}: expected shares of the image's size, got {values[:4]}")
        boxes.append(LabelledBox(_corners(values, place), class_names[int(label)], False, place))
    return ImageBoxes(image_name, str(path), boxes, normalised=True)


def _corners(values: list[float], place: str) -> tuple[float, ...]:
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) >= 7 and len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}:
        return _corners(values[:4], place)  # a box, then keypoints with their visibility
    if len(values) >= 6 and len(values) % 2 == 0:  # an outline, as segmentation exports have
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    raise InputError(f"{place}: expected a class and 4 numbers, got {len(values) + 1} values")
