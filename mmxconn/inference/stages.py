"""The stages of an exported file, and the names of the tensors between them.

Run whole, the file needs nothing else. Run a stage at a time, it can be given tiles, and images
that OpenCV has resized, as a checkpoint is.

    image -> scaling -> pixels -> network -> maps -> boxes, scores, labels
                                                  -> label_map
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass

from mmxconn.datasets.tiling import Outputs, Tiling

OUTPUTS = {"det": ("boxes", "scores", "labels"), "seg": ("label_map",)}
# What the scaling tells each task's last stage. Sizes are height and width.
GEOMETRY = {"det": ("size", "factors"), "seg": ("size", "padded", "original", "rows")}


@dataclass(frozen=True, kw_only=True)
class Stages:
    passes: list[list[str]]  # the tasks that always have the same scale share one
    maps: dict[str, dict[str, list[list[str]]]]  # for each task, names in the form of `Outputs`
    size_divisor: int
    tiling: Tiling

    def name(self, task: str, tensor: str) -> str:
        """Of `pixels`, or of one in GEOMETRY."""
        (own,) = (tasks for tasks in self.passes if task in tasks)
        return f"{'_'.join(own)}/{tensor}"

    def map_names(self, tasks: Collection[str]) -> list[str]:
        return [name for task in tasks for name in flattened(self.maps[task])]

    def last_inputs(self, task: str) -> list[str]:
        return [*(self.name(task, each) for each in GEOMETRY[task]), *self.map_names([task])]

    def as_outputs(self, tasks: Collection[str], values: Sequence) -> Outputs:
        """From maps in the order of `map_names`."""
        rest = iter(values)
        return {
            kind: [[next(rest) for _ in group] for group in groups]
            for task in tasks
            for kind, groups in self.maps[task].items()
        }

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Stages":
        fields = json.loads(text)
        return cls(**{**fields, "tiling": Tiling(**fields["tiling"])})


def flattened(outputs: Mapping[str, Sequence[Sequence]]) -> list:
    return [level for groups in outputs.values() for group in groups for level in group]
