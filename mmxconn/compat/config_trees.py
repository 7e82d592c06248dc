"""Walks and merges a config's nested settings. mmengine does both only in private."""

import copy
from collections.abc import Iterator
from typing import Any

from mmengine.config import Config, ConfigDict


def nested_dicts(settings: Any) -> Iterator[dict]:
    """Every dict in `settings`, outermost first. Each may be changed before the walk enters it."""
    if isinstance(settings, dict):
        yield settings
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for each in settings:
            yield from nested_dicts(each)


def merged(base: dict, overlay: dict) -> dict:
    """A copy of `base`, changed as it would be by a child config that holds `overlay`."""
    child, parent = (ConfigDict(copy.deepcopy(each)) for each in (overlay, base))
    return Config._merge_a_into_b(child, parent).to_dict()
