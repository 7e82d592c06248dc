"""Takes the overhead out of an update by mmengine's optimiser wrappers. Weights stay the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

_STATE_ONLY_BY_WEIGHT = (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD)


def use_plain_groups(optimizer: Any) -> None:
    """mmengine leaves them as `ConfigDict`s, which the schedulers read many times as slowly."""
    optimizer.param_groups[:] = map(dict, optimizer.param_groups)


@contextmanager
def like_groups_merged(optimizer: Any) -> Iterator[None]:
    """A `paramwise_cfg` gives each weight a group, and torch runs its kernels once for each group.

    Only for an update: checkpoints and schedulers keep the groups as they are.
    """
    groups = optimizer.param_groups
    if type(optimizer) in _STATE_ONLY_BY_WEIGHT:
        merged: dict[str, dict] = {}
        for group in groups:
            settings = repr([(key, group[key]) for key in sorted(group) if key != "params"])
            merged.setdefault(settings, {**group, "params": []})["params"] += group["params"]
        optimizer.param_groups = list(merged.values())
    try:
        yield
    finally:
        optimizer.param_groups = groups


class UnreadGradNorm:
    """mmengine waits for the whole backward pass, only to log the norm that it clipped by."""

    def __init__(self, wrapper: Any) -> None:
        self._unread: dict[str, Tensor] = {}
        if wrapper.clip_grad_kwargs and wrapper.grad_name == "grad_norm":
            wrapper.clip_func = self._clip

    def _clip(self, weights: list[Tensor], **settings: Any) -> None:
        self._unread = dict(grad_norm=torch.nn.utils.clip_grad_norm_(weights, **settings))

    def take(self) -> dict[str, Tensor]:
        """The last update's norm, once."""
        unread, self._unread = self._unread, {}
        return unread
