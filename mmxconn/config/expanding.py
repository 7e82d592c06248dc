"""Turns `variant` and `model_from` into the settings that they stand for."""

import copy
from typing import Any

from mmengine.config import Config

from mmxconn.compat.config_trees import merged, nested_dicts
from mmxconn.config.upstream_models import joined_model
from mmxconn.errors import InputError


def overlaid(cfg: Config, overlay: dict) -> Config:
    """A copy, changed as it would be by a child config that holds `overlay`."""
    return Config(merged(cfg.to_dict(), overlay), filename=cfg.filename, cfg_text=cfg.text)


def expanded(cfg: Config) -> Config:
    cfg = with_own_variant(cfg)
    if configs := cfg.pop("model_from", None):
        if "type" in (own := cfg.get("model") or {}):
            raise InputError(
                f"{cfg.filename}: has model_from, and a whole `model` too. To drop an inherited "
                "one, set model = dict(_delete_=True)."
            )
        cfg.model = merged(joined_model(configs, cfg), own)
        _drop_delete_marks(cfg.model)
    return cfg


def with_own_variant(cfg: Config) -> Config:
    cfg = copy.deepcopy(cfg)
    # A `package::` base tags each outermost `type` with its scope. NMS fails on that tag.
    for each in nested_dicts([cfg[key] for key in cfg]):
        # It takes the package's name for the scope, although our VOC configs are in mmdet's.
        if each.get("_scope_") in (cfg.get("default_scope"), "mmxconn"):
            each.pop("_scope_", None)
    variant = cfg.pop("variant", None) if "sources" in cfg else None  # a stock config's is its own
    return with_variant(cfg, variant) if variant else cfg


def with_variant(cfg: Config, variant: dict) -> Config:
    """A variant has a key of its own in a config, because two bases can't both set `model`."""
    if "completion" in variant and not cfg.get("completion"):  # mmengine won't merge into None
        cfg = overlaid(cfg, dict(completion=dict(_delete_=True)))
    cfg = overlaid(cfg, variant)
    # mmengine leaves the mark where there was nothing to delete. These keys are merged later.
    later = {"single_task", "multi_class", *["model"] * ("model_from" in cfg)}
    _drop_delete_marks([cfg[key] for key in set(variant) - later])
    return cfg


def _drop_delete_marks(settings: Any) -> None:
    for each in nested_dicts(settings):
        each.pop("_delete_", None)
