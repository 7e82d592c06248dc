"""Sets a variant's length, so that it trains on no task for longer than the baseline does."""

import copy
from bisect import bisect_left
from collections.abc import Callable

from mmxconn.compat.config_trees import merged, nested_dicts
from mmxconn.config.plan import Network, Plan
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL, Turns
from mmxconn.errors import InputError

_LONGEST_RUN = 2**31
# The arguments of mmengine's schedulers that count iterations.
_ITERATION_KEYS = {"begin", "end", "milestones", "T_max", "step_size", "total_steps", "periods"}


def updates_by_task(network: Network) -> dict[str, int]:
    """How many of its iterations have each tuned task's loss."""
    return _update_counter(network)(network.loop["max_iters"])


def _update_counter(network: Network) -> Callable[[int], dict[str, int]]:
    sources = network.tuned_sources
    turns = Turns(
        {source.name: source.frames("train") for source in sources},
        network.loop.get("interval", DEFAULT_INTERVAL),
        network.source_weights(),
    )

    def updates(iterations: int) -> dict[str, int]:
        batches, total = turns.batches(iterations), max if turns.are_together else sum
        return {
            task: total(counts)
            for task in network.tuned_tasks
            if (
                counts := [
                    batches[source.name] for source in sources if task in network.tasks_of(source)
                ]
            )
        }

    return updates


def with_updates_of(plan: Plan, baseline: dict[str, int]) -> dict:
    """The config of the longest run within the baseline's updates, with its schedule to fit."""
    updates = _update_counter(plan.network)

    def is_too_long(length: int) -> bool:
        return any(count > baseline[task] for task, count in updates(length).items())

    length = bisect_left(range(_LONGEST_RUN), True, key=is_too_long) - 1
    for task, count in updates(length).items():
        if not count and (baseline[task] or not length):
            raise InputError(
                f"it would never train on {task} within the baseline's updates, {baseline}; "
                "shorten train_cfg.interval, or raise train_cfg.max_iters"
            )
    is_as_long = length == plan.network.loop["max_iters"]
    return plan.config if is_as_long else _stretched(plan.config, length)


def _stretched(config: dict, length: int) -> dict:
    before, schedulers = config["train_cfg"]["max_iters"], config.get("param_scheduler")
    config = merged(config, dict(train_cfg=dict(max_iters=length)))
    # The single-task steps inherit both settings, and have to stay the baseline's.
    for step in filter(lambda step: step is not None, (config.get("single_task") or {}).values()):
        step.setdefault("train_cfg", {}).setdefault("max_iters", before)
        if schedulers:
            step.setdefault("param_scheduler", copy.deepcopy(schedulers))

    def scaled(count: int) -> int:
        return count and max(1, round(count * length / before))

    for scheduler in nested_dicts(config.get("param_scheduler")):
        for key in _ITERATION_KEYS & set(scheduler):
            is_list = isinstance(value := scheduler[key], list | tuple)
            scheduler[key] = list(map(scaled, value)) if is_list else scaled(value)
    return config
