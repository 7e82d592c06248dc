"""Chooses a cascade's rejection thresholds from the detections that it gets right."""

from dataclasses import dataclass, fields

import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_iou

from mmxconn.errors import InputError

_MATCH_IOU = 0.5
_MOST_VIEWS = 500
_FP32_STEP_BELOW_ONE = 2**-24


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A config's `model.train_cfg.rcnn.calibration`. docs/cascade.md describes the fields."""

    keep: float = 0.99
    margin: float = 0.5
    min_objects: int = 20
    max_images: int | None = None
    held_out_share: float = 0.05
    dataset: dict | None = None

    def __post_init__(self) -> None:
        counts = min(self.min_objects, self.most_views)
        if (
            not (0 < self.keep <= 1 and 0 < self.held_out_share < 1)
            or self.margin < 0
            or counts < 1
        ):
            raise InputError(
                f"got {self}; expected keep in (0, 1], held_out_share in (0, 1), a margin of at "
                "least 0, and min_objects and max_images of at least 1"
            )

    @property
    def most_views(self) -> int:
        return _MOST_VIEWS if self.max_images is None else self.max_images

    @classmethod
    def from_config(cls, settings: dict) -> "Calibration":
        known = sorted(field.name for field in fields(cls))
        if unknown := sorted(set(settings) - set(known)):
            raise InputError(f"calibration has {unknown}; expected some of {known}")
        return cls(**settings)


def true_detections(found: InstanceData, objects: InstanceData) -> Tensor:
    """For each object, the row of its best-scoring match in `found`, or -1. VOC's rule."""
    if not len(found) or not len(objects):
        return objects.labels.new_full((len(objects),), -1)
    same_class = found.labels[:, None] == objects.labels
    overlap, nearest = (box_iou(found.bboxes, objects.bboxes) * same_class).max(dim=1)
    claims = nearest[:, None] == torch.arange(len(objects), device=nearest.device)
    claims &= overlap[:, None] >= _MATCH_IOU
    best = found.scores[:, None].where(claims, -torch.inf).argmax(dim=0)
    return best.where(claims.any(dim=0), -1)


def choose_thresholds(stage_scores: Tensor, *, keep: float, margin: float) -> Tensor:
    """Thresholds that at least `keep` of the rows exceed at every stage at once.

    Args:
        stage_scores: (true detections, stages) probabilities.
        margin: The thresholds are then lowered by this many standard deviations of each stage's
            log-odds, since unseen objects score below the lowest of a small sample. A margin in
            probability would not do: an early stage's scores may span 0.4 to 0.6, or 0.01 to 1.
    """
    ordered = stage_scores.sort(dim=0).values
    losable = int((1 - keep) * len(ordered) + 1e-9)
    # All stages give up the same number of their lowest scores, which may be the same detections.
    rank = max(
        rank
        for rank in range(losable + 1)
        if (stage_scores < ordered[rank]).any(dim=1).sum() <= losable
    )
    log_odds = ordered.double().logit(eps=_FP32_STEP_BELOW_ONE)
    lowered = (log_odds[rank] - margin * log_odds.std(dim=0, correction=0)).sigmoid().float()
    # A score has to exceed its threshold.
    return torch.minimum(lowered, ordered[rank].nextafter(torch.zeros_like(lowered)))
