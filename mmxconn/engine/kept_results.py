"""Holds metrics' results aside until they are scored. `allocator.release_gaps` says why."""

import pickle
from tempfile import SpooledTemporaryFile

from mmengine.evaluator import BaseMetric

_BYTES_IN_MEMORY = 2**24  # more go to a temporary file


class KeptResults:
    """One metric's, in one buffer. Meanwhile its own list has None in their places."""

    def __init__(self, metric: BaseMetric) -> None:
        self._metric = metric
        self._buffer = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 (`put_back` closes it)
        self._first = self._next = 0

    def put_away(self) -> None:
        """Call after each batch. The first one's stay, since a metric may keep its sums there."""
        results = self._metric.results
        if not self._next:
            self._first = self._next = len(results)
        for index in range(self._next, len(results)):
            pickle.dump(results[index], self._buffer)
            results[index] = None
        self._next = len(results)

    def put_back(self) -> None:
        self._buffer.seek(0)
        for index in range(self._first, self._next):
            self._metric.results[index] = pickle.load(self._buffer)
        self._buffer.close()
