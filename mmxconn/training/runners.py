"""Builds the runner for one training step or one test, from a joint config or a stock one."""

import copy
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.hooks import CheckpointHook

from mmxconn.config import derive
from mmxconn.config.run_settings import settings_to_resume
from mmxconn.engine import MultiTaskRunner
from mmxconn.engine.allocator import reuse_freed_memory
from mmxconn.engine.cascade import setup as cascade_setup
from mmxconn.engine.hooks.checkpoint import LOWER_IS_BETTER
from mmxconn.models.precision import compute_dtype


def _drop(cfg: Config, *keys: str) -> None:
    for key in keys:
        cfg.pop(key, None)


def without_pretrained(settings: Any) -> None:
    """For a model that a checkpoint is about to fill: nothing needs downloading."""
    if isinstance(settings, dict):
        kind = str(settings.get("type")).rpartition(".")[2]
        if "pretrained" in settings or kind.startswith(
            ("CrossConnected", "VGGStream", "ResNetStream")
        ):
            settings["pretrained"] = None
        for value in settings.values():
            without_pretrained(value)


def _fit_optimizer(cfg: Config) -> None:
    device = torch.device(get_device())
    optimizer = cfg.optim_wrapper.optimizer
    if compute_dtype(cfg.model.get("precision", "auto"), device) == torch.float16:
        # Small gradients vanish in fp16 without scaling; bf16 has fp32's range.
        cfg.optim_wrapper.update(type="mmxconn.ScaledOptimWrapper")
    # Fused SGD is left out: it fails when a task's first gradients arrive after the other's.
    can_fuse = device.type in ("cpu", "cuda") and torch.__version__ >= "2.4"
    if can_fuse and optimizer.type in ("Adam", "AdamW") and "foreach" not in optimizer:
        optimizer.setdefault("fused", True)


def _held_out_boxes(cfg: Config) -> list[dict]:
    return [s.dataset_cfg("val") for s in derive.used_sources(cfg, "val") if "det" in s.tasks]


def training_runner(cfg: Config) -> MultiTaskRunner:
    reuse_freed_memory()
    if "sources" in cfg:
        settings = settings_to_resume(cfg)
        cfg = derive.for_training(cfg)
        cfg.checkpoint_meta.settings = settings
        _fit_optimizer(cfg)
    else:
        cfg = copy.deepcopy(cfg)
        hook = cfg.get("default_hooks", {}).get("checkpoint") or {}
        if hook.get("save_best"):  # mmengine would take a higher miss rate as better
            hook.setdefault("less_keys", [*CheckpointHook._default_less_keys, *LOWER_IS_BETTER])
    if cascade_setup.has_cascade(cfg):
        cascade_setup.prepare_training(cfg, _held_out_boxes(cfg) if "sources" in cfg else None)
    _drop(cfg, "test_dataloader", "test_cfg", "test_evaluator")
    return MultiTaskRunner.from_cfg(cfg)


def testing_runner(cfg: Config, checkpoint: str) -> MultiTaskRunner:
    reuse_freed_memory()
    cfg = derive.for_testing(cfg) if "sources" in cfg else copy.deepcopy(cfg)
    _drop(cfg, "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler")
    _drop(cfg, "val_dataloader", "val_cfg", "val_evaluator", "resume_from")
    cfg.update(dict(load_from=checkpoint, resume=False))
    if cascade_setup.has_cascade(cfg):
        cascade_setup.prepare_testing(cfg)
    return MultiTaskRunner.from_cfg(cfg)
