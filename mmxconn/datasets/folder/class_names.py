"""From the class names in a user's files to the classes that the model learns."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import ImageColor

from mmxconn.colours import distinct_colours
from mmxconn.datasets.formats.masks import IGNORED, MAX_CLASSES
from mmxconn.errors import InputError


def normalised(name: str) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def _with_merged(names: Sequence[str], merge: Mapping[str, str]) -> list[str]:
    return [*names, *(name for name, target in merge.items() if target in names)]


class ClassNames:
    """`names` in their order, without `ignore` and `background`, and with `merge`'s renamed."""

    def __init__(
        self,
        setting: str,
        names: Sequence[str],
        merge: Mapping[str, str],
        ignore: Sequence[str],
        background: Sequence[str] = (),
    ) -> None:
        if isinstance(names, str) or not names or len(set(names)) < len(names):
            raise InputError(f"{setting} is {names!r}; expected a list of distinct class names")
        self.setting, self.given = setting, list(names)
        background = _with_merged(background, merge)
        self._background = set(map(normalised, background))
        ignore = _with_merged(ignore, merge) + background
        kept = {name: merge.get(name, name) for name in names if name not in ignore}
        self.classes = tuple(dict.fromkeys(kept.values()))
        if not self.classes:
            raise InputError(f"every one of {setting} is ignored")
        self._labels: dict[str, int | None] = dict.fromkeys(map(normalised, ignore))
        # A name may stand in `merge` alone, for a spelling that some of the files use.
        for name, target in {**merge, **kept}.items():
            if target in self.classes and name not in ignore:
                self._labels[normalised(name)] = self.classes.index(target)

    def is_background(self, name: str) -> bool:
        return normalised(name) in self._background

    def label(self, name: str, place: str) -> int | None:
        """The class index, or None for a class that is ignored."""
        if normalised(name) not in self._labels:
            raise InputError(
                f"{place}: unknown class {name!r}. {self.setting} has {self.given}; add it there, "
                "or to `merge` or `ignore`."
            )
        return self._labels[normalised(name)]


class MaskClasses(ClassNames):
    """`spec` is a list of names in the order of their ids, or each name's ids or colours."""

    def __init__(
        self,
        spec: Sequence[str] | Mapping[str, Any],
        merge: Mapping[str, str],
        ignore: Sequence[str],
        background: Sequence[str] = (),
    ) -> None:
        names = spec if isinstance(spec, str) else [*spec]
        super().__init__("mask_classes", names, merge, ignore, background)
        if len(self.classes) > MAX_CLASSES:
            raise InputError(f"mask_classes has {len(self.classes)}; the limit is {MAX_CLASSES}")
        values = _values_of(spec)
        self.labels: dict[Any, int] = {}
        for name, own_values in values.items():
            label = self.label(name, "mask_classes")
            for value in own_values:
                if value in self.labels:
                    raise InputError(f"mask_classes gives {value} to {name} and to another class")
                self.labels[value] = IGNORED if label is None else label
        self.palette = distinct_colours(len(self.classes))
        if len({isinstance(value, tuple) for value in self.labels}) > 1:
            raise InputError("mask_classes mixes ids and colours; expected one of the two")
        if isinstance(next(iter(self.labels)), tuple):
            first_colour = {label: value for value, label in reversed(self.labels.items())}
            self.palette = [first_colour[label] for label in range(len(self.classes))]
        else:
            self.labels.setdefault(IGNORED, IGNORED)


def _values_of(spec: Sequence[str] | Mapping[str, Any]) -> dict[str, list]:
    if not isinstance(spec, Mapping):
        return {name: [index] for index, name in enumerate(spec)}
    # Three numbers are a colour, unless the other classes show that numbers are ids here.
    has_ids = any(isinstance(value, int) for value in spec.values())

    def listed(value: Any) -> list:
        if isinstance(value, str) and value.startswith("#"):
            return [ImageColor.getrgb(value)[:3]]
        if isinstance(value, int) and 0 <= value < 2**16:
            return [value]
        if not isinstance(value, list | tuple | range) or not value:
            raise InputError(f"mask_classes has {value!r}; expected ids, (R, G, B) or '#rrggbb'")
        is_colour = len(value) == 3 and all(each in range(256) for each in value) and not has_ids
        return [tuple(value)] if is_colour else [each for item in value for each in listed(item)]

    return {name: listed(value) for name, value in spec.items()}
