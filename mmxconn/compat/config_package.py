"""mmengine allows `_base_ = 'package::...'` only for the packages on its own list."""

from mmengine.config.utils import MODULE2PACKAGE


def register() -> None:
    MODULE2PACKAGE.setdefault("mmxconn", "mmxconn")
