"""How many worker processes a data loader gets, and how they start, forked or spawned."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import psutil
from mmengine.device import get_device
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from mmxconn.engine.signals import shield_worker, stop_is_deferred

_MOST_WORKERS = 16
_CORES_THAT_ONE_FEEDS = 4  # where the network runs on the CPU too
_IMAGES_WORTH_A_START = 8
_BYTES_A_WORKER, _SHARED_BYTES_A_WORKER = 2**30, 2**25  # the second is two large batches
_SHARED_MEMORY = Path("/dev/shm")  # 64 MB in a container, unless it was given more
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def worker_count(setting: int | str, images: int | None = None) -> int:
    """For `auto`, what suits this process's part of the machine, and one pass over `images`."""
    if setting != "auto":
        return int(setting)
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    cores = joblib.cpu_count() // processes  # within the affinity mask and a container's quota
    limits = [
        _MOST_WORKERS,
        cores // _CORES_THAT_ONE_FEEDS if get_device() == "cpu" else max(1, cores - 1),
        _memory() // 2 // processes // _BYTES_A_WORKER,
    ]
    if _SHARED_MEMORY.is_dir():
        shared = shutil.disk_usage(_SHARED_MEMORY).free
        limits.append(shared // processes // _SHARED_BYTES_A_WORKER)
    if images is not None:
        limits.append(images // _IMAGES_WORTH_A_START)
    return min(limits)


def _memory() -> int:
    """psutil tells the host's, whatever a container may use of it."""
    texts = (path.read_text().strip() for path in map(Path, _MEMORY_LIMITS) if path.is_file())
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, texts))])


def worker_init_fn(runner: Runner) -> Callable[[int], None]:
    imports = dict(runner.cfg.get("custom_imports") or dict(imports=None))
    return partial(
        _prepare, stop_is_deferred(), imports, runner.cfg.get("default_scope", "mmengine")
    )


def _prepare(deferred: Any, custom_imports: dict, scope: str, worker_id: int) -> None:
    shield_worker(deferred)
    # A spawned worker has only the modules that unpickling its dataset has imported.
    import_modules_from_strings(**custom_imports)
    DefaultScope.get_instance(f"worker_{worker_id}", scope_name=scope)
