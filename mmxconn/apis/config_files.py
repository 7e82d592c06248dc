"""Reads a config, and applies the command line to it."""

import copy
import warnings
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from mmxconn.config.upstream_models import joined_model
from mmxconn.errors import InputError


def load_config(
    path: str | Path, options: dict[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    """`options` has dotted keys, as `--cfg-options` does."""
    # A `package::` base makes mmengine import this, and the warning is no concern of the user's.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    try:
        # mmengine prints a config several times a run, and reformatting it takes a second each.
        cfg = Config.fromfile(str(path), format_python_code=False)
        cfg = _with_own_variant(cfg)
        cfg.merge_from_dict(options or {})
        cfg = expanded(cfg)
    except InputError:
        raise
    except Exception as error:  # a config is a program, and can raise anything
        raise InputError(f"{path}: cannot read this config: {error}") from error
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(path).stem))
    return cfg


def expanded(cfg: Config) -> Config:
    """A copy in which `variant` and `model_from` have become the settings that they stand for."""
    cfg = _with_own_variant(cfg)
    if configs := cfg.pop("model_from", None):
        if "type" in (own := cfg.get("model") or {}):
            raise InputError(
                f"{cfg.filename}: has model_from, and a whole `model` too. To drop an inherited "
                "one, set model = dict(_delete_=True)."
            )
        cfg.model = merged(joined_model(configs, cfg), own)
        _drop_delete_marks(cfg.model)
    return cfg


def _with_own_variant(cfg: Config) -> Config:
    cfg = copy.deepcopy(cfg)
    _drop_scope(cfg._cfg_dict, cfg.get("default_scope"))
    variant = cfg.pop("variant", None) if "sources" in cfg else None  # a stock config's is its own
    return with_variant(cfg, variant) if variant else cfg


def with_variant(cfg: Config, variant: dict) -> Config:
    """A variant has a key of its own in a config, because two bases can't both set `model`."""
    cfg = overlaid(cfg, variant)
    # mmengine leaves the mark where there was nothing to delete. These keys are merged later.
    later = {"single_task", "multi_class", *["model"] * ("model_from" in cfg)}
    for key in set(variant) - later:
        _drop_delete_marks(cfg[key])
    return cfg


def _drop_delete_marks(settings: Any) -> None:
    if isinstance(settings, dict):
        settings.pop("_delete_", None)
        for each in settings.values():
            _drop_delete_marks(each)


def _drop_scope(settings: Any, scope: str | None) -> None:
    """A `package::` base tags each outermost `type` with its scope. NMS fails on that tag."""
    if isinstance(settings, dict):
        if settings.get("_scope_") == scope:
            settings.pop("_scope_", None)
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for each in settings:
            _drop_scope(each, scope)


def merged(base: dict, overlay: dict) -> dict:
    """A copy of `base`, changed as it would be by a child config that holds `overlay`."""
    child, parent = (ConfigDict(copy.deepcopy(each)) for each in (overlay, base))
    return Config._merge_a_into_b(child, parent).to_dict()


def overlaid(cfg: Config, overlay: dict) -> Config:
    settings = merged(cfg.to_dict(), overlay)
    return Config(settings, filename=cfg.filename, cfg_text=cfg.text, format_python_code=False)
