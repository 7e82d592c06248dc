"""Gives a frame the labels that completion made for it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from mmcv.transforms import BaseTransform

from mmxconn.datasets.made_labels import MadeLabels
from mmxconn.registry import TRANSFORMS


@TRANSFORMS.register_module()
class AddMadeLabels(BaseTransform):
    """Follows `ToModelClasses`, since the labels in `folder` have the model's classes."""

    only_labels = True

    def __init__(self, *, folder: str, tasks: Sequence[str]) -> None:
        self.made, self.tasks = MadeLabels(folder), tasks

    def transform(self, results: dict) -> dict:
        name, large = str(results["img_id"]), results.get("large")
        if "det" in self.tasks:
            results["has_only_made_boxes"] = "gt_bboxes" not in results
            boxes = self.made.boxes(name)
            if large:
                boxes["gt_bboxes"] = large.reduction.boxes(boxes["gt_bboxes"])
            for key, made in boxes.items():
                results[key] = np.concatenate([results.get(key, made[:0]), made])
            results.pop("known_classes", None)
            if not all(self.made.known_classes):
                results["known_classes"] = self.made.known_classes
        if "seg" in self.tasks:
            decode = partial(self.made.mask, name)
            mask = large.mask("made", decode) if large else decode()
            results.update(gt_seg_map=mask, label_groups=self.made.label_groups)
        return results
