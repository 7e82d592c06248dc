"""Reads the `stages` of a config, filling in the paper's values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from mmxconn.errors import InputError

PAPER_STAGES = (
    dict(roi_size=14, context=0.0),
    dict(roi_size=22, context=0.5),
    dict(roi_size=16, context=0.8),
    dict(roi_size=14, context=1.7),
)


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    """One entry of `stages`.

    Args:
        roi_size: Bins a side, or (height, width). None pools nothing: the stage is one more
            classifier on the feature before it.
        context: The RoI is enlarged `1 + context` times about its centre.
        tower: Changes to the head's `tower`; or, with a `type`, another tower.
        classifier: False for a stage that only adds its feature, and so rejects nothing.
        loss_weight: By default 1 for the last of T classifiers, and 0.02 / T for the others.
        leave_at: In training, a RoI leaves when its true class is this probable. By default 0.992
            at the first classifier and 0.99 after it.
    """

    roi_size: int | Sequence[int] | None
    context: float = 0.0
    tower: dict
    classifier: bool = True
    loss_weight: float
    leave_at: float


def read_stages(stages: Sequence[dict], tower: dict) -> list[StageSettings]:
    known = {field.name for field in fields(StageSettings)}
    for index, stage in enumerate(stages):
        if "roi_size" not in stage or not known.issuperset(stage):
            raise InputError(
                f"stages[{index}] has {sorted(stage)}; it needs roi_size, and may have "
                f"{sorted(known)}"
            )
    scoring = [index for index, stage in enumerate(stages) if stage.get("classifier", True)]
    if len(stages) - 1 not in scoring or stages[0]["roi_size"] is None:
        raise InputError(
            f"the first stage needs a roi_size and the last a classifier; got stages={list(stages)}"
        )
    settings = []
    for index, stage in enumerate(stages):
        own_tower = stage.get("tower") or {}
        values = {
            "loss_weight": 1.0 if index == scoring[-1] else 0.02 / len(scoring),
            "leave_at": 0.992 if index == scoring[0] else 0.99,
            **stage,
            "tower": own_tower if "type" in own_tower else {**tower, **own_tower},
        }
        each = StageSettings(**values)
        if each.context <= -1 or each.loss_weight < 0 or not 0 <= each.leave_at <= 1:
            raise InputError(
                f"stages[{index}] is {dict(stage)}; expected context above -1, loss_weight of at "
                "least 0, and leave_at from 0 to 1"
            )
        settings.append(each)
    return settings
