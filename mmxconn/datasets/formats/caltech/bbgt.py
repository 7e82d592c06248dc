"""bbGt text files, one an image, in which the corrected Caltech annotations come.

A row is `label x y w h occluded visible_x visible_y visible_w visible_h [ignore [angle]]`.
"""

from dataclasses import dataclass

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import check_boxes, visible_share
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.datasets.formats.text_rows import parse_numbers, split_rows
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ImageAnnotations:
    labels: np.ndarray
    boxes: np.ndarray
    visibility: np.ndarray
    ignored: np.ndarray


def read_bbgt(file: InputFile) -> ImageAnnotations:
    labels, numbers, places = [], [], []
    for line, (label, *fields) in split_rows(file):
        place = f"{file.path}, line {line}"
        if not 9 <= len(fields) <= 11:
            raise InputError(
                f"{place}: expected a label and 9 to 11 numbers (x y w h, occluded, visible "
                f"x y w h, ignore, angle), got {len(fields)} values after {label!r}"
            )
        labels.append(label.lower())
        # Early versions of the format have no ignore column.
        numbers.append([*parse_numbers(fields, place), 0.0][:10])
        places.append(place)
    table = np.array(numbers).reshape(-1, 10)
    boxes, visible_boxes = table[:, :4], table[:, 5:9]
    check_boxes(boxes, places.__getitem__)
    check_boxes(visible_boxes, places.__getitem__)
    return ImageAnnotations(
        labels=np.array(labels, dtype=str),
        boxes=boxes,
        visibility=visible_share(boxes, visible_boxes),
        ignored=table[:, 9] != 0,
    )
