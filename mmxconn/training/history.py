"""What a checkpoint records of its training, for the report of a test that has no training data.

Its `history` is plain data:
    examples: By task and class: the number of boxes, or the share of the pixels.
    held_out: By source, if these very weights were validated: the main scores, and a digest of the
        `images` that they are from.
    single_task: By task, the `held_out` of the network that the task's part started from.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from mmengine.hooks import Hook

from mmxconn.config.plan import Network
from mmxconn.datasets.base import FrameDataset
from mmxconn.engine.checkpoints import read_meta
from mmxconn.report.scores_page import main_scores

_COMPARED = ("mAP", "mAP_50", "miss_rate", "mIoU")


class HistoryHook(Hook):
    def __init__(
        self, network: Network, single_task: Mapping[str, Path], resumed: Path | None
    ) -> None:
        self._history = _history_of(resumed) if resumed else {}
        self._history["examples"] = _examples(network)
        if single_task:
            self._history["single_task"] = {
                task: _history_of(path).get("held_out", {}) for task, path in single_task.items()
            }

    def before_train_iter(self, runner: Any, **unused: Any) -> None:
        self._history.pop("held_out", None)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        held_out = self._history["held_out"] = {}
        for source, loader in runner.val_loop.dataloader.items():
            own = main_scores({k.removeprefix(f"{source}/"): v for k, v in metrics.items()})
            held_out[source] = {key: own[key] for key in _COMPARED if key in own}
            digests = loader.dataset.dataset.image_digests()
            held_out[source]["images"] = xxhash.xxh64_hexdigest(np.sort(digests).tobytes())

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint["meta"]["history"] = self._history


def _history_of(checkpoint: Path) -> dict[str, Any]:
    return read_meta(checkpoint).get("history", {})


def _examples(network: Network) -> dict[str, dict[str, float]]:
    totals = {task: np.zeros(len(names)) for task, names in network.classes.items()}
    in_groups: set[int] = set()  # mask classes that a label shares with others
    for source in network.tuned_sources:
        frames = network.training_frames(source)
        for task, meanings in network.meanings(source).items():
            for meant, count in zip(meanings, _counts(frames, task), strict=False):
                if len(meant) == 1:
                    totals[task][meant] += count
                else:
                    in_groups.update(meant)
    examples: dict[str, dict[str, float]] = {}
    for task, counts in totals.items():
        if counts.any():
            values = (counts / counts.sum() if task == "seg" else counts.astype(int)).tolist()
            examples[task] = {
                name: value
                for label, (name, value) in enumerate(
                    zip(network.classes[task], values, strict=True)
                )
                if value or task == "det" or label not in in_groups
            }
    return examples


def _counts(frames: FrameDataset, task: str) -> np.ndarray:
    if task == "det":
        return np.bincount(frames.counted_boxes()[2])
    masks, counts = frames.sampled_pixel_counts()
    return counts * len(frames) / max(masks, 1)
