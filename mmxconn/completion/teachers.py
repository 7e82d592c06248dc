"""What trained networks add to a frame's labels, where they are confident."""

from collections.abc import Collection, Mapping
from typing import cast

import numpy as np
import torch
from mmdet.evaluation import bbox_overlaps
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from mmxconn.completion.labels import Boxes, MaskValues
from mmxconn.completion.masks_from_boxes import pixel_corners, place_of
from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.datasets.scales import rescaled
from mmxconn.models import MultiTaskDetector
from mmxconn.models.branches.detection import DetectionBranch

_SAME_OBJECT = 0.5  # IoU; also the share of a box that has to lie in a region to be a part of it
_LEAST_SUPPORT = 0.25  # of a box's pixels, that the mask has to allow its class
_ROOMS = (1, 4, 16)  # factors on a detector's limits on proposals and boxes
_CROWD = 20  # from so many objects on, those limits may have cut some off


@torch.no_grad()
def predicted(
    model: MultiTaskDetector, task: str, image: np.ndarray, scale: float
) -> DetDataSample:
    scaled = rescaled(image, scale)
    factors = (scaled.shape[1] / image.shape[1], scaled.shape[0] / image.shape[0])
    meta = dict(img_shape=scaled.shape[:2], ori_shape=image.shape[:2], scale_factor=factors)
    inputs = torch.from_numpy(np.require(scaled, requirements=["C", "W"])).permute(2, 0, 1)
    batch = dict(inputs=[inputs], data_samples=[DetDataSample(metainfo=meta)], tasks=[task])
    return model.test_step(batch)[0].cpu().numpy()


def detected(
    model: MultiTaskDetector, image: np.ndarray, scale: float, least_score: float, *, find_all: bool
) -> InstanceData:
    """The best first. With `find_all`, a crowded image gets more than the model's limit allows."""
    for room in _ROOMS if find_all else _ROOMS[:1]:
        with cast(DetectionBranch, model.branches["det"]).room_for(room):
            found = predicted(model, "det", image, scale).pred_instances
        found = found[found.scores >= least_score]
        if len(found) < _CROWD * room:
            break
    return found[np.argsort(-found.scores, kind="stable")]


def filled_mask(mask: np.ndarray, values: MaskValues, confident: np.ndarray) -> np.ndarray:
    """`mask`, with the teacher's class wherever that is one of those that the label allows.

    `confident` is the teacher's label map, unlabelled where it doubts.
    """
    is_sure = confident != IGNORED
    fits = is_sure & values.allows[mask, confident * is_sure]
    return np.where(fits, confident, mask).astype(np.uint8)


def added_boxes(
    found: Boxes, present: Boxes, *, boxed: Collection[int], from_masks: Collection[int]
) -> Boxes:
    """Those of a teacher's boxes that add to the `present` ones. Doubtful ones are `ignored`.

    The classes `boxed` have true boxes, and take none. Those `from_masks` take only confident
    ones, and only in an ignore region of their class: touching objects that are now told apart.
    """
    kept = []
    is_object = ~present.ignored | np.isin(present.labels, list(boxed))
    objects, classes = present.corners[is_object], present.labels[is_object]
    added = objects[:0]
    for corners, label, is_doubtful in found.rows():
        box = np.array([corners], np.float32)
        if label in boxed or (box[0, 2:] <= box[0, :2]).any():
            continue
        same = classes[bbox_overlaps(box, objects)[0] >= _SAME_OBJECT]
        if label in same or (bbox_overlaps(box, added) >= _SAME_OBJECT).any():
            continue
        is_doubtful |= bool(len(same))  # a wrong class for a labelled object, or a rider's bicycle
        if label in from_masks:
            regions = present.corners[present.ignored & (present.labels == label)]
            if is_doubtful or not (bbox_overlaps(box, regions, "iof") >= _SAME_OBJECT).any():
                continue
        kept.append((corners, label, is_doubtful))
        if not is_doubtful:  # the best come first, and an object has one class
            added = np.vstack([added, box])
    return Boxes.of(kept)


def allowed_by_mask(
    found: Boxes, mask: np.ndarray, values: MaskValues, mask_class_of: Mapping[int, int]
) -> Boxes:
    """Without the boxes that lie where `mask` rules their class out."""
    places = map(place_of, pixel_corners(found.corners, mask.shape))
    return Boxes.of(
        (corners, label, is_doubtful)
        for (corners, label, is_doubtful), place in zip(found.rows(), places, strict=True)
        if label not in mask_class_of
        or values.allows[mask[place], mask_class_of[label]].sum()
        >= _LEAST_SUPPORT * mask[place].size
    )
