"""Sets a variant's length, so that it trains on no task for longer than the baseline does."""

from bisect import bisect_left
from typing import Any

from mmengine.config import Config

from mmxconn.apis.config_files import overlaid
from mmxconn.config.derive import tuned_sources, tuned_tasks
from mmxconn.datasets.sampling.sampler import DEFAULT_INTERVAL, counts_by_source
from mmxconn.errors import InputError

# The arguments of mmengine's schedulers that count iterations.
_ITERATION_KEYS = {"begin", "end", "milestones", "T_max", "step_size", "total_steps", "periods"}

Turns = list[tuple[set[str], int]]  # one round: each turn's tasks, and its length


def updates_by_task(cfg: Config) -> dict[str, int]:
    """How many of the joined step's iterations have each tuned task's loss."""
    return _updates(_turns(cfg), cfg.train_cfg.max_iters)


def with_updates_of(cfg: Config, baseline: dict[str, int]) -> Config:
    """The longest run within the baseline's updates, with its schedule stretched to fit."""
    turns = _turns(cfg)

    def is_too_long(length: int) -> bool:
        return any(count > baseline[task] for task, count in _updates(turns, length).items())

    bound = (max(baseline.values()) + 1) * sum(length for _, length in turns)
    length = bisect_left(range(bound + 1), True, key=is_too_long) - 1
    for task, count in _updates(turns, length).items():
        if not count and (baseline[task] or not length):
            raise InputError(
                f"it would never train on {task} within the baseline's updates, {baseline}; "
                "shorten train_cfg.interval, or raise train_cfg.max_iters"
            )
    return cfg if length == cfg.train_cfg.max_iters else _stretched(cfg, length)


def _turns(cfg: Config) -> Turns:
    sources = {source.name: source for source in tuned_sources(cfg)}
    tasks = {name: set(source.tasks) & set(tuned_tasks(cfg)) for name, source in sources.items()}
    interval = cfg.train_cfg.get("interval", DEFAULT_INTERVAL)
    if interval is None:
        return [(set().union(*tasks.values()), 1)]
    lengths = counts_by_source("interval", interval, sources)
    return [(tasks[name], length) for name, length in lengths.items()]


def _updates(turns: Turns, iterations: int) -> dict[str, int]:
    rounds, left = divmod(iterations, sum(length for _, length in turns))
    counts: dict[str, int] = {}
    for tasks, length in turns:
        for task in sorted(tasks):
            counts[task] = counts.get(task, 0) + rounds * length + min(left, length)
        left = max(0, left - length)
    return counts


def _stretched(cfg: Config, length: int) -> Config:
    before, schedulers = cfg.train_cfg.max_iters, cfg.get("param_scheduler")
    cfg = overlaid(cfg, dict(train_cfg=dict(max_iters=length)))
    # The single-task steps inherit both settings, and have to stay the baseline's.
    for step in filter(lambda step: step is not None, (cfg.get("single_task") or {}).values()):
        step.setdefault("train_cfg", {})
        step["train_cfg"].setdefault("max_iters", before)
        if schedulers:
            step.setdefault("param_scheduler", schedulers)
    if schedulers:
        cfg.param_scheduler = _scaled(schedulers, length / before)
    return cfg


def _scaled(value: Any, factor: float, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _scaled(item, factor, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_scaled(item, factor, key) for item in value]
    return max(1, round(value * factor)) if key in _ITERATION_KEYS and value else value
