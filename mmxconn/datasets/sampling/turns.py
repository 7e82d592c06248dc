"""Which source each iteration draws from."""

from bisect import bisect_right
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from mmxconn.errors import InputError

DEFAULT_INTERVAL = 100


def counts_by_source(
    setting: str, values: int | Mapping[str, int], datasets: Mapping[str, Any]
) -> dict[str, int]:
    """For each source: the number under its name, else under its task's, else under `default`."""
    given = dict(values) if isinstance(values, Mapping) else {"default": values}
    counts = {}
    for name, dataset in datasets.items():
        keys = [key for key in (name, *getattr(dataset, "tasks", ()), "default") if key in given]
        counts[name] = given[keys[0]] if keys else 0
        if not isinstance(counts[name], int) or counts[name] < 1:
            raise InputError(f"{setting} is {values}; expected a whole number above 0 for {name}")
    return counts


class Turns:
    """The sources take turns in rounds. One of less than the greatest weight sits some rounds out.

    Args:
        interval: Iterations in a turn: one number, or one for each source. With None, a round is
            one iteration, which draws from all of the round's sources.
        weights: By default 1 for each source.
    """

    def __init__(
        self,
        datasets: Mapping[str, Any],
        interval: int | Mapping[str, int] | None,
        weights: Mapping[str, float] | None = None,
    ) -> None:
        for name, dataset in datasets.items():
            if len(dataset) == 0:
                raise InputError(f"the source {name} has no training frames")
        self.are_together = interval is None
        self.lengths = counts_by_source("interval", 1 if interval is None else interval, datasets)
        given = {name: (weights or {}).get(name, 1) for name in datasets}
        self.shares = {
            name: Fraction(weight / max(given.values())).limit_denominator(10**6)
            for name, weight in given.items()
        }

    def at(self, iteration: int) -> dict[str, int]:
        """The sources of an iteration, each with the number of batches that it gave before."""
        before, after = self.batches(iteration), self.batches(iteration + 1)
        return {name: count for name, count in before.items() if after[name] > count}

    def batches(self, iterations: int) -> dict[str, int]:
        """How many each source gives in the first `iterations`."""
        if self.are_together:
            return self._in_rounds(iterations)
        rounds = bisect_right(range(1, iterations + 1), iterations, key=self._length_of)
        counts, left = self._in_rounds(rounds), iterations - self._length_of(rounds)
        for name, with_next_round in self._in_rounds(rounds + 1).items():
            taken = min(left, with_next_round - counts[name])
            counts[name], left = counts[name] + taken, left - taken
        return counts

    def _in_rounds(self, rounds: int) -> dict[str, int]:
        return {
            name: -(-rounds * share.numerator // share.denominator) * self.lengths[name]
            for name, share in self.shares.items()
        }

    def _length_of(self, rounds: int) -> int:
        return sum(self._in_rounds(rounds).values())
