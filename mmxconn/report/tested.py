"""What a test's page is written from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.evaluation.scoring import SubsetResult
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.pixel_tally import PixelTally


@dataclass(frozen=True, kw_only=True)
class TestedModel:
    path: Path
    parameters: int | None
    device: str
    has_thresholds: bool
    history: Mapping[str, Any]  # see training/history.py; empty for a model that has none


@dataclass(kw_only=True)
class TestedSource:
    """`classes` and `examples` are by task."""

    name: str
    classes: dict[str, Sequence[str]]
    palette: Sequence[Sequence[int]]  # of the mask classes
    image: Callable[[int], tuple[str, np.ndarray | None]]  # from an index: its name and BGR pixels
    boxes: BoxTally | None = None
    pixels: PixelTally | None = None
    images: int = 0
    milliseconds: float = 0  # for an image
    scores: dict[str, float] = field(default_factory=dict)
    box_scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by class
    rare_classes: Sequence[str] = ()  # those that share the common threshold
    miss_rates: SubsetResult | None = None
    examples: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # in training
