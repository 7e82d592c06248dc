"""Score one detector's boxes on the subsets of a protocol."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS, Detections, GroundTruth
from mmxconn.errors import InputError
from mmxconn.evaluation.curves import Curve
from mmxconn.evaluation.matching import Overlaps, find_overlaps, match
from mmxconn.evaluation.protocols import Protocol, Subset

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SubsetResult:
    """Scores are percentages, and means over the classes that have a counted box."""

    protocol: Protocol
    subset: Subset
    source: str
    image_count: int
    box_count: int  # Counted boxes and ignore regions.
    detection_count: int
    curves: dict[str, Curve]  # By class name.

    @property
    def counted_box_count(self) -> int:
        return sum(curve.box_count for curve in self.curves.values())

    @property
    def average_precision(self) -> float:
        return fmean(100 * curve.average_precision() for curve in self.curves.values())

    @property
    def miss_rate(self) -> float:
        return fmean(self.class_miss_rates().values())

    def class_miss_rates(self, draws: np.ndarray | None = None) -> dict[str, float]:
        """`draws` resamples the images; a class that it leaves no counted box is left out."""
        references, floored = self.protocol.references, not self.protocol.official
        rates = {
            name: 100 * curve.log_average_miss_rate(references, floored=floored, draws=draws)
            for name, curve in self.curves.items()
        }
        return {name: rate for name, rate in rates.items() if not math.isnan(rate)}


def choose_subsets(
    ground_truth: GroundTruth, protocol: Protocol, subsets: Sequence[Subset] | None = None
) -> list[Subset]:
    """Check that each subset can be scored. By default take the protocol's, less empty extras."""
    chosen: list[Subset] = []
    people = ~ground_truth.ignored
    lacks_visibility = people.any() and np.isnan(ground_truth.visibility[people]).all()
    for subset in subsets or protocol.subsets:
        if subset.needs_visibility and lacks_visibility:
            raise InputError(
                f"{ground_truth.source}: the subset {subset.name!r} selects by visibility, which "
                "no box has ('vis_ratio' or 'vis_bbox' in JSON); add it, or select by height only"
            )
        if protocol.counts(ground_truth, subset).any():
            chosen.append(subset)
            continue
        message = (
            f"{ground_truth.source}: the subset {subset.name!r} (height {subset.height[0]:g} to "
            f"{subset.height[1]:g}, visibility {subset.visibility[0]:g} to "
            f"{subset.visibility[1]:g}) has no counted box among {len(ground_truth.boxes):,} in "
            f"{len(ground_truth.image_ids):,} images, so it has no miss rate"
        )
        if subsets or not chosen:
            raise InputError(message)
        logger.warning(message)
    return chosen


def score(
    ground_truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    subsets: Sequence[Subset] | None = None,
) -> list[SubsetResult]:
    """Return a result for each subset, in their order."""
    subsets = choose_subsets(ground_truth, protocol, subsets)
    curves: list[dict[str, Curve]] = [{} for _ in subsets]
    for label in np.unique(ground_truth.labels[~ground_truth.ignored]):
        by_subset = class_curves(ground_truth, detections, label, protocol, subsets)
        for by_class, curve in zip(curves, by_subset, strict=True):
            if curve.box_count:
                by_class[ground_truth.class_names[label]] = curve
    return [
        SubsetResult(
            protocol=protocol,
            subset=subset,
            source=ground_truth.source,
            image_count=len(ground_truth.image_ids),
            box_count=len(ground_truth.boxes),
            detection_count=len(detections.scores),
            curves=by_class,
        )
        for subset, by_class in zip(subsets, curves, strict=True)
    ]


def class_truth(ground_truth: GroundTruth, label: int) -> GroundTruth:
    return ground_truth.select_boxes(np.isin(ground_truth.labels, (label, ANY_CLASS)))


def ranked(detections: Detections, label: int, max_per_image: int | None) -> Detections:
    """One class by falling score; as in the official evaluators, ties go by image, then by row."""
    rows = np.flatnonzero(detections.labels == label)
    rows = rows[np.lexsort((detections.images[rows], -detections.scores[rows]))]
    images = detections.images[rows]
    if max_per_image is not None and np.bincount(images, minlength=1).max() > max_per_image:
        by_image = np.argsort(images, kind="stable")
        rank_in_image = np.arange(len(rows)) - np.searchsorted(images[by_image], images[by_image])
        rows = rows[np.sort(by_image[rank_in_image < max_per_image])]
    return detections.select(rows)


def class_overlaps(
    ground_truth: GroundTruth, detections: Detections, protocol: Protocol
) -> Overlaps:
    """Of one class's boxes and its `ranked` detections."""
    try:
        return find_overlaps(
            detections=protocol.standardise(detections.boxes),
            detection_images=detections.images,
            boxes=protocol.standardise(ground_truth.boxes),
            regions=ground_truth.boxes,
            box_images=ground_truth.images,
        )
    except InputError as error:
        raise InputError(f"{ground_truth.source}: {error}") from error


def class_curves(
    ground_truth: GroundTruth,
    detections: Detections,
    label: int,
    protocol: Protocol,
    subsets: Sequence[Subset],
) -> list[Curve]:
    """One for each subset."""
    ground_truth = class_truth(ground_truth, label)
    detections = ranked(detections, label, protocol.max_detections_per_image)
    overlaps = class_overlaps(ground_truth, detections, protocol)
    curves = []
    for subset in subsets:
        counted = protocol.counts(ground_truth, subset)
        hits, false_alarms = match(overlaps, kept=subset.keeps(detections.boxes), counted=counted)
        on_curve = np.flatnonzero(hits | false_alarms)
        curves.append(
            Curve(
                hits=hits[on_curve],
                scores=detections.scores[on_curve],
                images=detections.images[on_curve],
                boxes_per_image=np.bincount(
                    ground_truth.images[counted], minlength=len(ground_truth.image_ids)
                ).astype(np.int32),
            )
        )
    return curves
