"""Reads a config, and applies the command line to it."""

import warnings
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmxconn.config.expanding import expanded, with_own_variant
from mmxconn.config.keys import check_options
from mmxconn.errors import InputError


def as_config(config: Config | str | Path) -> Config:
    return load_config(config) if isinstance(config, str | Path) else config


def load_config(
    path: str | Path, options: dict[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    """`options` has dotted keys, as `--cfg-options` does."""
    # A `package::` base makes mmengine import this, and the warning is no concern of the user's.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")
    try:
        cfg = with_own_variant(Config.fromfile(str(path)))
        cfg.merge_from_dict(options or {})
        check_options(cfg, options or {})
        cfg = expanded(cfg)
    except InputError:
        raise
    except Exception as error:  # a config is a program, and can raise anything
        raise InputError(f"{path}: cannot read this config: {error}") from error
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs", Path(path).stem))
    return cfg
