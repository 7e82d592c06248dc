"""The miss rate rules in plain Python, a box at a time, sharing nothing with the package."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mmxconn.datasets.formats.boxes.box_tables import Detections, GroundTruth

Box = Sequence[float]
Range = tuple[float, float]


class Truth(NamedTuple):
    box: Box
    visibility: float
    ignored: bool


class Found(NamedTuple):
    box: Box
    score: float


Image = tuple[list[Truth], list[Found]]


def to_images(ground_truth: GroundTruth, detections: Detections, label: int) -> list[Image]:
    images: list[Image] = [([], []) for _ in ground_truth.image_ids]
    for row, image in enumerate(ground_truth.images):
        if ground_truth.labels[row] in (label, -1):
            visibility, ignored = ground_truth.visibility[row], ground_truth.ignored[row]
            box = ground_truth.boxes[row].tolist()
            images[image][0].append(Truth(box, float(visibility), bool(ignored)))
    for row, image in enumerate(detections.images):
        if detections.labels[row] == label:
            box = detections.boxes[row].tolist()
            images[image][1].append(Found(box, float(detections.scores[row])))
    return images


def counts(truth: Truth, protocol: str, height: Range, visibility: Range) -> bool:
    x, y, w, h = truth.box
    visible = truth.visibility if protocol == "caltech" else min(truth.visibility, 1)
    if truth.ignored or not visibility[0] <= visible <= visibility[1]:
        return False
    if protocol == "caltech" and (x < 5 or y < 5 or x + w > 635 or y + h > 475):
        return False
    return height[0] <= h <= height[1] if protocol == "citypersons" else height[0] <= h < height[1]


def standardise(box: Box, protocol: str) -> Box:
    if protocol != "caltech":
        return box
    x, y, w, h = box
    growth = 0.41 * h - w
    return x - growth / 2, y, w + growth, h


def overlap(found: Box, truth: Box, *, is_region: bool) -> float:
    width = min(found[0] + found[2], truth[0] + truth[2]) - max(found[0], truth[0])
    if width <= 0:
        return 0.0
    height = min(found[1] + found[3], truth[1] + truth[3]) - max(found[1], truth[1])
    if height <= 0:
        return 0.0
    shared, area = width * height, found[2] * found[3]
    return shared / area if is_region else shared / (area + truth[2] * truth[3] - shared)


def outcomes(
    images: Sequence[Image], protocol: str, height: Range, visibility: Range
) -> tuple[list[bool], int]:
    """Whether each detection on the curve is true, by falling score; and the counted boxes."""
    marks, box_count = [], 0
    for truths, detections in images:
        unmatched, regions = [], []
        for truth in truths:
            if counts(truth, protocol, height, visibility):
                unmatched.append(standardise(truth.box, protocol))
            else:
                regions.append(truth.box)
        box_count += len(unmatched)
        ranked = sorted(detections, key=lambda found: -found.score)
        for found in ranked[:1000] if protocol == "citypersons" else ranked:
            if not height[0] / 1.25 <= found.box[3] < height[1] * 1.25:
                continue
            box = standardise(found.box, protocol)
            best, best_iou = None, 0.5
            for index, other in enumerate(unmatched):
                iou = overlap(box, other, is_region=False)
                if iou >= best_iou:
                    best, best_iou = index, iou
            if best is not None:
                del unmatched[best]
                marks.append((found.score, True))
            elif not any(overlap(box, region, is_region=True) >= 0.5 for region in regions):
                marks.append((found.score, False))
    return [hit for _, hit in sorted(marks, key=lambda mark: -mark[0])], box_count


def miss_rate(images: Sequence[Image], protocol: str, height: Range, visibility: Range) -> float:
    hits, box_count = outcomes(images, protocol, height, visibility)
    rates = []
    for step in range(-8, 1):
        reference = round(10 ** (step / 4), 4 if protocol == "citypersons" else 15)
        true = false = 0
        for hit in hits:
            if not hit and (false + 1) / len(images) > reference:
                break
            true, false = true + hit, false + (not hit)
        rate = 1 - true / box_count
        rates.append(max(rate, 0.5 / box_count) if protocol == "plain" else rate)
    return 100 * math.prod(rates) ** (1 / len(rates))
