"""A folder of labels that were made for one source: COCO JSON for boxes, and a PNG for each mask.

Boxes come on top of a frame's true ones. A mask takes the true one's place, and agrees with it.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mmxconn.atomic import atomic_write
from mmxconn.datasets.formats.masks import read_mask_values
from mmxconn.errors import InputError

INDEX = "labels.json"  # written last, so a folder that has it is whole
DESCRIPTION = "Model-labelled: made by mmxconn from other labels and by networks. Not ground truth."

BoxRow = tuple[Sequence[float], int, bool]  # corners, class, whether it is an ignore region


def write_index(
    folder: Path,
    images: Iterable[tuple[dict, Sequence[BoxRow]]],
    *,
    box_classes: Sequence[str],
    known_classes: Sequence[bool],
    mask_classes: Sequence[str],
    label_groups: Sequence[Sequence[int]],
) -> None:
    """`images` has each frame's COCO entry with its boxes. The category 0 is no class at all."""
    entries = []
    annotations: list[dict] = []
    for number, (entry, boxes) in enumerate(images, 1):
        entries.append(dict(id=number, **entry))
        for (left, top, right, bottom), label, is_ignored in boxes:
            width, height = right - left, bottom - top
            box = dict(
                bbox=[left, top, width, height], area=width * height, iscrowd=int(is_ignored)
            )
            annotations.append(
                dict(id=len(annotations) + 1, image_id=number, category_id=label + 1, **box)
            )
    categories = [dict(id=n, name=name) for n, name in enumerate(["unlabelled", *box_classes])]
    info = dict(description=DESCRIPTION, known_classes=known_classes)
    info.update(mask_classes=mask_classes, label_groups=label_groups)
    content = dict(info=info, categories=categories, images=entries, annotations=annotations)
    with atomic_write(folder / INDEX) as file:
        file.write(json.dumps(content).encode())


class MadeLabels:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        try:
            content = json.loads((self.folder / INDEX).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.folder / INDEX}: cannot be read ({error}). Delete it to have it made again."
            ) from error
        self.known_classes = tuple(content["info"]["known_classes"])
        self.label_groups = tuple(map(tuple, content["info"]["label_groups"]))
        images, boxes = content["images"], content["annotations"]
        self.digests = {image["name"]: image["digest"] for image in images}
        self._rows = {image["name"]: row for row, image in enumerate(images)}
        self._masks = [image.get("mask") for image in images]
        self._starts = np.searchsorted(
            [box["image_id"] for box in boxes], range(1, len(images) + 2)
        )
        self.corners = np.array([box["bbox"] for box in boxes], np.float64).reshape(-1, 4)
        self.corners[:, 2:] += self.corners[:, :2]
        self.labels = np.array([box["category_id"] - 1 for box in boxes], np.int64)
        self.ignored = np.array([box["iscrowd"] for box in boxes], bool)

    def boxes(self, name: str) -> dict[str, np.ndarray]:
        """Under the keys that mmdet's transforms use."""
        own = slice(*self._starts[self._rows[name] :][:2])
        return dict(
            gt_bboxes=self.corners[own].astype(np.float32),
            gt_bboxes_labels=self.labels[own],
            gt_ignore_flags=self.ignored[own],
        )

    def mask(self, name: str) -> np.ndarray:
        return np.array(read_mask_values(self.folder / self._masks[self._rows[name]]))
