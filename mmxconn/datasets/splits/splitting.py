"""Gives each frame of a listing its split."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mmxconn.datasets.base import SPLITS, FrameDataset
from mmxconn.datasets.contents import once_per_file
from mmxconn.datasets.listing import Listing
from mmxconn.datasets.splits import lots
from mmxconn.datasets.splits.groups import Grouping, Groups
from mmxconn.datasets.splits.likeness import Likeness, likeness, thumbnail
from mmxconn.datasets.splits.named import PHOTOS, VIDEO, Folders, splits_in_names, stated_kinds
from mmxconn.datasets.subsample import evenly_spaced

TRAIN, VAL, TEST, UNUSED = *range(len(SPLITS)), -1
_ENOUGH_IMAGES = len(SPLITS)  # of a class, for it to be in every split


@dataclass(frozen=True)
class Splitting:
    """docs/splits.md describes the rules."""

    test_share: float = 0.2
    folders: Folders = None
    trained_elsewhere: bool = False  # so the splits keep their names, though none is for training

    def rows(self, dataset: FrameDataset, test_set: Listing | None) -> np.ndarray:
        """The rows of `dataset.listing` that are in `dataset.split`.

        A frame whose files name its split has that name as its `split` field. `test_set` has the
        test frames where they are listed apart.
        """
        listing = dataset.listing
        what = f"{self} {dataset.val_share} {list(dataset.fold or ())}"
        version = test_set.version if test_set is not None else ""
        division = cache(lambda: _Division(self, dataset, test_set))
        splits = listing.derived(f"splits {what}", lambda: division().splits, version)
        warnings = listing.derived(
            f"warnings {what}", lambda: np.array(division().warnings, str), version
        )
        for message in warnings.tolist():
            listing.warn_once(message)
        return np.flatnonzero(splits == SPLITS.index(dataset.split))

    def named_splits(self, listing: Listing) -> np.ndarray:
        """Each frame's split as the user, the files or the folders' names give it; else TRAIN."""
        folders = [name.rpartition("/")[0] for name in listing.column("img_id")]
        stated = stated_kinds(self.folders, set(folders), SPLITS)
        by_name = splits_in_names(set(folders))
        names = (
            stated.get(folder) or own or by_name.get(folder) or "train"
            for folder, own in zip(folders, listing.column("split"), strict=True)
        )
        return np.array([SPLITS.index(name) for name in names], int)


def has_labels(listing: Listing, rows: np.ndarray) -> bool:
    """Whether any of the frames has a box, a mask file, or an outline beside the background's."""
    return any(
        frame.get("instances") or "seg_map_path" in frame or frame.get("outlines", [])[1:]
        for frame in map(listing.frame, rows)
    )


