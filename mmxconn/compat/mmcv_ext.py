"""mmcv-lite has no `mmcv._ext`, and without it `mmdet.models` and `mmseg.models` don't import."""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType


class _StandInFinder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != "mmcv._ext":
            return None
        return spec_from_file_location(fullname, Path(__file__).with_name("mmcv_ops.py"))


def supply_if_absent() -> None:
    # Python asks the finders in order, so compiled operators win wherever they are installed.
    sys.meta_path.append(_StandInFinder())
