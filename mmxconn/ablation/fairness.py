"""Refuses a study whose tables would mislead."""

from pathlib import Path

from mmengine.config import Config

from mmxconn.apis.train import single_task_steps
from mmxconn.config.derive import model_tasks, used_sources
from mmxconn.errors import InputError
from mmxconn.training.checks import naming_mistakes


def check_config(cfg: Config, *, cross_validated: bool) -> None:
    with naming_mistakes(cfg, "sources"):
        trained = used_sources(cfg, "train") if "sources" in cfg else []
        is_joint = {task for source in trained for task in source.tasks} == {"det", "seg"}
    if not is_joint or len(model_tasks(cfg)) < 2:
        raise InputError(f"{cfg.filename}: a study needs both heads, and boxes and masks to train")
    connect = cfg.model.backbone.get("connect")
    if (connect is not None and not connect) or cfg.train_cfg.get("tasks"):
        raise InputError(
            f"{cfg.filename}: is a baseline itself, with connect=[] or train_cfg.tasks, and every "
            "variant would inherit that. Run the study on the cross-connected config."
        )
    if cfg.get("load_from") or cfg.get("resume_from"):
        raise InputError(
            f"{cfg.filename}: starts from a joined checkpoint, so no variant would be single-task. "
            "Give each task's start as single_task.det.checkpoint and single_task.seg.checkpoint."
        )
    steps = (cfg.get("single_task") or {}).values()
    if cross_validated and any(isinstance(step, dict) and step.get("checkpoint") for step in steps):
        raise InputError(
            f"{cfg.filename}: its single-task checkpoints may have trained on every fold, so "
            "cross-validation would score training data. Use --seeds, with test sets held out."
        )


def check_variant(cfg: Config, baseline: Config) -> None:
    if _tests(cfg) != _tests(baseline):
        raise InputError("it changes the test sets or metrics, so its scores can't be compared")
    own, others = _step_lengths(cfg), _step_lengths(baseline)
    if any(length > others.get(task, 0) for task, length in own.items()):
        raise InputError(
            f"its single-task steps, {own}, are longer than the baseline's, {others}; "
            "set lengths in the config, for all variants"
        )


def _tests(cfg: Config) -> dict:
    return {source.name: (source.dataset, source.metrics) for source in used_sources(cfg, "test")}


def _step_lengths(cfg: Config) -> dict[str, int]:
    steps = single_task_steps(cfg).items()
    return {task: step.train_cfg.max_iters for task, step in steps if not isinstance(step, Path)}
