"""Names a training step, or a test, by everything that its result depends on."""

import hashlib
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import get_world_size

from mmxconn.config.derive import used_sources
from mmxconn.config.run_settings import effective_settings
from mmxconn.config.sources import Source
from mmxconn.models.precision import compute_dtype
from mmxconn.version import __version__


def _file_digest(path: str | Path) -> str:
    status = os.stat(path)
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _digest_of_version(os.path.abspath(path), version)


@cache
def _digest_of_version(path: str, version: tuple[int, ...]) -> str:
    """A study names dozens of runs on the same gigabytes, which are read once."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def _settings(value: Any, key: str = "") -> Any:
    """A copy in which local weight files are named by their content."""
    if isinstance(value, dict):
        return {name: _settings(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_settings(item, key) for item in value]
    if (
        key in ("pretrained", "checkpoint", "load_from", "ann_file")
        and value
        and Path(value).is_file()
    ):
        return _file_digest(value)
    return value


def _data_digest(frames: Iterable[dict]) -> str:
    """Labels and file contents. Paths and dates play no part, so a dataset may be moved."""
    digest = hashlib.sha256()
    files: dict[str, None] = {}
    for frame in frames:
        files.update(dict.fromkeys(path for key, path in frame.items() if key.endswith("_path")))
        digest.update(repr((frame["img_id"], frame.get("instances"))).encode())
    with ThreadPoolExecutor() as pool:
        digest.update("".join(pool.map(_file_digest, files)).encode())
    return digest.hexdigest()


def fingerprint(cfg: Config, known_data: dict[str, str] | None = None) -> str:
    """`cfg` is one step's config, before `for_training`.

    Calls that share a `known_data` list each dataset only once.
    """
    known = {} if known_data is None else known_data

    def data_digest(source: Source, split: str) -> str:
        if (key := repr((source.dataset, split))) not in known:
            known[key] = _data_digest(source.build(split).frames())
        return known[key]

    settings = effective_settings(cfg)
    precision = settings["model"].pop("precision", "auto")
    # Held-out frames count too: a cascade head calibrates on them.
    data = [
        data_digest(source, split)
        for source in used_sources(cfg, "train")
        for split in ("train", "val")
        if split in source.splits
    ]
    run = (__version__, get_world_size(), compute_dtype(precision, torch.device(get_device())))
    return _short_digest([settings, data, run])


def scoring_fingerprint(cfg: Config, checkpoint: Path) -> str:
    sources = used_sources(cfg, "test")
    settings = [(s.name, s.dataset_cfg("test"), s.metrics) for s in sources]
    data = [_data_digest(source.build("test").frames()) for source in sources]
    return _short_digest([dict(checkpoint=checkpoint), cfg.model, settings, data, __version__])


def _short_digest(settings: list) -> str:
    text = json.dumps(_settings(settings), sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
