"""Prepares a data loader's worker processes, whether they are forked or spawned."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from mmxconn.engine.signals import shield_worker, stop_is_deferred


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
