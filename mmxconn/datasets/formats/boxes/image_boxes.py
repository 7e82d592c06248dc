"""One image's boxes as a labelling tool saved them: what every training format is read into."""

import math
from dataclasses import dataclass, field

from mmxconn.errors import InputError

Size = tuple[int, int]  # width, height


@dataclass(frozen=True)
class LabelledBox:
    corners: tuple[float, ...]  # x1, y1, x2, y2 on pixel edges, or as shares of the image's size
    class_name: str | None  # None is an ignore region for every class
    ignored: bool
    place: str  # the file and line, for error messages
    outline: bytes = b""  # see shapes/outlines.py

    def __post_init__(self) -> None:
        x1, y1, x2, y2 = self.corners
        if not all(map(math.isfinite, self.corners)):
            raise InputError(f"{self.place}: the box {list(self.corners)} is not finite")
        if x2 < x1 or y2 < y1:
            raise InputError(f"{self.place}: the box has a negative width or height")


@dataclass(frozen=True)
class ImageBoxes:
    image_name: str
    place: str
    boxes: list[LabelledBox] = field(default_factory=list)
    stated_size: Size | None = None
    normalised: bool = False
    is_layered: bool = False  # whether later outlines lie on earlier ones
    skipped: list[str] = field(default_factory=list)  # shapes without area, such as points