class _Division:
    """`splits` has the split of each frame of the dataset's listing."""

    def __init__(self, rule: Splitting, dataset: FrameDataset, test_set: Listing | None) -> None:
        self._dataset, self._listing = dataset, dataset.listing
        self._names = self._listing.column("img_id")
        self._paths = self._listing.column("img_path")
        self._folders = [name.rpartition("/")[0] for name in self._names]
        self._kinds = stated_kinds(rule.folders, set(self._folders), (VIDEO, PHOTOS))
        self._class_names = [name for task in dataset.tasks for name in dataset.classes(task)]
        self._test_share = rule.test_share if test_set is None else 0
        self.warnings: list[str] = []
        named = self._named(rule) if self._test_share < 1 else np.full(len(self._names), TEST)
        if test_set is not None:
            named[(named == TEST) | self._is_in(test_set)] = UNUSED
        if (named == VAL).any() and not (named == TEST).any() and self._test_share:
            named[named == VAL] = TEST
            self._warn("has no test folder, so the validation folder is the test set.")
        self.splits = self._divided(named)

    def _warn(self, message: str) -> None:
        self.warnings.append(f"{self._listing.folder} {message}")

    def _named(self, rule: Splitting) -> np.ndarray:
        named = rule.named_splits(self._listing)
        present = np.unique(named).tolist()
        labelled = [n for n in present if has_labels(self._listing, np.flatnonzero(named == n))]
        for split in sorted({*present} - {*labelled, TRAIN}) if labelled else ():
            named[named == split] = UNUSED
            self._warn(f"has no object in its {SPLITS[split]} images, so they are left out.")
        # As with 'test1' and 'test2', which are just videos.
        if not (named == TRAIN).any() and not rule.trained_elsewhere:
            named[named != UNUSED] = TRAIN
        return named

    def _is_in(self, test_set: Listing) -> np.ndarray:
        """A test list or folder may pick its images from among the training folder's."""
        own, tested = self._listing.image_digests(), test_set.image_digests()
        paths = np.array(test_set.column("img_path"), object)[np.isin(tested, own)]
        files = set(map(os.path.realpath, paths))
        found = np.isin(own, tested)
        found[found] = [os.path.realpath(self._paths[row]) in files for row in found.nonzero()[0]]
        if found.all() and len(found):
            self._warn("is its own test set, which only --include-trained will score.")
            return ~found
        return found

    def _divided(self, named: np.ndarray) -> np.ndarray:
        """Draw the splits that have no name from among the TRAIN frames."""
        dataset, splits = self._dataset, named.copy()
        if dataset.fold is not None:
            splits[splits == VAL] = TRAIN
        test_share = 0 if (splits == TEST).any() else self._test_share
        val_share = 0 if (splits == VAL).any() else dataset.val_share
        rows = np.flatnonzero(splits == TRAIN)
        if dataset.fold is not None:
            splits[splits == TEST] = UNUSED
        if not len(rows) or not (test_share or val_share or dataset.fold):
            return splits
        classes = self._box_classes()[rows]
        drawn = self._drawn(rows, classes, test_share, val_share)
        # Reading every mask takes minutes, and mostly a few show that no split lacks a class.
        parts = (rows[drawn == split] for split in np.unique(drawn[drawn != UNUSED]))
        if "seg" in dataset.tasks and not all(map(self._has_all_mask_classes, parts)):
            in_masks = dataset.mask_classes_in(rows.tolist())
            classes = np.column_stack([classes, in_masks])
            drawn = self._drawn(rows, classes, test_share, val_share)
        self._warn_of_absent_classes(classes, drawn)
        splits[rows] = drawn
        return splits

    def _drawn(
        self, rows: np.ndarray, classes: np.ndarray, test_share: float, val_share: float
    ) -> np.ndarray:
        groups, needed = self._groups(rows, classes), classes.sum(axis=0) >= _ENOUGH_IMAGES
        drawn = np.full(len(rows), TRAIN)

        def hold_out(split: int, share: float, keep: int) -> None:
            rest = np.flatnonzero(drawn == TRAIN)
            held = lots.hold_out(
                groups[rest], classes[rest], needed, share=share, split=SPLITS[split], keep=keep
            )
            drawn[rest[held]] = split

        # The test set is the same whatever `val_share` and `fold` are, so that runs compare.
        hold_out(TEST, test_share, keep=2)
        if self._dataset.fold is not None:
            drawn[drawn == TEST] = UNUSED
            rest = np.flatnonzero(drawn == TRAIN)
            index, count = self._dataset.fold
            held = lots.fold(groups[rest], classes[rest], index, count, self._listing.folder)
            drawn[rest[held]] = TEST
        hold_out(VAL, val_share, keep=1)
        return drawn

    def _groups(self, rows: np.ndarray, classes: np.ndarray) -> Groups:
        names = [self._names[row] for row in rows]
        path_of = dict(zip(self._names, self._paths, strict=True))
        with once_per_file("thumbnail", self._listing.folder, thumbnail) as read:

            def likeness_of(some: Sequence[int]) -> Likeness:
                return likeness([names[row] for row in some], lambda name: read(path_of[name]))

            grouping = Grouping(
                kinds=self._kinds, class_names=self._class_names, likeness=likeness_of
            )
            return grouping.groups(names, self._listing.image_digests()[rows], classes)

    def _box_classes(self) -> np.ndarray:
        """(frames, box classes): True where a frame has a box of the class."""
        listing, dataset = self._listing, self._dataset
        count = len(dataset.classes("det")) if "det" in dataset.tasks else 0
        classes = np.zeros((len(listing), count), bool)
        classes[listing.box_frames()[~listing.ignored], listing.labels[~listing.ignored]] = True
        return classes

    def _has_all_mask_classes(self, rows: np.ndarray) -> bool:
        for most in (20, 200, 2000, len(rows)):
            present = self._dataset.mask_classes_in(evenly_spaced(rows.tolist(), most))
            if present.any(axis=0).all():
                return True
        return False

    def _warn_of_absent_classes(self, classes: np.ndarray, drawn: np.ndarray) -> None:
        needed = classes.sum(axis=0) >= _ENOUGH_IMAGES
        for split in {VAL, TEST} & set(drawn.tolist()):
            absent = np.flatnonzero(needed & ~classes[drawn == split].any(axis=0))
            if len(absent):
                self._warn(
                    f"has no {SPLITS[split]} image of {[self._class_names[c] for c in absent]}: "
                    "they are in too few videos or different photos to spare one. If its folders "
                    "aren't videos, give the dataset folders='photos'."
                )
