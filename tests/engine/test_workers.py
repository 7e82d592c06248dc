import multiprocessing
from types import SimpleNamespace

import pytest

from mmxconn.compat.start_method import default_start_method
from mmxconn.engine import workers
from tests.processes import Tool, assert_same_weights


@pytest.mark.parametrize(
    "platform, pythons_default, current, expected",
    [
        ("linux", "fork", None, "fork"),
        ("linux", "forkserver", None, "fork"),  # Python 3.14
        ("linux", "forkserver", "forkserver", "fork"),
        ("linux", "fork", "spawn", "spawn"),
        ("darwin", "spawn", None, "spawn"),
        ("darwin", "spawn", "fork", "fork"),
        ("win32", "spawn", "spawn", "spawn"),
    ],
)
def test_fork_is_only_linuxs_default(monkeypatch, platform, pythons_default, current, expected):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        patch.setattr(multiprocessing, "get_all_start_methods", lambda: [pythons_default])
        patch.setattr(multiprocessing, "get_start_method", lambda allow_none: current)
        assert default_start_method() == expected


@pytest.mark.slow
def test_spawned_workers_outlive_a_signal_and_give_the_same_weights(faulty_config, tmp_path):
    seen = tmp_path / "seen.txt"
    (config := tmp_path / "probed.py").write_text(
        f"_base_ = {str(faulty_config)!r}\nsingle_task = None\n"
        "custom_imports = dict(imports=['tests.engine.faults', 'tests.engine.worker_probe'])\n"
        "train_cfg = dict(max_iters=4, interval=1)\n"
        "sources = dict(\n"
        f"    caltech=dict(augment=[dict(type='WorkerProbe', path={str(seen)!r})]),\n"
        "    cityscapes=dict(splits=['train']),\n"
        ")\n"
    )
    spawn = ("--cfg-options", "num_workers=1", "env_cfg.mp_cfg.mp_start_method=spawn")
    stopped, plain = (["train", config, "--work-dir", tmp_path / each] for each in "ab")

    # The signal comes while both the training and the validation loader have a worker.
    output = Tool(*stopped, *spawn, FAULT="sigterm:joint:val").wait(143)
    assert "Traceback" not in output
    assert seen.read_text() == "spawn mmxconn True"

    Tool(*plain).wait()
    assert_same_weights(tmp_path / "a/iter_4.pth", tmp_path / "b/final.pth")


@pytest.mark.parametrize(
    "device, cores, processes, limit, images, expected",
    [
        ("cpu", 2, 1, "max", None, 0),
        ("cpu", 16, 2, "max", None, 2),
        ("cuda", 1, 1, "max", None, 1),
        ("cuda", 8, 1, "max", None, 7),
        ("cuda", 64, 8, "max", None, 7),
        ("cuda", 128, 1, "max", None, 16),
        ("cuda", 128, 1, 8 * 2**30, None, 4),
        ("cuda", 128, 1, "max", 20, 2),
    ],
)
def test_workers_suit_the_machine(
    monkeypatch, tmp_path, device, cores, processes, limit, images, expected
):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(workers, "_MEMORY_LIMITS", [tmp_path / "memory.max"])
    monkeypatch.setattr(workers, "_SHARED_MEMORY", tmp_path / "absent")
    monkeypatch.setattr(workers, "get_device", lambda: device)
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**40))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert workers.worker_count("auto", images) == expected
    assert workers.worker_count(3, images) == 3
