"""Refuses a study whose tables would mislead."""

from pathlib import Path

from mmxconn.config.one_task import has_streams
from mmxconn.config.plan import Network, Plan
from mmxconn.errors import InputError

NEEDS_BOTH_TASKS = "a study needs both heads, and boxes and masks to train"


def check_config(plan: Plan, *, cross_validated: bool) -> None:
    network = plan.network
    if len({task for source in network.sources_of("train") for task in source.tasks}) < 2 or (
        len(network.tasks) < 2
    ):
        raise InputError(f"{plan.origin}: {NEEDS_BOTH_TASKS}")
    if not has_streams(network.model):
        raise InputError(
            f"{plan.origin}: has one trunk, and a study compares ways to join two streams. "
            "Inherit from own_data_r18.py for it."
        )
    connect = network.model["backbone"].get("connect")
    if (connect is not None and not connect) or network.loop.get("tasks"):
        raise InputError(
            f"{plan.origin}: is a baseline itself, with connect=[] or train_cfg.tasks, and every "
            "variant would inherit that. Run the study on the cross-connected config."
        )
    if network.load_from or plan.resume_from:
        raise InputError(
            f"{plan.origin}: starts from a joined checkpoint, so no variant would be single-task. "
            "Give each task's start as single_task.det.checkpoint and single_task.seg.checkpoint."
        )
    if cross_validated and any(isinstance(each, Path) for each in plan.single_task.values()):
        raise InputError(
            f"{plan.origin}: its single-task checkpoints may have trained on every fold, so "
            "cross-validation would score training data. Use --seeds, with test sets held out."
        )


def check_variant(plan: Plan, baseline: Plan) -> None:
    if plan.completion and not plan.completion.gaps:
        raise InputError("completion has nothing to add to these sources")
    if _tests(plan.network) != _tests(baseline.network):
        raise InputError("it changes the test sets or metrics, so its scores can't be compared")
    own, others = _step_lengths(plan), _step_lengths(baseline)
    if any(length > others.get(task, 0) for task, length in own.items()):
        raise InputError(
            f"its single-task steps, {own}, are longer than the baseline's, {others}; "
            "set lengths in the config, for all variants"
        )


def _tests(network: Network) -> dict:
    return {s.name: (s.dataset, s.metrics) for s in network.sources_of("test") if s.tasks}


def _step_lengths(plan: Plan) -> dict[str, int]:
    return {network.name: network.loop["max_iters"] for network in plan.networks[:-1]}
