"""Chooses the part of a training set that validation uses."""

from collections import Counter
from collections.abc import Sequence

import numpy as np


def held_out(groups: Sequence[str], share: float) -> np.ndarray:
    """Mark about `share` of the frames, in whole groups: a video's frames are near-duplicates.

    The choice doesn't depend on the run's seed, so that runs are scored on the same frames.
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
