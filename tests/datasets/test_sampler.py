import itertools
from collections import Counter

import numpy as np
import pytest

from mmxconn.datasets import IntervalSwitchSampler, MultiSourceDataset
from mmxconn.errors import InputError


class Frames:
    """Every fifth frame has a valid box; the others have an ignore region."""

    metainfo = {}

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def get_data_info(self, index):
        return dict(instances=[dict(ignore_flag=index % 5 != 0)])


def sampler(sizes, rank=0, world_size=1, **options):
    dataset = MultiSourceDataset(datasets={name: Frames(size) for name, size in sizes.items()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmxconn.datasets.sampling.sampler.get_dist_info", lambda: (rank, world_size))
        return IntervalSwitchSampler(dataset=dataset, **{"batch_sizes": 1, **options})


def first(batches, count):
    return list(itertools.islice(batches, count))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a" * 100 + "b" * 100 + "a" * 100),
        (dict(interval=1), "ababab"),
        (dict(interval=dict(a=3, b=1)), "aaabaaab"),
    ],
)
def test_switching_schedule(options, expected):
    batches = first(sampler(dict(a=7, b=9), batch_sizes=dict(a=2, b=3), **options), len(expected))
    sources = ["".join(draw.source for draw in batch) for batch in batches]
    assert sources == [dict(a="aa", b="bbb")[name] for name in expected]


def test_without_an_interval_every_iteration_has_every_source():
    for batch in first(sampler(dict(a=7, b=9), interval=None), 5):
        assert [draw.source for draw in batch] == ["a", "b"]


@pytest.mark.parametrize("seed", range(25))
def test_ranks_share_the_source_split_the_frames_and_can_seek(seed):
    random = np.random.default_rng(seed)
    world_size, batch_size = random.integers(1, 4, 2).tolist()
    sizes = {name: 2 * world_size * batch_size + int(random.integers(9)) for name in "ab"}
    interval = {name: int(random.integers(1, 6)) for name in "ab"}
    options = dict(batch_sizes=batch_size, interval=interval, seed=seed)
    ranks = [first(sampler(sizes, rank, world_size, **options), 200) for rank in range(world_size)]
    seen = {name: np.zeros(size) for name, size in sizes.items()}
    for batches in zip(*ranks, strict=True):
        draws = [draw for batch in batches for draw in batch]
        assert len({draw.source for draw in draws}) == 1
        assert (
            len({draw.frame for draw in draws}) == len({draw.seed for draw in draws}) == len(draws)
        )
        seen[draws[0].source][[draw.frame for draw in draws]] += 1
        assert np.ptp(seen[draws[0].source]) <= 1  # no frame comes again before all have come

    resumed = sampler(sizes, 0, world_size, **options)
    resumed.seek(137)
    assert first(resumed, 20) == ranks[0][137:157]


def test_order_follows_the_seed_and_changes_each_epoch():
    one, again, other = (first(sampler(dict(a=30), seed=seed), 60) for seed in (1, 1, 2))
    assert one == again != other
    assert [batch[0].frame for batch in one[:30]] != [batch[0].frame for batch in one[30:]]


def test_positive_share_is_exact_and_ignore_regions_dont_count():
    batches = first(sampler(dict(a=50), positive_shares=dict(a=0.5)), 80)
    counts = Counter(batch[0].frame for batch in batches)
    assert counts == {frame: 4 if frame % 5 == 0 else 1 for frame in range(50)}


@pytest.mark.parametrize(
    "options", [dict(interval=0), dict(interval=dict(a=2)), dict(batch_sizes=1.5)]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match="expected a whole number above 0"):
        sampler(dict(a=3, b=3), **options)


def test_every_rank_gets_its_share_of_positives():
    for rank in range(2):
        batches = first(sampler(dict(a=50), rank, 2, positive_shares=dict(a=0.5)), 20)
        assert sum(batch[0].frame % 5 == 0 for batch in batches) == 10
