"""pycocotools on a whole set at once, as its users run it."""

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

KEYS = ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l")


def evaluate(image_count, class_count, boxes, detections):
    """`boxes` are (image, label, xywh, is_ignored), `detections` (image, label, xywh, score).

    Returns the means and each label's scores. Label -1 is an ignore region for every class.
    """
    annotations = [
        dict(image_id=image, category_id=each, bbox=box, area=box[2] * box[3], iscrowd=int(crowd))
        for image, label, box, crowd in boxes
        for each in (range(class_count) if label < 0 else [label])
    ]
    truth = COCO()
    truth.dataset = dict(
        info={},
        images=[dict(id=image) for image in range(image_count)],
        categories=[dict(id=label) for label in range(class_count)],
        annotations=[dict(each, id=n) for n, each in enumerate(annotations, start=1)],
    )
    truth.createIndex()
    fields = ("image_id", "category_id", "bbox", "score")
    results = truth.loadRes([dict(zip(fields, each, strict=True)) for each in detections])
    evaluation = COCOeval(truth, results, "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    by_label = []
    for own in np.moveaxis(evaluation.eval["precision"][..., -1], 2, 0):
        parts = [own[..., 0], own[0, :, 0], own[5, :, 0], own[..., 1], own[..., 2], own[..., 3]]
        by_label.append(_defined([part.mean() for part in parts]))
    return _defined(evaluation.stats[:6]), by_label


def _defined(values):
    return {key: 100 * value for key, value in zip(KEYS, values, strict=True) if value >= 0}
