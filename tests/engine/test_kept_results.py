import platform
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mmxconn.engine.allocator import ReleaseGapsHook, reuse_freed_memory
from mmxconn.engine.kept_results import KeptResults


def test_results_are_freed_meanwhile_and_come_back_in_order():
    metric = SimpleNamespace(results=[])
    kept, alive = KeptResults(metric), []
    for batch in ([], [0, 1], [2], [], [3, 4]):
        metric.results += [np.array([number]) for number in batch]
        alive += [weakref.ref(each) for each in metric.results[len(alive) :]]
        kept.put_away()
    assert [each() is not None for each in alive] == [True, True, False, False, False]
    kept.put_back()
    assert np.concatenate(metric.results).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told to keep memory")
def test_gaps_between_kept_results_go_back_to_the_system():
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) / 256

    reuse_freed_memory()
    ReleaseGapsHook().after_test_iter(None, batch_idx=15)
    before = resident_megabytes()
    blocks = [np.ones(2**20, np.uint8) for _ in range(100)]
    del blocks[::2]
    ReleaseGapsHook().after_test_iter(None, batch_idx=31)
    assert resident_megabytes() - before < 65
