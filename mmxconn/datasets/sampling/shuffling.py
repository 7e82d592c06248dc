"""Endless shuffled orders that can be read from any position."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from mmxconn.datasets.sampling.seeding import derive_seed


class Shuffled:
    """Every item once an epoch, in a new order each epoch.

    With at least `2 * window` items, no `window` positions in a row repeat an item, even across
    two epochs. That keeps the ranks' samples of one iteration disjoint.
    """

    def __init__(self, items: Sequence[int], *, seed: int, window: int) -> None:
        self.items, self.seed = np.asarray(items), seed
        self.margin = min(window, len(items) // 2)
        self._epoch, self._order = -1, self.items

    def _shuffle(self, epoch: int) -> np.ndarray:
        order = np.random.RandomState(derive_seed(self.seed, epoch)).permutation(len(self.items))
        # Epochs open with items of even index and close with odd ones, so the seam has no repeat.
        place = np.ones(len(order))
        place[np.flatnonzero(order % 2 == 0)[: self.margin]] = 0
        place[np.flatnonzero(order % 2 == 1)[: self.margin]] = 2
        return self.items[order[np.argsort(place, kind="stable")]]

    def __getitem__(self, position: int) -> int:
        epoch, offset = divmod(position, len(self.items))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._shuffle(epoch)
        return int(self._order[offset])


class Interleaved:
    """Takes `share` of its positions from `first`, evenly spread, the rest from `second`."""

    def __init__(self, first: Shuffled, second: Shuffled, *, share: float) -> None:
        self.first, self.second = first, second
        self.share = Fraction(share).limit_denominator(1000)

    def __getitem__(self, position: int) -> int:
        firsts_before = int(position * self.share)
        if int((position + 1) * self.share) > firsts_before:
            return self.first[firsts_before]
        return self.second[position - firsts_before]
