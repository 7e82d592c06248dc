"""Tells a label file's format from how it starts."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mmxconn.errors import InputError

SUFFIXES = {
    "coco": ".json",
    "citypersons": ".mat",
    "birds": ".txt",
    "cvat": ".xml",
    "voc": ".xml",
    "yolo": ".txt",
    "kitti": ".txt",
    "pennfudan": ".txt",
    "labelme": ".json",
}
_NUMBER = r"[ \t,;]+[-+]?[\d.]+(e[-+]?\d+)?"
_SIGNS = {
    "cvat": r"<annotations[\s>]",
    "voc": r"<annotation[\s>]",
    "pennfudan": r"^# Compatible with PASCAL Annotation",
    "yolo": rf"^[ \t]*\d[\d.e+]*({_NUMBER}){{4}}",
    "kitti": rf"^[ \t]*[^\d\s#%][^\s:]*({_NUMBER}){{7}}",
    "labelme": r'"(shapes|imagePath|imageData)"\s*:',
    "coco": r'"(images|annotations|categories|licenses)"\s*:',
}
_HEAD_BYTES = 4096
_SPLIT_LISTS = ("train", "trainval", "val", "valid", "validation", "test")


def format_of_file(path: Path) -> str | None:
    fitting = [name for name in _SIGNS if SUFFIXES[name] == path.suffix.lower()]
    if not fitting or not os.access(path, os.R_OK):  # named when it is read
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    return next((name for name in fitting if re.search(_SIGNS[name], head, re.MULTILINE)), None)


def is_split_list(path: Path) -> bool:
    """A text file that names a split's images, and is not the labels of a `test.jpg`."""
    return path.stem.lower() in _SPLIT_LISTS and not format_of_file(path)


def is_label_text(path: Path) -> bool:
    is_other = path.name.lower() == "classes.txt" or path.name.startswith("README")
    return not is_other and not is_split_list(path)


def format_of_folder(files: Sequence[Path]) -> str:
    """A folder may hold its labels twice, as a tool saved them and converted. Either will do."""
    groups = [
        [path for path in files if path.suffix.lower() == suffix]
        for suffix in (".xml", ".txt", ".json")
    ]
    for group in groups:
        if format := next(filter(None, map(format_of_file, group)), None):
            others = [path for each in groups if each is not group for path in each]
            _check_for_strays(format, {path.with_suffix("") for path in group}, others)
            return format
    return "voc" if groups[0] else "labelme" if groups[2] and not groups[1] else "yolo"


def _check_for_strays(format: str, stems: set[Path], others: list[Path]) -> None:
    """labelImg saves in whichever format it was last switched to."""
    for path in others:
        stray = None if path.with_suffix("") in stems else format_of_file(path)
        if stray in ("yolo", "kitti", "labelme"):
            raise InputError(
                f"{path}: {stray.upper()} labels in a folder of {format.upper()} files. "
                "Convert it, or set box_format."
            )
