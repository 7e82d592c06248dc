"""Runs one of mmdet's or mmseg's own configs, as one step on mmengine's loops."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmxconn.compat.best_checkpoints import with_less_keys
from mmxconn.config.plan import Launch
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.cascade import setup as cascade
from mmxconn.engine.checkpoints import local_checkpoint, read_meta
from mmxconn.engine.distributed import on_main_process
from mmxconn.errors import InputError
from mmxconn.models.pretrained import without_pretrained
from mmxconn.training.exported import is_exported
from mmxconn.training.resuming import resumed_checkpoint
from mmxconn.training.run import claimed_work_dir, save_config
from mmxconn.training.runners import runner_config

_TESTING = ("test_dataloader", "test_cfg", "test_evaluator")
_TRAINING = ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler")
_VALIDATION = ("val_dataloader", "val_cfg", "val_evaluator")


@contextmanager
def stock_training(launch: Launch) -> Iterator[MultiTaskRunner]:
    """The runner, for as long as the work dir is this run's."""
    cfg = runner_config(launch, launch.config, launch.work_dir)
    if resumed := resumed_checkpoint(launch):
        without_pretrained(cfg.model)
    elif cfg.get("load_from"):
        read_meta(start := local_checkpoint(cfg.load_from))
    hook = cfg.get("default_hooks", {}).get("checkpoint") or {}
    if hook.get("save_best"):  # mmengine would take a higher miss rate as better
        hook.setdefault("less_keys", with_less_keys("miss_rate"))
    if cascade.has_cascade(cfg):
        cascade.prepare_training(cfg, None)
    cfg.update(dict.fromkeys(_TESTING))
    with claimed_work_dir(launch) as moved:
        on_main_process(lambda: save_config(launch, moved))
        if cfg.get("load_from") and not resumed:
            cfg.load_from = str(moved.get(start.resolve(), start))
        runner = MultiTaskRunner.from_cfg(cfg)
        runner.resume_from = resumed
        yield runner


def stock_testing_runner(
    launch: Launch, checkpoint: str | Path, show_dir: Path | None = None
) -> MultiTaskRunner:
    if is_exported(checkpoint):
        raise InputError(f"{checkpoint}: testing an exported file needs a config with `sources`")
    cfg = runner_config(launch, {**launch.config, "load_from": str(checkpoint)}, launch.work_dir)
    cfg.update(dict.fromkeys(_TRAINING + _VALIDATION))
    if cascade.has_cascade(cfg):
        cascade.prepare_testing(cfg)
    if show_dir:
        if not (hook := cfg.get("default_hooks", {}).get("visualization")):
            raise InputError(f"{launch.origin}: --show-dir needs default_hooks.visualization")
        hook.draw = True
        if cfg.get("default_scope") == "mmseg":  # its hook saves through the visualizer
            hook.interval, cfg.visualizer.save_dir = 1, str(show_dir)
        else:
            hook.test_out_dir = str(show_dir.absolute())
    return MultiTaskRunner.from_cfg(cfg)
