"""Where a dataset's images and labels lie."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmxconn.datasets.formats.exports import find_export
from mmxconn.datasets.formats.masks import class_files_near
from mmxconn.datasets.formats.yolo.description import YoloDescription, name_files_near
from mmxconn.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Locations:
    """One folder of images, with its labels."""

    images: Path
    boxes: Path | None = None
    masks: Path | None = None
    only: Path | None = None  # a list of image names
    image_suffix: str = ""
    mask_suffix: str = ""
    split: str | None = None  # where the files name it
    prefix: str = ""  # tells its images' names from those of the dataset's other folders


@dataclass(frozen=True)
class Layout:
    parts: list[Locations]
    test_parts: list[Locations] = field(default_factory=list)  # where the config names them
    description: YoloDescription | None = None
    skipped: list[str] = field(default_factory=list)
    training_fault: str | None = None  # why it can be tested on, but not trained on

    @classmethod
    def of_paths(
        cls, root: Path, paths: Mapping[str, Any], test: Mapping[str, Any] | None, **suffixes: Any
    ) -> "Layout":
        if test and not (isinstance(test, Mapping) and set(test) <= set(paths)):
            raise InputError(f"`test` is {test!r}; expected a dict with some of {list(paths)}")
        parts = []
        for each in (paths, {**paths, **test}) if test else (paths,):
            each = {**each, "masks": each["boxes"] if each["masks"] is True else each["masks"]}
            if each["boxes"] is True or (paths["masks"] is True and not each["masks"]):
                raise InputError(f"the dataset of {each['images']} needs a path as its `boxes`")
            for key, path in each.items():
                if path and not isinstance(path, str | os.PathLike):
                    raise InputError(f"`{key}` is {path!r}; expected one path")
            found: Any = {key: root / Path(path).expanduser() for key, path in each.items() if path}
            parts.append(Locations(**found, **suffixes))
        return cls(parts[:1], parts[1:])

    @classmethod
    def of_export(cls, path: Path, boxes: object, masks: object) -> "Layout":
        """By default an export gives its mask files, if it has any, and else its boxes."""
        export = find_export(path)
        masks = bool(export.mask_suffix) if masks is None else masks
        boxes = not export.mask_suffix if boxes is None else boxes
        top = os.path.commonpath([part.images.absolute() for part in export.parts])
        parts = [
            Locations(
                images=part.images,
                boxes=part.labels if boxes else None,
                masks=part.labels if masks else None,
                only=part.only,
                mask_suffix=export.mask_suffix,
                split=part.split if len(export.parts) > 1 or part.split != "train" else None,
                prefix="".join(
                    f"{name}/" for name in part.images.absolute().relative_to(top).parts
                ),
            )
            for part in export.parts
        ]
        return cls(parts, [], export.description, export.skipped, export.training_fault)

    @property
    def all_parts(self) -> list[Locations]:
        return [*self.parts, *self.test_parts]

    def roots(self, kind: str) -> list[Path]:
        """The places of the `boxes` or the `masks`, in every split."""
        return list(dict.fromkeys(filter(None, (getattr(part, kind) for part in self.all_parts))))

    def label_paths(self) -> list[Path]:
        """All that decides what a label means, which is the same in every split."""
        roots = list(dict.fromkeys([*self.roots("boxes"), *self.roots("masks")]))
        paths = [*roots, *(path for root in roots for path in name_files_near(root))]
        paths += [path for root in self.roots("masks") for path in class_files_near(root)]
        return [*paths, self.description.path] if self.description else paths
