"""Which keys a config may have. A setting is heeded or refused, and never dropped in silence."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.registry import DefaultScope

from mmxconn.compat.config_trees import nested_dicts
from mmxconn.errors import InputError

# Those that mmengine's runner gets as they are.
RUNNER_KEYS = {
    *("default_scope", "custom_imports", "optim_wrapper", "param_scheduler", "randomness"),
    *("default_hooks", "custom_hooks", "log_processor", "log_level", "visualizer", "env_cfg"),
    *("experiment_name", "model_wrapper_cfg", "find_unused_parameters", "sync_bn"),
    *("data_preprocessor", "activation_checkpointing", "efficient_conv_bn_eval"),
}
_RUN_KEYS = {"work_dir", "resume", "resume_from", "launcher", "device"}
_COMMON_KEYS = {*RUNNER_KEYS, *_RUN_KEYS, "model", "train_cfg", "load_from"}
JOINT_KEYS = _COMMON_KEYS | {
    *("sources", "source_defaults", "data_root", "num_workers", "single_task", "multi_class"),
    *("variant", "model_from", "inference_scale", "pixel_range", "completion", "frame_cache_gb"),
}
# A stock config's keys that follow from `sources`, and what to set in their place.
_DERIVED = {
    "train_dataloader": "sources.NAME.batch_size, .dataset, .patches or .augment, or num_workers",
    "val_dataloader": "sources.NAME.dataset.val_share or .test_batch_size, or num_workers",
    "test_dataloader": "sources.NAME.dataset or .test_batch_size, or num_workers",
    "val_evaluator": "sources.NAME.metrics",
    "test_evaluator": "sources.NAME.metrics",
    "val_cfg": "train_cfg.val_interval or sources.NAME.splits",
    "test_cfg": "model.test_cfg",
    "compile": "model.precision for speed, as the training loop is not compiled",
    "auto_scale_lr": "optim_wrapper.optimizer.lr",
}
STOCK_KEYS = _COMMON_KEYS | {*_DERIVED, "model_from"}
# Names that people set at the top level, expecting an effect.
_BELONGS_IN = {
    **{key: f"sources.NAME.{key}" for key in ("batch_size", "scale", "patches", "metrics")},
    **{key: f"train_cfg.{key}" for key in ("max_iters", "val_interval", "interval")},
    **{key: f"model.{key}" for key in ("precision", "seg_weight")},
    **dict.fromkeys(("max_epochs", "epochs"), "train_cfg.max_iters"),
    **dict.fromkeys(("train_pipeline", "test_pipeline"), "sources.NAME.augment or .scale"),
    "lr": "optim_wrapper.optimizer.lr",
    "optimizer": "optim_wrapper.optimizer",
    "seed": "randomness.seed",
}
_STOCK_HOOK_KEYS = ("save_best", "rule", "greater_keys", "less_keys")

_BOX_LIMITS = {"nms", "nms_pre", "max_per_img", "min_bbox_size", "score_thr"}
_SAMPLING = {"assigner", "sampler", "allowed_border", "pos_weight", "debug"}
# Upstream looks these up by name, and so would pass over a misspelt one.
_NESTED_KEYS = {
    "model.train_cfg": {"rpn", "rpn_proposal", "rcnn"},
    "model.test_cfg": {"rpn", "rcnn"},
    "env_cfg": {"cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"},
    "optim_wrapper.paramwise_cfg": {
        *("custom_keys", "bypass_duplicate", "bias_lr_mult", "dcn_offset_lr_mult"),
        *(f"{kind}_decay_mult" for kind in ("bias", "norm", "dwconv", "flat")),
    },
}
# A user's own head or constructor may read more than these.
_USUAL_NESTED_KEYS = {
    "model.train_cfg.rpn": _SAMPLING,
    "model.train_cfg.rpn_proposal": _BOX_LIMITS,
    "model.train_cfg.rcnn": _SAMPLING | {"hardest_kept", "calibration"},
    "model.test_cfg.rpn": _BOX_LIMITS,
    "model.test_cfg.rcnn": _BOX_LIMITS | {"reject_thresholds"},
}


def check_options(cfg: Config, options: Iterable[str]) -> None:
    """`options` are dotted keys. A variable has done its work by the time that they apply."""
    known = JOINT_KEYS if "sources" in cfg else STOCK_KEYS
    for option in options:
        if (key := option.partition(".")[0]) not in known:
            raise InputError(f"{cfg.filename}: {option} would have no effect{_advice(key, known)}")


def read_settings(cfg: Config) -> dict[str, Any]:
    """A copy of the config without the user's own variables. A stock config keeps them."""
    is_joint, everything = "sources" in cfg, cfg.to_dict()
    known = JOINT_KEYS if is_joint else STOCK_KEYS
    code = re.sub(r"#.*", "", cfg.text)
    for key, value in everything.items():
        if key in known or value is None:
            continue
        message = f"{cfg.filename}: `{key}` would have no effect{_advice(key, known)}"
        is_read = re.search(rf"\b{re.escape(key)}\b(?!\s*=[^=])", code)
        seems_misspelt = not is_read and _likely_meant(key, known)
        # Upstream's own configs, and any that it has saved, hold idle names such as `conv_cfg`.
        if is_joint and (key in _DERIVED or seems_misspelt):
            raise InputError(message)
        if seems_misspelt or (is_joint and not is_read):
            print_log(message, "current", logging.WARNING)
    if is_joint:
        with naming_mistakes(cfg.filename, "single_task"):
            _check_single_task_keys(everything.get("single_task") or {}, cfg.filename)
    return {key: value for key, value in everything.items() if key in known or not is_joint}


