"""Starts a `MultiTaskDetector` from networks that were trained on one task each."""

from pathlib import Path

from mmxconn.compat.safe_load import read_checkpoint
from mmxconn.console.log import tell
from mmxconn.models.changed_classes import weights_for_classes
from mmxconn.models.detectors.multi_task import TASK_PARTS, MultiTaskDetector
from mmxconn.models.weights import copy_weights


def load_single_task(model: MultiTaskDetector, task: str, path: str | Path) -> None:
    copy_single_task(model, task, read_checkpoint(path)["state_dict"], path)


def copy_single_task(model: MultiTaskDetector, task: str, weights: dict, path: str | Path) -> None:
    """Fill one task's stream and heads.

    The weights, from `path`, are of a plain `mmdet.RPN`, `mmdet.FasterRCNN` or
    `mmseg.EncoderDecoder`, or of a `MultiTaskDetector`.
    """
    stream = f"backbone.streams.{task}."
    if not any(key.startswith("backbone.streams.") for key in weights):
        # mmdet's RPN, like its other single-stage detectors, calls its head `bbox_head`.
        renamed = {"backbone": stream, "bbox_head": "rpn_head."}
        split = ((*key.partition(".")[::2], value) for key, value in weights.items())
        weights = {renamed.get(part, f"{part}.") + rest: value for part, rest, value in split}
    # The classes are the same, but only one of the two RPNs may have a score for each.
    weights = weights_for_classes(model, weights, model.classes, model.classes)
    parts = list(TASK_PARTS[task])
    has_roi_head = any(key.startswith("roi_head.") for key in weights)
    if task == "det" and (model.roi_head is None or not has_roi_head):
        parts.remove("roi_head")
        if model.roi_head is not None:
            tell(f"{path} has no RoI head, so the model's starts untrained.")
    heads = tuple(f"{part}." for part in parts)
    targets = model.state_dict()
    copy_weights(_under(heads, targets), _under(heads, weights), path)
    # The file's stream may have more blocks than this one, which shares some or ends earlier.
    copy_weights(_under((stream,), targets), weights, path, allow_extra=True)


def _under(prefixes: tuple[str, ...], weights: dict) -> dict:
    return {key: value for key, value in weights.items() if key.startswith(prefixes)}
