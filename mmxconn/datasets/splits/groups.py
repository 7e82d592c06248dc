"""Finds the images that are too alike to be in different splits: videos, and copies of a photo."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mmxconn.console.progress import progress
from mmxconn.datasets.splits.copies import is_too_common, original_names
from mmxconn.datasets.splits.likeness import Likeness
from mmxconn.datasets.splits.named import PHOTOS, VIDEO, split_in_name

_VIDEO_WORDS = {
    *("video", "vid", "clip", "seq", "sequence", "movie", "footage", "recording", "drive"),
    *("mp", "avi", "mov", "mkv", "webm", "mvi"),  # 'mp' is what remains of 'mp4'
}
_FRAME_WORDS = {"frame", "frm", "cam", "camera", "scene"}
_PHOTO_WORDS = {
    *("img", "im", "image", "photo", "pic", "picture", "sample", "jpegimage", "pngimage"),
    *("dsc", "dscn", "dscf", "pxl", "dji", "batch", "positive", "negative", "background"),
}
_NUMBERED = re.compile(r"(.*\D)?(\d+)([-_. ]\D*(8bit)?)?")
_STRETCH = 25


@dataclass(frozen=True)
class Groups:
    """For each image."""

    names: np.ndarray  # its group's
    # Its group's where a class needs it: a run of images that may be just photos comes apart.
    smallest: np.ndarray
    positions: np.ndarray  # rises along a video, and is the same for copies

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return Groups(self.names[rows], self.smallest[rows], self.positions[rows])


@dataclass(frozen=True, kw_only=True)
class Grouping:
    kinds: Mapping[str, str]  # VIDEO or PHOTOS, for the folders of which the user says so
    class_names: Sequence[str]
    likeness: Callable[[Sequence[int]], Likeness]  # of these rows, in this order

    def groups(self, names: Sequence[str], digests: np.ndarray, classes: np.ndarray) -> Groups:
        """`classes` is (images, classes), True where an image shows a class."""
        photos = original_names(names)
        row_of = {photo: row for row, photo in reversed(list(enumerate(photos)))}
        ordered = sorted(row_of, key=_natural_order)
        folders = defaultdict(list)
        for photo in ordered:
            folders[photo.rpartition("/")[0]].append(photo)
        rows = {folder: [row_of[photo] for photo in each] for folder, each in folders.items()}
        of_a_class = _class_folders(rows, classes)
        videos: dict[str, str] = {}
        stretches: dict[str, str] = {}
        for folder, members in progress(folders.items(), "Looking for videos"):
            if self.kinds.get(folder) == PHOTOS:
                continue
            is_alone = len(folders) == 1
            if self._is_one_video(folder, members, rows[folder], is_alone, folder in of_a_class):
                videos.update(dict.fromkeys(members, folder))
                continue
            if folder in self.kinds:  # a video, and those frames that have no number
                videos.update(dict.fromkeys(members, f"{folder}/"))
            for prefix, numbers in _sequences(members).items():
                own = [row_of[photo] for photo in numbers]
                if not self._is_video(folder, prefix, own):
                    continue
                if _is_plain(folder) and _names_no_video(prefix) and folder not in self.kinds:
                    for photo, number in numbers.items():
                        stretches[photo] = f"{folder}/{prefix} {number // _STRETCH}"
                else:
                    videos.update(dict.fromkeys(numbers, f"{folder}/{prefix}"))
        photos = _with_identical_files(photos, digests, videos)
        position = {photo: number for number, photo in enumerate(ordered)}
        smallest = [videos.get(photo, photo) for photo in photos]
        return Groups(
            np.array([stretches.get(each, each) for each in smallest], object),
            np.array(smallest, object),
            np.array([position[photo] for photo in photos], int),
        )

    def _is_one_video(
        self, folder: str, photos: list[str], rows: list[int], is_alone: bool, of_a_class: bool
    ) -> bool:
        name = folder.rpartition("/")[2]
        if self.kinds.get(folder) == VIDEO:
            return not _is_plain(folder)
        if is_alone or _is_plain(folder) or self._names_a_class(name):
            return False
        if _words(folder) & (_VIDEO_WORDS | _FRAME_WORDS):
            return True
        patterns = Counter(re.sub(r"\d+", "0", photo.rpartition("/")[2]) for photo in photos)
        pattern, count = patterns.most_common(1)[0]
        is_series = count > len(photos) / 2 and "0" in pattern and not self._names_a_class(pattern)
        # Frames lie in 'MOT17-02/img1' too, so only a folder at the top speaks for photos.
        top = next((part for part in folder.split("/") if not split_in_name(part)), "")
        says_frames = _words(pattern) & (_VIDEO_WORDS | _FRAME_WORDS)
        says_photos = _words(f"{pattern} {top}") & _PHOTO_WORDS and not says_frames
        if is_series and not of_a_class and not says_photos:
            return True
        seen = self.likeness(rows)
        return seen.flows or (seen.is_still and not of_a_class)

    def _is_video(self, folder: str, prefix: str, rows: list[int]) -> bool:
        """Of the images in `folder` that are named `prefix` and a number."""
        of_a_class = self._names_a_class(folder.rpartition("/")[2])
        if self.kinds.get(folder) == VIDEO:
            return True
        if self._names_a_class(prefix):
            return False
        if _words(prefix) & _VIDEO_WORDS:
            return True
        # 'cam2_' and 'yard_frame_' name a video. Anything may be called 'frame_'.
        if _words(prefix) & _FRAME_WORDS and prefix.strip("-_. ").lower() not in _FRAME_WORDS:
            return True
        if of_a_class or _words(folder) & (_VIDEO_WORDS | _FRAME_WORDS):
            return not of_a_class
        seen = self.likeness(rows)
        return seen.flows or (seen.is_still and not _names_no_video(prefix))

    def _names_a_class(self, name: str) -> bool:
        """As 'Cats' does; and 'cat_' before an image's number, but not 'cat_video_3'."""
        words = _words(name) - _PHOTO_WORDS
        return bool(words) and any(words == _words(each) for each in self.class_names)


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    """In lower case, and without a plural's s."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return frozenset(word.removesuffix("s") or word for word in re.findall(r"[^\W\d_]+", spaced))


def _is_plain(folder: str) -> bool:
    """'', 'train' or 'train/images': where any images lie, of several videos too."""
    parts = (part.lower() for part in folder.split("/") if part and not split_in_name(part))
    return all(part.removesuffix("s") in _PHOTO_WORDS for part in parts)


def _names_no_video(prefix: str) -> bool:
    """'IMG_' or nothing at all: such a series may be one video, several in a row, or photos."""
    return len(prefix) <= 1 or (_words(prefix) <= _PHOTO_WORDS and not re.search(r"\d", prefix))


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _sequences(photos: Sequence[str]) -> dict[str, dict[str, int]]:
    """By what comes before a name's last number: the images, each with that number."""
    sequences: dict[str, dict[str, int]] = defaultdict(dict)
    for photo in photos:
        if match := _NUMBERED.fullmatch(photo.rpartition("/")[2]):
            sequences[match[1] or ""][photo] = int(match[2])
    return sequences


def _class_folders(rows: Mapping[str, list[int]], classes: np.ndarray) -> set[str]:
    """Those that mostly show a class which others don't, and too few do to give each split one."""
    typical = np.array([classes[own].mean(axis=0) > 0.5 for own in rows.values()])
    telling = typical.sum(axis=0) < min(3, len(rows))
    return {folder for folder, own in zip(rows, typical, strict=True) if (own & telling).any()}


def _with_identical_files(
    photos: list[str], digests: np.ndarray, videos: Mapping[str, str]
) -> list[str]:
    """Rename a photo after its twin with the shortest name, or after a twin in a video.

    A video's frame stays where it is: black frames would tie all videos together.
    """
    twins = defaultdict(list)
    for photo, digest in zip(photos, digests.tolist(), strict=True):
        twins[digest].append(photo)
    renamed: dict[str, str] = {}

    def final(photo: str) -> str:
        while photo in renamed:
            photo = renamed[photo]
        return photo

    for same in twins.values():
        if len(same) > 1 and not is_too_common(len(same), len(photos)):
            first, *others = sorted({*map(final, same)}, key=lambda p: (p not in videos, len(p), p))
            renamed.update({photo: first for photo in others if photo not in videos})
    return list(map(final, photos))
