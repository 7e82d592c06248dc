"""What a trained model says of itself."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace

from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange
from mmxconn.datasets.scales import SourceScale, only_scale, scale_for
from mmxconn.errors import InputError

_MAX_SCALE = 8


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """By task (`det`, `seg`): class names, RGB colours, and the scales that it trained at."""

    classes: dict[str, list[str]]
    palettes: dict[str, list[list[int]]]
    image_scales: dict[str, list[SourceScale]]
    pixel_range: PixelRange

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
        keys = ("classes", "palettes", "scale", "image_scales", "pixel_range")
        stored = {key: json.loads(metadata[key]) for key in keys if key in metadata}
        if "image_scales" not in stored:  # a file of the first release
            stored["image_scales"] = {t: only_scale(stored["scale"]) for t in stored["classes"]}
        return cls(
            classes=stored["classes"],
            palettes=stored["palettes"],
            image_scales=stored["image_scales"],
            pixel_range=tuple(stored.get("pixel_range", FULL_RANGE)),
        )
