"""From a source's own classes to the model's, and a prediction's back again."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.structures import DetDataSample
from mmengine.structures import PixelData

from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.registry import TRANSFORMS

# By task, for each of a source's labels: the model's classes that it stands for.
Meanings = Mapping[str, Sequence[Sequence[int]]]


@TRANSFORMS.register_module()
class ToModelClasses(BaseTransform):
    """Renumbers a frame's labels, and has it say what it knows.

    `known_classes` tells for each box class whether its absence may be taught. A mask value of
    `len(mask_classes) + k` stands for one of the classes `label_groups[k]`.
    """

    only_labels = True

    def __init__(
        self,
        *,
        meanings: Meanings,
        known_classes: Sequence[bool] = (),
        mask_classes: Sequence[str] = (),
    ) -> None:
        self.known_classes, self.mask_classes = tuple(known_classes), tuple(mask_classes)
        self.masks = [tuple(meant) for meant in meanings.get("seg", ())]
        self.label_groups = tuple(dict.fromkeys(each for each in self.masks if len(each) > 1))
        # The last entry is for an ignore region of no class, whose label is -1.
        self.box_table = np.array([*(label for (label,) in meanings.get("det", ())), ANY_CLASS])
        self.mask_table = np.full(256, IGNORED, np.uint8)
        for label, meant in enumerate(self.masks):
            is_group = len(meant) > 1
            value = len(mask_classes) + self.label_groups.index(meant) if is_group else meant[0]
            self.mask_table[label] = value

    def transform(self, results: dict) -> dict:
        if self.known_classes:
            results["gt_bboxes_labels"] = self.box_table[results["gt_bboxes_labels"]]
            if not all(self.known_classes):
                results["known_classes"] = self.known_classes
        if self.masks:
            results["gt_seg_map"] = cv2.LUT(results["gt_seg_map"], self.mask_table)
            # `RandomPatches` finds its focus by the source's own names.
            results["seg_values"] = self.mask_table[: len(self.masks)].tolist()
            if self.label_groups:
                results["label_groups"] = self.label_groups
        return results


def to_source_classes(sample: DetDataSample, meanings: Meanings) -> None:
    """Renumbers the predictions, so that a source is scored on the classes that it labels.

    Boxes of other classes are dropped. Pixels of other classes count as wrong.
    """
    if "pred_instances" in sample:
        found = sample.pred_instances
        found.labels = _own_labels(found.labels, meanings["det"], other=-1)
        sample.pred_instances = found[found.labels >= 0]
    if "pred_sem_seg" in sample:
        labels = _own_labels(sample.pred_sem_seg.data, meanings["seg"], other=IGNORED)
        sample.pred_sem_seg = PixelData(data=labels)


def _own_labels(
    classes: torch.Tensor, meanings: Sequence[Sequence[int]], *, other: int
) -> torch.Tensor:
    count = max([int(classes.max()) if classes.numel() else 0, *map(max, meanings)]) + 1
    table = [other] * count
    # Where a class has a label of its own and is in a group too, its own wins.
    for label, meant in sorted(enumerate(meanings), key=lambda each: -len(each[1])):
        for index in meant:
            table[index] = label
    return classes if table == list(range(count)) else classes.new_tensor(table)[classes.int()]
