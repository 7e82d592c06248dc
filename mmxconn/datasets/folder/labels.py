"""What a dataset's labels mean: the config's settings, completed by what the files state."""

import difflib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.cache import cached
from mmxconn.datasets.contents import version_of
from mmxconn.datasets.folder.class_names import ClassNames, MaskClasses, normalised
from mmxconn.datasets.folder.locations import Layout
from mmxconn.datasets.folder.mask_files import find_mask_files
from mmxconn.datasets.formats.boxes.box_files import BoxFiles
from mmxconn.datasets.formats.masks import read_classes_near
from mmxconn.errors import InputError

BACKGROUND = "background"  # the pixels outside all outlines
_LABELME_BACKGROUND = "_background_"
_ALWAYS_IGNORED = ("DontCare", "__ignore__")


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    box_classes: Sequence[str]
    mask_classes: Sequence[str] | Mapping[str, Any]
    merge: Mapping[str, str]
    ignore: Sequence[str]
    background: Sequence[str]
    box_format: str | None
    crowds: str | None


class Labels:
    """`boxes` and `masks` are the classes of each kind of label that the dataset has."""

    def __init__(self, layout: Layout, settings: LabelSettings) -> None:
        self.layout, self.settings = layout, settings
        first = layout.parts[0]
        if settings.crowds not in (None, "ignore", "objects"):
            raise InputError(f"crowds is {settings.crowds!r}; expected 'ignore' or 'objects'")
        if settings.background and not first.boxes:
            raise InputError(f"the dataset of {first.images} has `background`, which is for boxes")
        if not first.boxes and not first.masks and (settings.box_classes or settings.mask_classes):
            raise InputError(f"the dataset of {first.images} needs `boxes`, `masks` or both")
        box_names, mask_spec, has_outlines = settings.box_classes, settings.mask_classes, False
        if first.masks or (first.boxes and not box_names):
            stated = self._cached_survey()
            box_names, mask_spec = box_names or stated["boxes"], mask_spec or stated["masks"]
            has_outlines = stated["has_outlines"]
        merge, not_boxes, not_masks = dict(settings.merge), [*settings.background], []
        if _LABELME_BACKGROUND not in settings.box_classes:
            not_boxes.append(_LABELME_BACKGROUND)
        if has_outlines:
            merge.setdefault(_LABELME_BACKGROUND, merge.get(BACKGROUND, BACKGROUND))
            if isinstance(mask_spec, list | tuple):
                mask_spec = [name for name in mask_spec if name != _LABELME_BACKGROUND]
                mask_spec = [BACKGROUND] * (BACKGROUND not in mask_spec) + mask_spec
        if has_outlines and first.boxes == first.masks:  # each task may take some of the classes
            not_boxes += _only_in(mask_spec, box_names, merge, settings.ignore)
            not_masks = _only_in([*box_names, *not_boxes], mask_spec, merge, settings.ignore)
        self.boxes = self.masks = None
        if first.boxes:
            self.boxes = ClassNames("box_classes", box_names, merge, settings.ignore, not_boxes)
        if first.masks:
            self.masks = MaskClasses(mask_spec, merge, settings.ignore, not_masks)
        # Beside a list in the config, a name may be one that only the label files hold.
        if not (settings.box_classes or (has_outlines and settings.mask_classes)):
            self._check_names([*box_names, *mask_spec])
        elif settings.box_classes and (suspects := self._near_misses()):
            held = {*self._cached_survey()["boxes"], *mask_spec}
            for name in [name for name in suspects if name not in held]:
                raise InputError(
                    f"`merge`, `ignore` or `background` has {name!r}, which {first.boxes} doesn't. "
                    f"Is it one of {list(settings.box_classes)}?"
                )

    def _near_misses(self) -> list[str]:
        """Names to merge or drop that look like one of `box_classes`, and are none of them."""
        settings = self.settings
        listed = [name.lower() for name in settings.box_classes]
        return [
            name
            for name in [*settings.ignore, *settings.background, *settings.merge]
            if name not in settings.box_classes
            and settings.merge.get(name) not in settings.box_classes  # another spelling of it
            and difflib.get_close_matches(name.lower(), listed, cutoff=0.65)
        ]

    def _check_names(self, known: list[str]) -> None:
        settings = self.settings
        for name in [*settings.merge, *settings.ignore, *settings.background]:
            if name not in (*known, *settings.merge.values(), *_ALWAYS_IGNORED):
                where = "mask_classes doesn't" if settings.mask_classes else "the labels don't"
                raise InputError(
                    f"`merge`, `ignore` or `background` has {name!r}, but {where}: {known}"
                )

    def files(self, root: Path, with_outlines: bool) -> BoxFiles:
        """The label files at one of the dataset's places."""
        settings, box_roots = self.settings, self.layout.roots("boxes")
        is_of_boxes = root in box_roots
        # For YOLO labels, a list in the config numbers the classes.
        names = settings.box_classes if is_of_boxes else ()
        if with_outlines and not names:
            names = [
                name
                for name in settings.mask_classes
                if name not in (BACKGROUND, _LABELME_BACKGROUND)
            ]
        return BoxFiles.find(
            root,
            settings.box_format if is_of_boxes or not box_roots else None,
            names,
            also_known=[*settings.merge, *settings.ignore, *settings.background],
            description=self.layout.description,
            other_splits=box_roots if is_of_boxes else self.layout.roots("masks"),
            with_outlines=with_outlines,
            crowds=settings.crowds,
        )

    def _cached_survey(self) -> dict:
        def build() -> dict[str, np.ndarray]:
            return dict(text=np.array(json.dumps(self._survey())))

        name = f"stated classes {Path.cwd()} {self.layout.all_parts} {self.settings}"
        version = version_of([*self.layout.label_paths(), Path(__file__).parents[1]])
        return json.loads(cached(name, version, build)["text"].item())

    def _survey(self) -> dict:
        """Reads only what the config leaves open. Absent places are named when they are listed."""
        first, settings = self.layout.parts[0], self.settings
        present = [part for part in self.layout.all_parts if part.masks and part.masks.exists()]
        has_outlines = bool(present) and find_mask_files(present[0]) is None
        boxes: list[str] = []
        masks: Any = []
        if first.boxes and (not settings.box_classes or self._near_misses()):
            boxes = self._stated_names("boxes", "box_classes")
        if first.masks and not settings.mask_classes:
            if has_outlines:
                is_read = first.masks == first.boxes and boxes
                masks = boxes if is_read else self._stated_names("masks", "mask_classes")
            else:
                masks = read_classes_near(self.layout.roots("masks"))
        return dict(boxes=boxes, masks=masks, has_outlines=has_outlines)

    def _stated_names(self, kind: str, setting: str) -> list[str]:
        """In the order of the files' own list. Where they have none, in that of the alphabet."""
        roots = self.layout.roots(kind)
        listed, used = [], set()
        for root in [root for root in roots if root.exists()] or roots:
            files = self.files(root, with_outlines=root in self.layout.roots("masks"))
            listed += (own := files.listed_names())
            used |= set() if own else files.used_names()
        if not listed and not used:
            raise InputError(f"{roots[0]}: these labels name no classes; set {setting}")
        return list(dict.fromkeys([*map(normalised, listed), *sorted(map(normalised, used))]))


def _only_in(names: Any, others: Any, merge: Mapping[str, str], ignore: Sequence[str]) -> list[str]:
    taken = {*others, *ignore, *(merge.get(name, name) for name in others)}
    return [name for name in names if name not in taken and merge.get(name) not in taken]
