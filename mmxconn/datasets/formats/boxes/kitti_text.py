"""KITTI's object labels, one file for each image. The 3D values are not used."""

from pathlib import Path

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes, LabelledBox
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.text_rows import parse_numbers, split_rows
from mmxconn.errors import InputError


def read_kitti_text(path: Path, image_name: str) -> ImageBoxes:
    boxes = []
    for line, (name, *fields) in split_rows(InputFile.on_disk(path)):
        place = f"{path}, line {line}"
        if len(fields) not in (14, 15):  # a detector's results end in a score
            raise InputError(
                f"{place}: expected KITTI's 15 values (a class without spaces, truncation, "
                f"occlusion, alpha, left, top, right, bottom, and 7 in 3D), got {len(fields) + 1}"
            )
        corners, ignored = tuple(parse_numbers(fields, place)[3:7]), name.lower() == "dontcare"
        boxes.append(LabelledBox(corners, None if ignored else name, ignored, place))
    return ImageBoxes(image_name, str(path), boxes)
