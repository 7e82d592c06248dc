import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmxconn import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MMXCONN_CACHE", str(tmp_path))
    return tmp_path


def value(number, name="name", version="1"):
    return cache.cached(name, version, lambda: dict(value=np.array(number)))["value"]


def test_a_new_version_replaces_the_old(folder):
    assert [value(1), value(2), value(3, version="2"), value(4)] == [1, 1, 3, 4]
    assert len(list(folder.glob("*.npz"))) == 1


def test_one_builds_and_the_others_read_its_result(folder):
    built = []

    def build():
        built.append(time.sleep(0.1))
        return dict(value=np.array(len(built)))

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: cache.cached("a", "1", build)["value"], range(3)))
    assert results == [1, 1, 1] and len(built) == 1


def test_a_damaged_pickled_or_unwritable_cache_is_passed_over(folder, monkeypatch):
    value(1)
    (path,) = folder.glob("*.npz")
    path.write_bytes(path.read_bytes()[:-30])
    assert value(2) == 2
    np.savez(path, _version="1", value=np.array(7, object))
    assert value(3) == 3
    monkeypatch.setenv("MMXCONN_CACHE", str(path / "below a file"))
    assert [value(4), value(5)] == [4, 5]


def test_pruning_takes_idle_and_surplus_entries_but_no_other_file(folder, monkeypatch):
    days = {"a" * 32: 0, "b" * 32: 1, "c" * 32: 2, "d" * 32: 40, "mine": 40}
    for name, age in days.items():
        (path := folder / f"{name}.npz").write_bytes(bytes(100))
        os.utime(path, (0, time.time() - age * 86400))
    cache.prune(folder)
    assert {path.name[0] for path in folder.iterdir()} == set("abcm")
    monkeypatch.setattr(cache, "MAX_BYTES", 150)
    cache.prune(folder)
    assert {path.name[0] for path in folder.iterdir()} == set("abm")
