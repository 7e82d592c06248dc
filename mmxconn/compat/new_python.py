"""mmengine and mmcv look for `mmcv._ext` with `pkgutil.find_loader`, which Python 3.14 removed."""

import pkgutil
from importlib.abc import Loader
from importlib.util import find_spec


def _find_loader(name: str) -> Loader | None:
    spec = find_spec(name)
    return spec.loader if spec else None


def supply_find_loader() -> None:
    vars(pkgutil).setdefault("find_loader", _find_loader)
