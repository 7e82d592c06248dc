"""The rules in which the Caltech, CityPersons and plain evaluations differ."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import GroundTruth
from mmxconn.errors import InputError
from mmxconn.evaluation.curves import reference_points

INF = math.inf
# Detections a little outside the height range are kept, as they may match a box just inside it.
HEIGHT_MARGIN = 1.25

Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Subset:
    name: str
    height: Range = (0, INF)
    visibility: Range = (0, INF)

    @property
    def needs_visibility(self) -> bool:
        return self.visibility[0] > 0 or self.visibility[1] < INF

    def keeps(self, detections: np.ndarray) -> np.ndarray:
        low, high = self.height
        heights = detections[:, 3]
        return (heights >= low / HEIGHT_MARGIN) & (heights < high * HEIGHT_MARGIN)


SubsetSpec = str | Mapping[str, Any] | Subset


@dataclass(frozen=True, kw_only=True)
class Protocol:
    name: str
    subsets: tuple[Subset, ...]
    references: tuple[float, ...] = reference_points(0.01, 1)
    # An official protocol scores pedestrians only, and doesn't floor the miss rate.
    official: bool = False
    includes_top_height: bool = False
    max_visibility: float = 1.0  # What an unoccluded box counts as.
    border: tuple[float, float, float, float] | None = None
    aspect_ratio: float | None = None
    max_detections_per_image: int | None = None

    def counts(self, ground_truth: GroundTruth, subset: Subset) -> np.ndarray:
        """Mask the boxes that a detector must find. All others are ignore regions."""
        x, y, width, height = ground_truth.boxes.T
        below_top = np.less_equal if self.includes_top_height else np.less
        # fmin, because a box whose visibility isn't given (NaN) is unoccluded.
        visibility = np.fmin(ground_truth.visibility, self.max_visibility)
        counted = (
            ~ground_truth.ignored
            & (height >= subset.height[0])
            & below_top(height, subset.height[1])
            & (visibility >= subset.visibility[0])
            & (visibility <= subset.visibility[1])
        )
        if self.border is not None:
            left, top, right, bottom = self.border
            counted &= (x >= left) & (x + width <= right) & (y >= top) & (y + height <= bottom)
        return counted

    def standardise(self, boxes: np.ndarray) -> np.ndarray:
        """Give boxes the protocol's aspect ratio about their centres, if it has one."""
        if self.aspect_ratio is None:
            return boxes
        x, y, width, height = boxes.T
        growth = height * self.aspect_ratio - width
        return np.column_stack([x - growth / 2, y, width + growth, height])

    def resolve_subsets(self, specs: SubsetSpec | Sequence[SubsetSpec]) -> list[Subset]:
        """Take names of this protocol's subsets, and dicts of `name`, `height` and `visibility`."""
        if isinstance(specs, str | Mapping | Subset):
            specs = [specs]
        subsets = [self._resolve_subset(spec) for spec in specs]
        names = [subset.name for subset in subsets]
        if not names or len(set(names)) < len(names):
            raise InputError(f"expected one or more subsets with different names, got {names}")
        return subsets

    def _resolve_subset(self, spec: SubsetSpec) -> Subset:
        if isinstance(spec, Subset):
            return spec
        if isinstance(spec, Mapping):
            return _custom_subset(spec)
        for subset in self.subsets:
            if _bare_name(subset.name) == _bare_name(spec):
                # Results keep the caller's spelling, so that scripts find what they asked for.
                return replace(subset, name=spec)
        known = ", ".join(repr(subset.name) for subset in self.subsets)
        raise InputError(f"the {self.name} protocol has no subset {spec!r}; it has {known}")


CALTECH = Protocol(
    name="caltech",
    subsets=(
        Subset(name="Reasonable", height=(50, INF), visibility=(0.65, INF)),
        Subset(name="All", height=(20, INF), visibility=(0.2, INF)),
        Subset(name="Scale large", height=(100, INF), visibility=(INF, INF)),
        Subset(name="Scale near", height=(80, INF), visibility=(INF, INF)),
        Subset(name="Scale medium", height=(30, 80), visibility=(INF, INF)),
        Subset(name="Scale far", height=(20, 30), visibility=(INF, INF)),
        Subset(name="Occlusion none", height=(50, INF), visibility=(INF, INF)),
        Subset(name="Occlusion partial", height=(50, INF), visibility=(0.65, 1)),
        Subset(name="Occlusion heavy", height=(50, INF), visibility=(0.2, 0.65)),
    ),
    official=True,
    max_visibility=INF,
    border=(5, 5, 635, 475),
    aspect_ratio=0.41,
)
CITYPERSONS = Protocol(
    name="citypersons",
    subsets=(
        Subset(name="Reasonable", height=(50, INF), visibility=(0.65, INF)),
        Subset(name="small", height=(50, 75), visibility=(0.65, INF)),
        Subset(name="heavy", height=(50, INF), visibility=(0.2, 0.65)),
        Subset(name="All", height=(20, INF), visibility=(0.2, INF)),
    ),
    # The official script spells its reference points out to four decimals.
    references=tuple(round(point, 4) for point in reference_points(0.01, 1)),
    official=True,
    includes_top_height=True,
    max_detections_per_image=1000,
)
PLAIN = Protocol(name="plain", subsets=(Subset(name="All"),))
PROTOCOLS = {protocol.name: protocol for protocol in (PLAIN, CALTECH, CITYPERSONS)}


def get_protocol(name: str, fppi_range: Sequence[float] | None = None) -> Protocol:
    if name not in PROTOCOLS:
        raise InputError(f"unknown protocol {name!r}; expected one of {', '.join(PROTOCOLS)}")
    protocol = PROTOCOLS[name]
    if fppi_range is None:
        return protocol
    references = reference_points(*_to_range("the FPPI range", fppi_range))
    return protocol if references == PLAIN.references else replace(protocol, references=references)


def _bare_name(name: str) -> str:
    """Reduce 'Occlusion heavy', 'Occ=heavy' and 'Reasonable_occ=heavy' to 'heavy'."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return re.sub(r"^(reasonable)?(scale|occlusion|occ)?", "", letters) or letters


def _custom_subset(spec: Mapping[str, Any]) -> Subset:
    unknown = spec.keys() - {"name", "height", "visibility"}
    if unknown:
        raise InputError(f"a subset has a name, height and visibility, got {sorted(unknown)}")
    ranges = {key: _to_range(f"the {key} range", spec[key]) for key in spec if key != "name"}
    return Subset(name=str(spec.get("name", "custom")), **ranges)


def _to_range(what: str, bounds: Any) -> Range:
    """None is an open top, since mmengine can't read back a config that it saved with inf."""
    try:
        low, high = (INF if bound is None else float(bound) for bound in bounds)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be two numbers, got {bounds!r}") from error
    if not 0 <= low <= high:
        raise InputError(f"{what} must have 0 <= low <= high, got {low:g} to {high:g}")
    return low, high
