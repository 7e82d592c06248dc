"""Chooses the images that are held out of training."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmxconn.errors import InputError


def lot(name: str) -> float:
    """A number from 0 to 1, drawn by the name alone: what lies below a share is held out.

    So an image stays on its side whatever the seed, and when the data grows, shrinks or moves.
    """
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:4], "big") / 2**32


def held_out(groups: Sequence[str], share: float) -> np.ndarray:
    """Mark about `share` of the frames, in whole groups: a video's frames are near-duplicates.

    This meets the share more closely than lots do, but suits only a set that never changes.
    A set that is all one group gives up its last frames instead.
    """
    sizes = Counter(groups)
    if share <= 0 or len(groups) < 2:
        return np.zeros(len(groups), bool)
    wanted = min(max(1, round(share * len(groups))), len(groups) - 1)
    if len(sizes) == 1:
        return np.arange(len(groups)) >= len(groups) - wanted
    names = sorted(sizes)
    chosen, taken = set(), 0
    for index in np.random.RandomState(0).permutation(len(names)):
        if taken < wanted and taken + sizes[names[index]] <= min(2 * wanted, len(groups) - 1):
            chosen.add(names[index])
            taken += sizes[names[index]]
    chosen = chosen or {min(names, key=sizes.__getitem__)}
    return np.array([group in chosen for group in groups])


def in_fold(groups: Sequence[str], index: int, count: int, *, origin: Path) -> np.ndarray:
    """Mark one of `count` parts, which hold whole groups and are about as even as those allow.

    A set that is all one group is cut into consecutive parts instead.
    """
    sizes = Counter(groups)
    parts = len(groups) if len(sizes) == 1 else len(sizes)
    if not 0 <= index < count or not 2 <= count <= parts:
        raise InputError(
            f"{origin}: cannot take fold {index} of {count}; its training set has {parts} videos, "
            "cities, folders or single images, and folds count from 0"
        )
    if len(sizes) == 1:
        return np.arange(len(groups)) * count // len(groups) == index
    names = sorted(sizes)
    shuffled = [names[each] for each in np.random.RandomState(0).permutation(len(names))]
    fold_of, filled = {}, np.zeros(count, int)
    for name in sorted(shuffled, key=sizes.__getitem__, reverse=True):
        fold_of[name] = filled.argmin()
        filled[fold_of[name]] += sizes[name]
    return np.array([fold_of[group] == index for group in groups])
