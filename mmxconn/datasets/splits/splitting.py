"""Gives each frame of a listing its split."""

from dataclasses import dataclass

import numpy as np

from mmxconn.datasets.base import SPLITS, FrameDataset
from mmxconn.datasets.holdout import held_out, in_fold
from mmxconn.datasets.listing import Listing


@dataclass(frozen=True)
class Splitting:
    test_share: float = 0.2

    def rows(self, dataset: FrameDataset, test_set: Listing | None) -> np.ndarray:
        """The rows of `dataset.listing` that are in `dataset.split`.

        A frame whose files name its split has that name as its `split` field. `test_set` has the
        test frames where they are listed apart.
        """
        listing = dataset.listing
        groups = np.array([k.rpartition("/")[0] or k for k in listing.column("img_id")], object)
        splits = np.zeros(len(groups), int)
        if test_set is not None:
            tested = set(test_set.column("img_path"))
            splits[[path in tested for path in listing.column("img_path")]] = -1
            splits *= not splits.all()
        else:
            splits[held_out(groups.tolist(), self.test_share) | (self.test_share == 1)] = 2
        if dataset.fold is not None:
            splits[splits == 2] = -1
            rows = np.flatnonzero(splits == 0)
            splits[rows[in_fold(groups[rows].tolist(), *dataset.fold, origin=dataset.root)]] = 2
        rows = np.flatnonzero(splits == 0)
        splits[rows[held_out(groups[rows].tolist(), dataset.val_share)]] = 1
        return np.flatnonzero(splits == SPLITS.index(dataset.split))
