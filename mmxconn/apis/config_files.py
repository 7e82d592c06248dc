"""Reads a config, and applies the command line to it."""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from mmxconn.errors import InputError


def load_config(
    path: str | Path, options: dict[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    """`options` has dotted keys, as `--cfg-options` does."""
    try:
        cfg = Config.fromfile(str(path))
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path}: cannot read this config: {error}") from error
    cfg.merge_from_dict(options or {})
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(path).stem))
    return cfg


def overlaid(cfg: Config, overlay: dict) -> Config:
    """A copy of `cfg`, changed as it would be by a child config that holds `overlay`."""
    merged = Config._merge_a_into_b(ConfigDict(copy.deepcopy(overlay)), ConfigDict(cfg.to_dict()))
    return Config(merged.to_dict(), filename=cfg.filename, cfg_text=cfg.text)
