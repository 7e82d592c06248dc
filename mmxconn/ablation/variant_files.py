"""Finds and reads variants: the files that say how one model differs from a config's own."""

from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config

import mmxconn
from mmxconn.errors import InputError

BASELINE = "single_task"
PAPER_ROWS = (
    *(BASELINE, "single_task_xconn_det", "single_task_xconn_seg"),
    *("share1", "share2", "share3", "share4", "cross_stitch", "cross_connected"),
)
# The baseline and the config itself, on completed labels.
COMPLETED_ROWS = ("single_task_completed", "completed")


def shipped_variants() -> dict[str, Path]:
    package = Path(mmxconn.__file__).parent
    root = package / ".mim" if (package / ".mim").is_dir() else package.parent
    return {path.stem: path for path in sorted(root.glob("configs/_base_/variants/*.py"))}


def read_variants(names: Sequence[str]) -> dict[str, dict]:
    """Each name is a shipped variant's, or a file's. The baseline always comes first."""
    shipped = shipped_variants()
    paths: dict[str, Path] = {}
    for name in (BASELINE, *names):
        path = shipped.get(name, Path(name))
        if not path.is_file():
            raise InputError(f"{name}: no such variant or file. There are {', '.join(shipped)}.")
        if not paths.setdefault(path.stem, path).samefile(path):
            raise InputError(f"{path} and {paths[path.stem]} would share a row; rename one")
    return {name: _read(path) for name, path in paths.items()}


def _read(path: Path) -> dict:
    try:
        settings = Config.fromfile(path).to_dict()
    except Exception as error:  # a config is a program, and can raise anything
        raise InputError(f"{path}: cannot read this variant: {error}") from error
    if not isinstance(settings.get("variant"), dict):
        raise InputError(f"{path}: expected its changes as in variant = dict(model=dict(...))")
    if beside := sorted({"model", "sources", "train_cfg", "optim_wrapper"} & set(settings)):
        raise InputError(f"{path}: has {beside} outside `variant`, where they would have no effect")
    return settings["variant"]
