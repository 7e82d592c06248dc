"""mmengine allows `_base_ = 'package::...'` only for the packages on its own list."""

from functools import cache
from pathlib import Path

from mmengine.config import Config, config
from mmengine.config.utils import MODULE2PACKAGE
from mmengine.utils import is_installed


def register() -> None:
    MODULE2PACKAGE.setdefault("mmxconn", "mmxconn")
    # For each base that a config names, mmengine would list all installed packages anew.
    was_installed = cache(is_installed)
    config.is_installed = lambda package: was_installed(package) or is_installed(package)


def config_path(name: str) -> Path:
    """The file that a path or a name like `mmdet::retinanet/...py` stands for."""
    return Path(Config._get_cfg_path(name, "")[0] if "::" in name else name).expanduser()
