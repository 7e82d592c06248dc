"""CityPersons' anno_train.mat and anno_val.mat. Its JSON files are COCO's format."""

from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    ANY_CLASS,
    GroundTruth,
    check_boxes,
    visible_share,
)
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError

CLASS_NAMES = (
    "ignore region",
    "pedestrian",
    "rider",
    "sitting person",
    "other person",
    "people group",
)
PEDESTRIAN = CLASS_NAMES.index("pedestrian")


def read_citypersons_mat(path: Path) -> GroundTruth:
    """Read the pedestrians, and all else as ignore regions. Image ids count from 1."""
    content = InputFile.on_disk(path).read_mat()
    try:
        (cells,) = (value for name, value in content.items() if not name.startswith("__"))
        entries = [cell[0, 0] for cell in cells.ravel()]
        names = [str(entry["im_name"].item()) for entry in entries]
        # Each image has its own small integer type, in which an area would overflow.
        tables = [entry["bbs"].astype(np.float64) for entry in entries]
        rows = np.concatenate([table if table.size else np.zeros((0, 10)) for table in tables])
        if rows.shape[1] != 10:
            raise ValueError(f"bbs has {rows.shape[1]} columns")
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not CityPersons annotations, which are one cell array of structs with "
            f"im_name and a 10-column bbs ({error})"
        ) from error

    images = np.repeat(np.arange(len(tables)), [table.size // 10 for table in tables])
    boxes, visible_boxes = rows[:, 1:5], rows[:, 6:10]
    check_boxes(boxes, lambda row: f"{path}, image {names[images[row]]}")
    is_pedestrian = rows[:, 0] == PEDESTRIAN
    return GroundTruth(
        source=str(path),
        image_ids=list(range(1, len(names) + 1)),
        image_names=names,
        class_names=CLASS_NAMES,
        category_ids=list(range(len(CLASS_NAMES))),
        images=images,
        boxes=boxes,
        labels=np.where(is_pedestrian, PEDESTRIAN, ANY_CLASS),
        ignored=~is_pedestrian,
        # Unlike Caltech, CityPersons always draws the visible part: all zeros is nothing visible.
        visibility=np.where(visible_boxes.any(axis=1), visible_share(boxes, visible_boxes), 0.0),
    )
