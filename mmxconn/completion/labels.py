"""One image's labels while they are being completed, in the model's class indices."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.errors import InputError


@dataclass(frozen=True)
class Boxes:
    corners: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    ignored: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    @classmethod
    def of(cls, rows: Iterable[tuple[Sequence[float], int, bool]]) -> "Boxes":
        """From (corners, label, is an ignore region) rows."""
        corners, labels, ignored = list(zip(*rows, strict=True)) or ((), (), ())
        return cls(
            np.array(corners, np.float32).reshape(-1, 4),
            np.array(labels, np.int64),
            np.array(ignored, bool),
        )

    @classmethod
    def in_frame(cls, frame: dict) -> "Boxes":
        keys = ("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags")
        return cls(*(frame[key] for key in keys)) if keys[0] in frame else cls()

    def rows(self) -> list[tuple[list[float], int, bool]]:
        columns = (self.corners.tolist(), self.labels.tolist(), self.ignored.tolist())
        return list(zip(*columns, strict=True))

    def __add__(self, other: "Boxes") -> "Boxes":
        return Boxes.of(self.rows() + other.rows())


@dataclass(frozen=True)
class MaskValues:
    """What a mask's values mean. Below `class_count` a value is that class, `class_count + k` is
    one of the classes `groups[k]`, and 255 is unlabelled."""

    class_count: int
    groups: tuple[tuple[int, ...], ...] = ()

    @cached_property
    def allows(self) -> np.ndarray:
        """For each value and class: whether a pixel of that value may be of that class."""
        table = np.zeros((256, self.class_count), bool)
        table[: self.class_count] = np.eye(self.class_count, dtype=bool)
        for value, group in enumerate(self.groups, self.class_count):
            table[value, list(group)] = True
        table[IGNORED] = True
        return table

    def without(self, classes: Collection[int]) -> tuple["MaskValues", np.ndarray]:
        """These values with more groups, and what each value becomes where `classes` are absent.

        A value that allows only those classes is a true label, and stays.
        """
        groups, table = list(self.groups), np.arange(256, dtype=np.uint8)
        for value in [*range(self.class_count, self.class_count + len(groups)), IGNORED]:
            allowed = np.flatnonzero(self.allows[value]).tolist()
            left = tuple(each for each in allowed if each not in classes)
            if len(left) == 1:
                table[value] = left[0]
            elif 0 < len(left) < len(allowed):
                groups += [left] * (left not in groups)
                if self.class_count + len(groups) > IGNORED:
                    raise InputError("the masks have too many classes and groups to complete them")
                table[value] = self.class_count + groups.index(left)
        return replace(self, groups=tuple(groups)), table
