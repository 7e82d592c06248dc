"""Decides which frames each iteration trains on."""

import itertools
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.sampling.seeding import derive_seed
from mmxconn.datasets.sampling.shuffling import Interleaved, Shuffled
from mmxconn.datasets.sampling.sources import Draw, MultiSourceDataset
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL, Turns, counts_by_source
from mmxconn.errors import InputError
from mmxconn.registry import DATA_SAMPLERS


def _frames_with_boxes(source: Any) -> set[int]:
    if isinstance(source, FrameDataset):
        return set(source.counted_boxes()[0].tolist())
    listed = (source.get_data_info(index).get("instances", ()) for index in range(len(source)))
    return {index for index, boxes in enumerate(listed) if not all(b["ignore_flag"] for b in boxes)}


@DATA_SAMPLERS.register_module()
class IntervalSwitchSampler(Sampler):
    """An endless batch sampler in which the sources take turns.

    A batch is a function of the seed, the iteration and the rank. All ranks are on the same source,
    with different frames, and `seek` costs nothing.

    Args:
        batch_sizes: Frames for each rank and iteration: one number, or one for each source.
        interval: Iterations in a turn, likewise. With None every iteration draws from all sources.
        weights: How many turns each source gets, against the others.
        positive_shares: For a source, the share of its frames that are to hold a valid box.
    """

    def __init__(
        self,
        *,
        dataset: MultiSourceDataset,
        batch_sizes: int | Mapping[str, int],
        interval: int | Mapping[str, int] | None = DEFAULT_INTERVAL,
        weights: Mapping[str, float] | None = None,
        positive_shares: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> None:
        names = list(dataset.datasets)
        self.rank, self.world_size = get_dist_info()
        self.batch_sizes = counts_by_source("batch_size", batch_sizes, dataset.datasets)
        self.turns = Turns(dataset.datasets, interval, weights)
        self.dataset = dataset
        self.start = 0
        # Keyed by name, so that a source's frames don't change when another source is added.
        self.seeds = {name: derive_seed(seed, zlib.crc32(name.encode())) for name in names}
        self.orders = {name: self._order(name, (positive_shares or {}).get(name)) for name in names}

    def _order(self, name: str, positive_share: float | None) -> Shuffled | Interleaved:
        source = self.dataset.datasets[name]

        def shuffled(frames: list[int], stream: int) -> Shuffled:
            window = self.batch_sizes[name] * self.world_size
            return Shuffled(frames, seed=derive_seed(self.seeds[name], stream), window=window)

        frames = list(range(len(source)))
        if positive_share is None:
            return shuffled(frames, 0)
        if not 0 < positive_share <= 1:
            raise InputError(f"positive_share of {name} is {positive_share}; expected 0 to 1")
        with_boxes = _frames_with_boxes(source)
        positive, negative = sorted(with_boxes), sorted(set(frames) - with_boxes)
        if not positive or not negative:
            return shuffled(frames, 0)
        return Interleaved(shuffled(positive, 0), shuffled(negative, 1), share=positive_share)

    def draws(self, iteration: int) -> list[Draw]:
        draws = []
        for name, batches_before in self.turns.at(iteration).items():
            size = self.batch_sizes[name]
            # Ranks take turns at each slot, or one of them might get every frame without a box.
            slot = (self.rank + batches_before) % self.world_size
            first = (batches_before * self.world_size + slot) * size
            for position in range(first, first + size):
                seed = derive_seed(self.seeds[name], 2, position)
                draws.append(Draw(name, self.orders[name][position], seed))
        return draws

    def seek(self, iteration: int) -> None:
        self.start = iteration

    def __iter__(self) -> Iterator[list[Draw]]:
        return map(self.draws, itertools.count(self.start))

    def __len__(self) -> int:
        """Iterations in one pass over every source. mmengine's logger asks; nothing ends there."""
        return sum(
            -(-len(source) // (self.batch_sizes[name] * self.world_size))
            for name, source in self.dataset.datasets.items()
        )
