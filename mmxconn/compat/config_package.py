"""mmengine allows `_base_ = 'package::...'` only for the packages on its own list."""

from pathlib import Path

from mmengine.config import Config
from mmengine.config.utils import MODULE2PACKAGE


def register() -> None:
    MODULE2PACKAGE.setdefault("mmxconn", "mmxconn")


def config_path(name: str) -> Path:
    """The file that a path or a name like `mmdet::retinanet/...py` stands for."""
    return Path(Config._get_cfg_path(name, "")[0] if "::" in name else name).expanduser()
