"""Keeps the few worst images of a test, overall and for each class."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

Example = TypeVar("Example")


class Worst(Generic[Example]):
    """A list for each class, and a last one for all classes together.

    Of equally bad images the earlier counts as worse, so any number of processes keep the same.
    """

    def __init__(self, classes: int, *, of_each: int, overall: int) -> None:
        self._room = [of_each] * classes + [overall]
        self._kept: list[list[tuple[float, int, Example]]] = [[] for _ in self._room]
        self._bars = np.zeros(classes + 1)  # the badness that a further image must exceed

    def offer(self, index: int, badness: np.ndarray, example: Callable[[], Example]) -> None:
        """`badness` has a value for each list. `example` is called only if one takes the image."""
        if takers := np.flatnonzero(badness > self._bars).tolist():
            made = example()
            for each in takers:
                self._keep(each, [(float(badness[each]), index, made)])

    def merge(self, other: "Worst[Example]") -> None:
        for each, entries in enumerate(other._kept):
            self._keep(each, entries)

    def of_class(self, label: int) -> list[Example]:
        return [example for *_, example in self._kept[label]]

    @property
    def overall(self) -> list[Example]:
        return self.of_class(-1)

    def _keep(self, each: int, entries: list[tuple[float, int, Example]]) -> None:
        kept = sorted(self._kept[each] + entries, key=lambda entry: (-entry[0], entry[1]))
        self._kept[each] = kept[: self._room[each]]
        if len(kept) >= self._room[each]:
            self._bars[each] = self._kept[each][-1][0]
