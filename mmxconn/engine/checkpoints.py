"""The checkpoint format: tensors and plain data, written whole or not at all."""

import copy
import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import torch

from mmxconn.atomic import atomic_write
from mmxconn.compat.safe_load import read_checkpoint
from mmxconn.datasets.scales import only_scale
from mmxconn.errors import InputError

FORMAT_VERSION = 2


def to_plain(value: Any) -> Any:
    """A copy that `torch.load(weights_only=True)` opens."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(to_plain, value))
    if isinstance(value, list | range | set):
        return list(map(to_plain, value))
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, type):  # a config may give a class in place of its name
        return f"{value.__module__}.{value.__qualname__}"
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"a checkpoint holds tensors and plain data only, got {type(value).__name__}")


def write_checkpoint(checkpoint: dict, path: Path) -> None:
    plain = to_plain(checkpoint)
    plain["meta"]["format_version"] = FORMAT_VERSION
    try:
        with atomic_write(path) as file:
            torch.save(plain, file)
    except (OSError, RuntimeError) as error:
        # torch reports a failed write as a RuntimeError about file positions.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise InputError(
            f"{path}: could not write the checkpoint ({cause}). Earlier checkpoints are intact: "
            "make room, and go on with --resume."
        ) from error


def open_checkpoint(path: str | Path) -> dict:
    """A checkpoint in today's format, whichever release wrote it; or one of upstream's as it is."""
    checkpoint = read_checkpoint(path)
    meta = checkpoint.setdefault("meta", {})
    if meta.get("format_version") == 1:
        _upgrade_format_1(meta)
    if (version := meta.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path}: checkpoint format {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade mmxconn."
        )
    return checkpoint


def read_meta(path: str | Path) -> dict:
    """A checkpoint's `meta`, with `is_resumable`. The file is read once while it is unchanged."""
    status = os.stat(path) if os.path.isfile(path) else None
    return copy.deepcopy(_meta_of(str(path), status and (status.st_ino, status.st_ctime_ns)))


@lru_cache(maxsize=8)
def _meta_of(path: str, version: object) -> dict:
    checkpoint = open_checkpoint(path)
    return {**checkpoint["meta"], "is_resumable": "optimizer" in checkpoint}


def local_checkpoint(name: str | Path) -> Path:
    """Stock configs name their `load_from` by URL. Keep it where torch keeps such downloads."""
    if not str(name).startswith(("https://", "http://")):
        return Path(name)
    url = str(name)
    digest = hashlib.sha256(url.encode()).hexdigest()[:12]  # many URLs end in final.pth
    path = Path(torch.hub.get_dir(), "checkpoints", f"{digest}-{Path(urlsplit(url).path).name}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{url}: could not download this checkpoint ({error}). Name a local copy instead."
            ) from error
    return path


def _upgrade_format_1(meta: dict) -> None:
    """It has one scale for each task, and no record of the images that it trained on."""
    meta["format_version"] = 2
    if "scales" in meta:  # a stock config's checkpoint has none of this
        scales = {task: only_scale(scale) for task, scale in meta["scales"].items()}
        meta.update(image_scales=scales, pixel_range=(0, 65535))
        meta["unrecorded"] = list(meta.get("source_scales", ()))
        meta.pop("inference_scale", None)
