"""Counts a job's frames, milliseconds and finds, for its progress bar and its summary."""

import time

import numpy as np

from mmxconn.console.layout import counted, listed
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction

_MOST_LINES = 4
_EVERY = 8  # a share of the pixels needs only some of them


class Tally:
    """Boxes count from their class's threshold, or from `min_score`."""

    def __init__(self, info: ModelInfo, min_score: float | None = None) -> None:
        self._classes, self._least_scores = info.classes, info.least_scores(min_score)
        self._from = "their thresholds" if min_score is None and info.thresholds else None
        self._began, self._frames, self._seconds = time.perf_counter(), 0, 0.0
        self._counts: dict[str, np.ndarray] = {}

    def add(self, found: Prediction, seconds: float) -> None:
        """`seconds` is the model's time for this frame."""
        self._frames += 1
        self._seconds += seconds
        if found.labels is not None:
            self._count("det", found.labels[found.scores >= self._least_scores[found.labels]])
        if found.label_map is not None:
            self._count("seg", found.label_map[::_EVERY, ::_EVERY].ravel())

    def note(self) -> str:
        parts = [f"{self._milliseconds(self._seconds)} a frame"]
        if "det" in self._counts:
            parts.append(counted(self._counts["det"].sum(), "box", "boxes"))
        return "  ".join(parts)

    def summary(self) -> str:
        in_model, in_all = map(
            self._milliseconds, (self._seconds, time.perf_counter() - self._began)
        )
        entries = {"Frames": f"{self._frames:,}"}
        if self._frames:
            entries["Time"] = f"{in_model} a frame in the model, {in_all} with reading and writing"
        if (boxes := self._counts.get("det")) is not None:
            each = ", ".join(f"{name} {count:,}" for name, count in self._most_first("det"))
            above = self._from or f"a score of {self._least_scores[0]:g}"
            entries["Boxes"] = f"{boxes.sum():,} that reach {above}" + (each and f": {each}")
        if (pixels := self._counts.get("seg")) is not None:
            shares = (f"{name} {n / pixels.sum():.1%}" for name, n in self._most_first("seg"))
            entries["Pixels"] = "about " + ", ".join(shares)
        return listed(entries, most_lines=_MOST_LINES)

    def _count(self, task: str, labels: np.ndarray) -> None:
        classes = len(self._classes[task])
        own = np.bincount(labels, minlength=classes)[:classes]
        self._counts[task] = self._counts.get(task, 0) + own

    def _most_first(self, task: str) -> list[tuple[str, int]]:
        pairs = zip(self._classes[task], self._counts[task].tolist(), strict=True)
        return sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])

    def _milliseconds(self, seconds: float) -> str:
        return f"{1000 * seconds / max(self._frames, 1):.1f} ms"
