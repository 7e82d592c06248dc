"""Holds out groups of images by lot, and corrects the outcome only where it would be useless.

A group's lot depends on its name alone, so no other image has a say in it. The corrections do
depend on the others, but each moves a single group.
"""

from pathlib import Path

import numpy as np

from mmxconn.datasets.holdout import in_fold, lot
from mmxconn.datasets.splits.groups import Groups

# Not round numbers: groups of equal size would sit on the limit, where one image tips them over.
_LEAST_OF_SHARE, _MOST_OF_SHARE, _ABOUT_AS_SMALL = 0.27, 2.3, 1.7


class _Draw:
    """The groups, in the order of their lots. Each has an added class, which stands for any."""

    def __init__(self, names: np.ndarray, classes: np.ndarray, purpose: str) -> None:
        lots = {name: lot(f"{purpose} {name}") for name in set(names.tolist())}
        index = {name: n for n, name in enumerate(sorted(lots, key=lambda n: (lots[n], n)))}
        self.lots = np.array([lots[name] for name in index])
        self.of_image = np.array([index[name] for name in names], int)
        self.sizes = np.bincount(self.of_image)
        self.classes = np.zeros((len(index), classes.shape[1] + 1), bool)
        images, labels = np.nonzero(classes)
        self.classes[self.of_image[images], labels] = True
        self.classes[:, -1] = True

    def held(self, share: float, needed: np.ndarray, keep: int, start: np.ndarray) -> np.ndarray:
        """Add to the images `start` those below `share`, and one group for each class they lack."""
        held = np.zeros(len(self.sizes), bool)
        held[self.of_image[start]] = True
        totals = self.classes.sum(axis=0)
        most = np.maximum(totals - keep, totals > 1)
        counts = self.classes[held].sum(axis=0)
        wanted = share * len(self.of_image)
        limit = min(_MOST_OF_SHARE * wanted, (len(self.of_image) + wanted) / 2)
        size = 0

        def take(group: int) -> None:
            nonlocal size
            held[group] = True
            counts[self.classes[group]] += 1
            size += self.sizes[group]

        for group, own_lot in enumerate(self.lots):
            if own_lot >= share and size >= _LEAST_OF_SHARE * wanted:
                break
            if size + self.sizes[group] <= limit and (counts + self.classes[group] <= most).all():
                take(group)
        needed = np.append(needed, True)
        for label in np.argsort(totals, kind="stable"):
            if needed[label] and not counts[label]:
                free = np.flatnonzero(self.classes[:, label])
                free = free[(counts + self.classes[free] <= most).all(axis=1)]
                if len(free):
                    room = max(limit - size, _ABOUT_AS_SMALL * self.sizes[free].min())
                    take(free[self.sizes[free] <= room][0])
        return held[self.of_image]


def hold_out(
    groups: Groups, classes: np.ndarray, needed: np.ndarray, *, share: float, split: str, keep: int
) -> np.ndarray:
    """Mark about `share` of the images, with some of each `needed` class and never none.

    `classes` is (images, classes). Of each class, `keep` groups are left for the other splits.
    """
    held = np.zeros(len(classes), bool)
    if share <= 0 or len(held) < 2:
        return held

    def lacks_a_class() -> bool:
        return bool((needed & ~classes[held].any(axis=0)).any())

    held = _Draw(groups.names, classes, split).held(share, needed, keep, held)
    if held.any() and lacks_a_class():
        held = _Draw(groups.smallest, classes, split).held(0, needed, keep, held)
    if not held.any():  # no group can be spared
        held = _ends(groups.names, groups.positions, share)
        if lacks_a_class():
            subjects = [f"{n} {c}" for n, c in zip(groups.names, _rarest(classes), strict=True)]
            held = _ends(np.array(subjects, object), groups.positions, share)
    if not held.any():  # nor cut, since each is a photo with a class of its own
        held = _Draw(groups.names, classes[:, :0], split).held(share, needed[:0], keep, held)
    return held


def _ends(names: np.ndarray, positions: np.ndarray, share: float) -> np.ndarray:
    """The last frames of every video."""
    held = np.zeros(len(names), bool)
    _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
    for rows in np.split(np.argsort(groups), sizes.cumsum()[:-1]):
        frames = np.unique(positions[rows])
        if len(frames) > 1:
            count = min(max(1, round(share * len(frames))), len(frames) - 1)
            held[rows] = positions[rows] >= frames[-count]
    return held


def _rarest(classes: np.ndarray) -> np.ndarray:
    """A number for each row's rarest class; the highest where it has none."""
    by_rarity = classes[:, np.argsort(classes.sum(axis=0), kind="stable")]
    return np.column_stack([by_rarity, np.ones(len(classes), bool)]).argmax(axis=1)


def fold(groups: Groups, classes: np.ndarray, index: int, count: int, origin: Path) -> np.ndarray:
    """Mark one of `count` parts: by lot, or dealt out in turn if the lots leave a part wanting."""
    draw = _Draw(groups.names, classes, "fold")
    if not 0 <= index < count or not 2 <= count <= len(draw.sizes):
        # Cuts a single video into consecutive parts, and refuses all else.
        frames, of_image = np.unique(groups.positions, return_inverse=True)
        names = ["video"] * len(frames) if len(draw.sizes) == 1 else groups.names.tolist()
        return in_fold(names, index, count, origin=origin)[of_image]
    parts = (draw.lots * count).astype(int)
    common = draw.classes[:, draw.classes.sum(axis=0) >= count]
    is_even = np.bincount(parts, draw.sizes).max() <= _ABOUT_AS_SMALL * len(classes) / count
    if not is_even or not all(common[parts == part].any(axis=0).all() for part in range(count)):
        parts[np.argsort(_rarest(common), kind="stable")] = np.arange(len(parts)) % count
    return parts[draw.of_image] == index
