"""Lists of JSON objects, with errors that name the entry."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import ImageId
from mmxconn.errors import InputError


class Entries:
    """A JSON list of objects, read a field at a time, with errors that name the entry."""

    def __init__(self, entries: Any, place: str) -> None:
        if not isinstance(entries, list):
            raise InputError(f"{place}: expected a list, got {str(entries)[:60]}")
        self.entries = entries
        self.place = place
        self._require(entries, lambda entry: isinstance(entry, dict), "expected an object")

    def locate(self, row: int) -> str:
        return f"{self.place}[{row}]"

    def values(self, field: str, default: Any = None) -> list[Any]:
        values = [default if (value := e.get(field)) is None else value for e in self.entries]
        if None in values:
            raise InputError(f"{self.locate(values.index(None))}: '{field}' is missing or null")
        return values

    def numbers(self, field: str, *, width: int | None = None, default: Any = None) -> np.ndarray:
        values = self.values(field, default)
        shape = () if width is None else (width,)
        table = to_floats(values, (len(values), *shape)) if values else np.zeros((0, *shape))
        if table is None:
            expected = "a number" if width is None else f"a list of {width} numbers"
            row = next(row for row, value in enumerate(values) if to_floats(value, shape) is None)
            raise self._error(row, f"'{field}' must be {expected}", values[row])
        return table

    def ids(self, field: str) -> list[ImageId]:
        values = self.values(field)
        self._require(
            values,
            lambda value: isinstance(value, int | float | str),
            f"'{field}' must be a number or a string",
        )
        return values

    def unique_ids(self) -> list[ImageId]:
        ids = self.ids("id")
        counts = Counter(ids)
        self._require(ids, lambda value: counts[value] == 1, "each 'id' must be used once")
        return ids

    def indices(self, field: str, known: Sequence[ImageId], where: str) -> np.ndarray:
        """Find each entry's id among the known ones."""
        by_text = {str(value): index for index, value in enumerate(known)}
        exact = {value: index for index, value in enumerate(known)}
        ids = self.ids(field)
        # Some exporters quote every value, so "7" may stand for 7.
        found = [exact[value] if value in exact else by_text.get(str(value), -1) for value in ids]
        indices = np.array(found, dtype=np.int64)
        if (indices < 0).any():
            row = int(indices.argmin())
            raise InputError(
                f"{self.locate(row)}: {field} {ids[row]!r} is not in {where} (ids {some_of(known)})"
            )
        return indices

    def _require(self, values: list[Any], is_valid: Callable[[Any], bool], rule: str) -> None:
        for row, value in enumerate(values):
            if not is_valid(value):
                raise self._error(row, rule, value)

    def _error(self, row: int, rule: str, value: Any) -> InputError:
        return InputError(f"{self.locate(row)}: {rule}, got {repr(value)[:60]}")


def to_floats(values: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    try:
        table = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return table if table.shape == shape else None


def some_of(values: Sequence[Any]) -> str:
    shown = values if len(values) <= 5 else [*values[:3], ..., values[-1]]
    return ", ".join("..." if value is ... else repr(value) for value in shown)
