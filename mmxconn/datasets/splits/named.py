"""What a folder is, where its name or the user says so."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate

from mmxconn.errors import InputError

VIDEO, PHOTOS = "video", "photos"
_KINDS = (VIDEO, PHOTOS, "train", "val", "test")
_AROUND = r"(?:set|data|split|images?|imgs?|dev|seg|[-_ .\d])*"
_SPLIT_NAMES = {
    split: re.compile(f"{_AROUND}(?:{words}){_AROUND}", re.IGNORECASE)
    for split, words in dict(
        train="train|training", test="test|testing", val="val|valid|validation|eval|evaluation|dev"
    ).items()
}

Folders = str | Mapping[str, str] | None


def split_in_name(folder: str) -> str | None:
    """By the outermost such folder: 'test/train' holds test images of trains."""
    for part in folder.split("/"):
        for split, pattern in _SPLIT_NAMES.items():
            if pattern.fullmatch(part):
                return split
    return None


def splits_in_names(folders: Collection[str]) -> dict[str, str]:
    """Also 'roads-train' and 'val_frames', though not a 'crash_test' beside no other split."""
    whole = {folder: split for folder in folders if (split := split_in_name(folder))}
    words = {folder: split_in_name(re.sub(r"[-_ ]", "/", folder)) for folder in folders}
    splits = {folder: split for folder, split in words.items() if split} | whole
    return splits if len(set(splits.values())) > 1 else whole


def stated_kinds(
    setting: Folders, folders: Collection[str], among: Collection[str]
) -> dict[str, str]:
    """Which of `among` the setting calls each folder, or one above it. The first entry counts."""
    patterns = {"*": setting} if isinstance(setting, str) else setting or {}
    if not isinstance(patterns, Mapping):
        raise InputError(f"`folders` is {setting!r}; expected a word, or a dict of them by folder")
    kinds: dict[str, str] = {}
    for pattern, kind in patterns.items():
        if kind not in _KINDS:
            raise InputError(f"`folders` has {kind!r}; expected one of {list(_KINDS)}")
        matched = [folder for folder in folders if _matches(folder, str(pattern).strip("/"))]
        if folders and not matched:
            shown = sorted(folder or "." for folder in folders)[:10]
            raise InputError(f"`folders` has {pattern!r}, but the images' folders are {shown}")
        if kind in among:
            kinds = dict.fromkeys(matched, kind) | kinds
    return kinds


def _matches(folder: str, pattern: str) -> bool:
    above = accumulate((folder or ".").split("/"), lambda path, part: f"{path}/{part}")
    return any(path == pattern or fnmatchcase(path, pattern) for path in above)
