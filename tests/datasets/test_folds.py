from pathlib import Path

import numpy as np
import pytest

from mmxconn.datasets import CaltechDataset, CityscapesDataset
from mmxconn.datasets.holdout import in_fold
from mmxconn.errors import InputError


@pytest.mark.parametrize("seed", range(20))
def test_folds_share_out_whole_groups_evenly(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 9, random.integers(2, 12))
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes)).astype(str)
    count = int(random.integers(2, len(sizes) + 1))
    folds = np.array([in_fold(list(groups), k, count, origin=Path()) for k in range(count)])
    assert (folds.sum(axis=0) == 1).all() and folds.any(axis=1).all()
    assert all(set(groups[fold]).isdisjoint(groups[~fold]) for fold in folds)
    assert np.ptp(folds.sum(axis=1)) <= sizes.max()


def test_one_video_is_cut_into_consecutive_parts():
    assert in_fold(["a"] * 6, 1, 3, origin=Path()).tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(("index", "count"), [(0, 3), (2, 2), (-1, 2), (0, 1)])
def test_impossible_folds_name_the_dataset(index, count):
    with pytest.raises(InputError, match=rf"roads: cannot take fold {index} of {count}"):
        in_fold(["a", "a", "b"], index, count, origin=Path("roads"))


@pytest.mark.parametrize("kind", [CaltechDataset, CityscapesDataset])
def test_a_fold_is_training_data_that_the_run_never_sees(kind, streets):
    def ids(split, **options):
        root = streets / kind.__name__.removesuffix("Dataset").lower()
        return {frame["img_id"] for frame in kind(data_root=root, split=split, **options).frames()}

    for index in range(2):
        train, val, test = (ids(split, fold=(index, 2)) for split in ("train", "val", "test"))
        assert train and test and test <= ids("train", val_share=0)
        assert test.isdisjoint(train | val | ids("test"))
