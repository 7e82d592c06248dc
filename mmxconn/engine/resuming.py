"""Restores a training loop, its optimiser and its schedule from a checkpoint."""

import warnings
from typing import Any

from mmxconn.console.log import tell
from mmxconn.engine.distributed import unwrap
from mmxconn.errors import InputError


def restore_training(runner: Any, checkpoint: dict, filename: str) -> None:
    """Unlike mmengine's own, this never evaluates the config text in a checkpoint."""
    meta = checkpoint["meta"]
    if "optimizer" not in checkpoint:
        raise InputError(f"{filename}: holds weights only; resume needs an iter_N.pth")
    if meta["iter"] > runner.max_iters:
        raise InputError(f"{filename}: is past the run's last iteration, {runner.max_iters}")
    if meta.get("world_size", runner.world_size) != runner.world_size:
        runner.logger.warning(
            f"{filename} is from {meta['world_size']} processes, not {runner.world_size}: the "
            "batch size and the order of the data change from here on."
        )
    if runner._randomness_cfg.get("seed") is None:
        runner.set_randomness(**{**runner._randomness_cfg, "seed": meta["seed"]})
    runner.train_loop._epoch, runner.train_loop._iter = meta["epoch"], meta["iter"]
    if runner.has_new_settings:
        _replay_schedule(runner)
        _take_moments(runner, checkpoint, filename)
    else:
        # Which kernel runs the update is this machine's choice, not the checkpoint's.
        kernel = {key: runner.optim_wrapper.defaults.get(key) for key in ("fused", "foreach")}
        for group in checkpoint["optimizer"].get("param_groups", ()):
            group.update({key: value for key, value in kernel.items() if key in group})
        runner.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        states = checkpoint.get("param_schedulers", [])
        for scheduler, state in zip(runner.param_schedulers or [], states, strict=False):
            scheduler.load_state_dict(state)
    runner.message_hub.update_info_dict(meta.get("hook_state", {}))
    tell(f"  Resuming after iteration {runner.iter}")


def _replay_schedule(runner: Any) -> None:
    """The stored rates belong to the old settings, so the new schedule is stepped up to here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a scheduler that steps before its optimiser
        for _ in range(runner.iter):
            for scheduler in runner.param_schedulers or []:
                scheduler.step()


def optimised_weights(runner: Any) -> list[str]:
    """The optimiser's type, then its weights' names in the order that numbers its state."""
    names = {weight: name for name, weight in unwrap(runner.model).named_parameters()}
    optimizer = runner.optim_wrapper.optimizer
    weights = (weight for group in optimizer.param_groups for weight in group["params"])
    return [type(optimizer).__name__, *(names[weight] for weight in weights)]


def _take_moments(runner: Any, checkpoint: dict, filename: str) -> None:
    if checkpoint["meta"]["optimised"] != optimised_weights(runner):
        runner.logger.warning(f"{filename} has another optimiser's moments; these start at zero.")
        return
    fresh = runner.optim_wrapper.state_dict()
    rates = {key: fresh[key] for key in ("param_groups", "base_param_settings") if key in fresh}
    runner.optim_wrapper.load_state_dict({**checkpoint["optimizer"], **rates})
