"""What a trained model says of itself."""

import base64
import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np

from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange
from mmxconn.datasets.scales import SourceScale, only_scale, scale_for
from mmxconn.errors import InputError
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD

_MAX_SCALE = 8


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """By task (`det`, `seg`): class names, RGB colours, and the scales that it trained at."""

    classes: dict[str, list[str]]
    palettes: dict[str, list[list[int]]]
    image_scales: dict[str, list[SourceScale]]
    pixel_range: PixelRange
    thresholds: dict[str, float] = field(default_factory=dict)  # by box class, if training chose
    rare_classes: list[str] = field(default_factory=list)  # those that share the common threshold
    # What lets a test leave out the images that it trained on: their digests, packed as text, and
    # the sources for which a format 1 checkpoint kept none.
    trained_on: str | None = field(default=None, repr=False)
    unrecorded: list[str] = field(default_factory=list, repr=False)
    # For a test's report. An exported file can't be counted, as it holds more than the weights.
    history: dict[str, Any] = field(default_factory=dict, repr=False)
    parameters: int | None = None

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any], tasks: Collection[str]) -> "ModelInfo":
        """`meta` is a checkpoint's."""
        digests = np.asarray(meta.get("trained_on", ()), "<i8").tobytes()
        return cls(
            classes={task: list(meta["classes"][task]) for task in tasks},
            palettes={task: list(map(list, meta["palettes"][task])) for task in tasks},
            image_scales={task: list(meta["image_scales"][task]) for task in tasks},
            pixel_range=tuple(meta["pixel_range"]),
            thresholds=meta.get("thresholds", {}),
            rare_classes=meta.get("rare_classes", []),
            trained_on=base64.b64encode(digests).decode() if "trained_on" in meta else None,
            unrecorded=meta.get("unrecorded", []),
            history=meta.get("history", {}),
        )

    def to_meta(self) -> dict[str, Any]:
        """As much of a checkpoint's `meta` as this knows."""
        meta = asdict(self)
        if (packed := meta.pop("trained_on")) is not None:
            meta["trained_on"] = np.frombuffer(base64.b64decode(packed), "<i8")
        return meta

    def least_scores(self, min_score: float | None = None) -> np.ndarray:
        """By label, the score from which a box counts: its class's threshold, or `min_score`."""
        own = [self.thresholds.get(name, DEFAULT_THRESHOLD) for name in self.classes.get("det", ())]
        return np.array(own if min_score is None else [min_score] * len(own), float)

    @property
    def scale(self) -> float | dict[str, list[float]]:
        """The one scale of all tasks and images, or else each task's."""
        by_task = {task: self.scales([task]) for task in self.classes}
        return by_task if len(scales := self.scales(self.classes)) > 1 else scales[0]

    def scales(self, tasks: Collection[str]) -> list[float]:
        return sorted({choice["scale"] for task in tasks for choice in self.image_scales[task]})

    def passes(self, tasks: Collection[str], shape: tuple[int, ...]) -> dict[float, list[str]]:
        """The tasks that run at each scale, for an image of this height and width."""
        passes: dict[float, list[str]] = {}
        for task in tasks:
            scale = scale_for(self.image_scales[task], shape[1], shape[0])
            passes.setdefault(scale, []).append(task)
        return passes

    def at_scale(self, scale: float | None) -> "ModelInfo":
        """With `scale` for every task and image, if it is given."""
        if scale is None:
            return self
        if not 0 < scale <= _MAX_SCALE:
            raise InputError(f"scale is {scale}; expected more than 0 and at most {_MAX_SCALE}")
        return replace(self, image_scales={task: only_scale(scale) for task in self.classes})

    def to_metadata(self) -> dict[str, str]:
        entries = {**asdict(self), "scale": self.scale}
        return {key: json.dumps(value) for key, value in entries.items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "ModelInfo":
        stored = {f.name: json.loads(metadata[f.name]) for f in fields(cls) if f.name in metadata}
        if "image_scales" not in stored:  # a file of the first release
            scale = json.loads(metadata["scale"])
            stored["image_scales"] = {task: only_scale(scale) for task in stored["classes"]}
        stored["pixel_range"] = tuple(stored.get("pixel_range", FULL_RANGE))
        return cls(**stored)
