"""A folder of YOLO labels: what its numbers mean, and what kind its rows are."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from mmxconn.datasets.formats.boxes.image_boxes import ImageBoxes
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.datasets.formats.yolo.description import (
    YoloDescription,
    description_near,
    numbered_names,
)
from mmxconn.datasets.formats.yolo.rows import KINDS, decide_kind, read_yolo_text
from mmxconn.errors import InputError

YOLO_KINDS = {f"yolo-{kind}": kind for kind in KINDS}  # as `box_format` names them


class YoloFolder:
    """
    Args:
        files: All that lie at or below `root`.
        class_names: The config's list, if it has one.
        also_known: The other names that the config speaks of.
        description: The dataset's YAML file. By default, the one that lies near.
        other_splits: The dataset's other folders of labels, which are of the same kind.
        kind: Where the config states it.
        wants_outlines: The labels were given as masks, which settles a doubt about their kind.
    """

    def __init__(
        self,
        root: Path,
        files: Sequence[Path],
        class_names: Sequence[str],
        also_known: Collection[str],
        description: YoloDescription | None,
        other_splits: Sequence[Path],
        kind: str | None,
        wants_outlines: bool,
    ) -> None:
        self._root, self._wants_outlines = root, wants_outlines
        self._roots = [each for each in other_splits or [root] if each.is_dir()]
        self.name_files = [path for path in files if path.name.lower() == "classes.txt"]
        # labelImg saves a list in every folder, in the order in which it met the classes there.
        own = [] if description else [path for path in self.name_files if path.parent != root]
        near = map(description_near, dict.fromkeys([root, *self._roots]))
        description = description or next(filter(None, near), None)
        self._stated = {root: description.names if description else {}}
        self._stated |= {path.parent: YoloDescription.read(path).names for path in own}
        self._names = {
            folder: numbered_names(stated, class_names, also_known)
            for folder, stated in self._stated.items()
        }
        self.warnings = []
        if description and list(class_names) != [*self._names[root].values()][: len(class_names)]:
            self.warnings.append(
                f"{root}: the labels' numbers mean the classes of {description.path}, which are in "
                "another order than the config's."
            )
        has_keypoints = description is not None and description.has_keypoints
        self._stated_kind = kind or ("keypoints" if has_keypoints else None)

    def listed_names(self) -> list[str]:
        return [name for names in self._stated.values() for name in names.values()]

    def needed_names(self, images: Iterable[ImageBoxes]) -> list[str]:
        """Names that must be listed, used or not, for the numbers of the others to be right."""
        used = {box.class_name for image in images for box in image.boxes}
        names = self._names[self._root]
        last = max((number for number, name in names.items() if name in used), default=-1)
        return [*self.listed_names(), *(name for number, name in names.items() if number < last)]

    @cached_property
    def _kind(self) -> str | None:
        files = (path for root in self._roots for path in files_in(root, [".txt"]))
        kind = self._stated_kind or decide_kind(files if self._roots else [self._root])
        return kind or ("outlines" if self._wants_outlines else None)

    def kind(self) -> str:
        if self._kind is None:
            raise InputError(
                f"{self._root}: these YOLO rows could be outlines, or boxes with keypoints or a "
                f"track's id. Set box_format to one of {list(YOLO_KINDS)}."
            )
        return self._kind

    def read(self, path: Path, image_name: str) -> ImageBoxes:
        folders = (each for each in path.parents if each in self._names)
        names = self._names[next(folders) if len(self._names) > 1 else self._root]
        if not names:
            raise InputError(
                f"{self._root}: YOLO labels hold only numbers, and no data.yaml or classes.txt "
                "nearby names them. List the names in the config, in the order of their numbers."
            )
        return read_yolo_text(path, image_name, names, self.kind)
