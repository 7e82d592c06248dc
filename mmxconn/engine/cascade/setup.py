"""Completes a config whose model has a `ChainedCascadeRoIHead`, so that users need not."""

import copy
from collections.abc import Callable, Iterator

from mmengine.config import Config
from mmengine.registry import Registry

from mmxconn.datasets.base import FrameDataset
from mmxconn.engine.cascade.hooks import CascadeCalibrationHook, CascadeReportHook
from mmxconn.engine.cascade.thresholds import Calibration
from mmxconn.errors import InputError
from mmxconn.models import ChainedCascadeRoIHead
from mmxconn.registry import DATASETS, HOOKS, MODELS

_SCALES = "learned_chain_scale"
_WHICH_IMAGES = ("data_root", "ann_file", "data_prefix", "split", "indices")


def has_cascade(cfg: Config) -> bool:
    return _is_a(cfg.model.get("roi_head") or {}, MODELS, ChainedCascadeRoIHead)


def calibration_of(model: dict) -> Calibration | None:
    """None for a model that has no cascade, or doesn't calibrate it."""
    settings = ((model.get("train_cfg") or {}).get("rcnn") or {}).get("calibration", {})
    is_cascade = _is_a(model.get("roi_head") or {}, MODELS, ChainedCascadeRoIHead)
    return Calibration.from_config(settings) if is_cascade and settings is not None else None


def _is_a(settings: dict, registry: Registry, base: type) -> bool:
    kind = settings.get("type")
    kind = registry.get(kind) if isinstance(kind, str) else kind
    return isinstance(kind, type) and issubclass(kind, base)


def prepare_training(cfg: Config, val_splits: list[dict] | None, views: int | None = None) -> None:
    """A config with `sources` gives its held-out datasets, and the `views` that it can afford."""
    _spare_scales_weight_decay(cfg)
    if own_hooks := _hooks(cfg, CascadeCalibrationHook):
        for dataset in own_hooks[0].get("datasets", ()):
            _check_is_unused(cfg, dataset)
        return
    if (calibration := calibration_of(cfg.model)) is None:
        return
    if calibration.dataset is not None:
        _check_is_unused(cfg, calibration.dataset)
        datasets, views = [calibration.dataset], None
    elif val_splits is not None:
        datasets = val_splits
    else:
        # Not the validation set, which in most stock configs is the test set.
        datasets = _hold_out(cfg, calibration.held_out_share)
    _add_hook(cfg, "CascadeCalibrationHook", datasets=datasets, views=views)


def prepare_testing(cfg: Config) -> None:
    if not _hooks(cfg, CascadeReportHook):
        _add_hook(cfg, "CascadeReportHook")


def _hooks(cfg: Config, kind: type) -> list[dict]:
    return [hook for hook in cfg.get("custom_hooks") or () if _is_a(hook, HOOKS, kind)]


def _add_hook(cfg: Config, name: str, **settings: object) -> None:
    cfg.custom_hooks = [*(cfg.get("custom_hooks") or ()), dict(type=f"mmxconn.{name}", **settings)]


def _spare_scales_weight_decay(cfg: Config) -> None:
    paramwise = dict(cfg.optim_wrapper.get("paramwise_cfg") or {})
    keys = dict(paramwise.get("custom_keys") or {})
    # mmengine applies only the longest key that fits, so the head's own has to be repeated.
    # It refuses a `decay_mult` where the optimiser's decay is left at its default.
    keys.setdefault(_SCALES, {**keys.get("roi_head", {}), "weight_decay": 0.0})
    cfg.optim_wrapper.paramwise_cfg = {**paramwise, "custom_keys": keys}


def _leaves(dataset: dict) -> Iterator[dict]:
    """The datasets that list images, under any wrappers that repeat, join or mix them."""
    inner = [dataset["dataset"]] if "dataset" in dataset else dataset.get("datasets")
    if not isinstance(inner, list | tuple):
        yield dataset
        return
    for each in inner:
        yield from _leaves(each)


def _with_leaves(dataset: dict, change: Callable[[dict], dict]) -> dict:
    if "dataset" in dataset:
        return {**dataset, "dataset": _with_leaves(dataset["dataset"], change)}
    if "datasets" in dataset:
        return {**dataset, "datasets": [_with_leaves(each, change) for each in dataset["datasets"]]}
    return change(dataset)


def _datasets_of(cfg: Config, split: str) -> list[dict]:
    dataset = (cfg.get(f"{split}_dataloader") or {}).get("dataset")
    return list(_leaves(dataset)) if dataset else []


def _hold_out(cfg: Config, share: float) -> list[dict]:
    """Take images out of `cfg`'s training data, and return the configs that load just those."""
    evaluated = _datasets_of(cfg, "test") + _datasets_of(cfg, "val")
    if not evaluated:
        raise InputError(
            f"{cfg.filename}: the cascade calibrates with the test pipeline, but there is no "
            "test_dataloader. Add one, or set model.train_cfg.rcnn.calibration to a dict with a "
            "`dataset`, or to None."
        )

    def part(dataset: dict, held_out: bool = False) -> dict:
        return dict(
            type="mmxconn.calibration_split", dataset=dataset, share=share, held_out=held_out
        )

    # A training filter would hide the small objects, which a test has and which score lowest.
    as_in_test = dict(pipeline=evaluated[0].get("pipeline", []), filter_cfg=None)
    parts = [part({**each, **as_in_test}, True) for each in _datasets_of(cfg, "train")]
    # Below the wrappers, so that a mosaic can't draw held-out images either.
    cfg.train_dataloader.dataset = _with_leaves(cfg.train_dataloader.dataset, part)
    return copy.deepcopy(parts)


def _check_is_unused(cfg: Config, calibration_set: dict) -> None:
    for dataset in _leaves(calibration_set):
        is_own = _is_a(dataset, DATASETS, FrameDataset)
        if is_own and (split := dataset.get("split", "train")) != "val":
            raise InputError(f"calibration.dataset has split={split!r}; expected 'val'")
        for split in ("train", "test"):
            for other in _datasets_of(cfg, split):
                if all(dataset.get(key) == other.get(key) for key in _WHICH_IMAGES):
                    raise InputError(
                        f"{cfg.filename}: calibration.dataset is the {split}_dataloader's. It has "
                        "to be data that is neither trained nor tested on."
                    )