def _check_single_task_keys(single_task: dict, origin: str) -> None:
    known = JOINT_KEYS - _RUN_KEYS - {"single_task", "variant", "model_from", "completion"} | {
        "checkpoint"
    }
    for task, entry in single_task.items():
        if task not in ("det", "seg") or not isinstance(entry, dict | None):
            raise InputError(
                f"{origin}: single_task has {task}={entry!r}; expected det and seg, each like "
                "dict(checkpoint='my.pth') or dict(train_cfg=dict(max_iters=1000))"
            )
        for key in sorted(set(entry or ()) - known - {"_delete_"}):
            raise InputError(
                f"{origin}: single_task.{task}.{key} would have no effect{_advice(key, known)}. "
                "It takes `checkpoint`, and the top-level keys of a config."
            )


def check_nested_keys(settings: dict, origin: str) -> None:
    for path, known in (_NESTED_KEYS | _USUAL_NESTED_KEYS).items():
        is_open = path in _USUAL_NESTED_KEYS or "constructor" in _at(settings, "optim_wrapper")
        for key in sorted(set(_at(settings, path)) - known):
            if _likely_meant(key, known) or not is_open:
                raise InputError(f"{origin}: {path} has `{key}`; it takes {sorted(known)}")
    hook = _at(settings, "default_hooks.checkpoint")
    if hook.get("type") == "CheckpointHook" or any(key in hook for key in _STOCK_HOOK_KEYS):
        raise InputError(
            f"{origin}: a config with `sources` saves each task's best weights by itself, with "
            "MultiTaskCheckpointHook. In place of CheckpointHook's save_best and rule, name the "
            "score as in default_hooks.checkpoint.best=dict(seg='SOURCE/mIoU')."
        )
    for each in nested_dicts(settings.get("param_scheduler")):
        # One with a `monitor` acts on validations.
        is_heeded = each.get("convert_to_iter_based") or "monitor" in each
        if "type" in each and each.get("by_epoch", True) and not is_heeded:
            raise InputError(
                f"{origin}: param_scheduler's {each['type']} counts epochs, and a run has none; "
                "set by_epoch=False, and give its lengths in iterations"
            )
    if _at(settings, "randomness").get("diff_rank_seed") is False:
        raise InputError(f"{origin}: each rank draws its own numbers; drop diff_rank_seed=False")


def _at(settings: Any, path: str) -> dict:
    for key in path.split("."):
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, dict) else {}


def _likely_meant(key: str, known: Collection[str]) -> str | None:
    about_as_long = [name for name in known if abs(len(name) - len(key)) <= 2]
    return next(iter(difflib.get_close_matches(key, about_as_long, cutoff=0.8)), None)


def _advice(key: str, known: Collection[str]) -> str:
    advice = _DERIVED | _BELONGS_IN if "sources" in known else {}
    meant = key if key in advice else _likely_meant(key, {*known, *advice})
    return f"; set {advice.get(meant, meant)}" if meant else ": nothing reads it"


@contextmanager
def naming_mistakes(origin: str, part: str) -> Iterator[None]:
    """Upstream's builders report a misspelt key or type with whatever Python raised."""
    try:
        with DefaultScope.overwrite_default_scope("mmxconn"):
            yield
    except InputError:
        raise
    except (TypeError, KeyError, ValueError, AssertionError, AttributeError) as error:
        raise InputError(f"{origin}: in {part}: {type(error).__name__}: {error}") from error
