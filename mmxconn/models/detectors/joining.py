"""Starts a `MultiTaskDetector` from networks that were trained on one task each."""

from pathlib import Path

from mmengine.logging import print_log

from mmxconn.compat.safe_load import read_checkpoint
from mmxconn.models.detectors.multi_task import TASK_PARTS, MultiTaskDetector
from mmxconn.models.weights import copy_weights


def load_single_task(model: MultiTaskDetector, task: str, path: str | Path) -> None:
    """Fill one task's stream and heads.

    The file is a checkpoint of a plain `mmdet.RPN`, `mmdet.FasterRCNN` or `mmseg.EncoderDecoder`,
    or of a `MultiTaskDetector`.
    """
    stream = f"backbone.streams.{task}."
    weights = read_checkpoint(path)["state_dict"]
    if not any(key.startswith("backbone.streams.") for key in weights):
        weights = {
            stream + key.removeprefix("backbone.") if key.startswith("backbone.") else key: value
            for key, value in weights.items()
        }
    prefixes = {stream, *(f"{part}." for part in TASK_PARTS[task])}
    has_roi_head = any(key.startswith("roi_head.") for key in weights)
    if task == "det" and model.roi_head is not None and not has_roi_head:
        print_log(f"{path} has no RoI head, so the model's starts untrained.", "current")
        prefixes.remove("roi_head.")
    targets = {k: v for k, v in model.state_dict().items() if k.startswith(tuple(prefixes))}
    # The extras are layers that this model does without: shared blocks, an auxiliary head.
    copy_weights(targets, weights, path, allow_extra=True)
