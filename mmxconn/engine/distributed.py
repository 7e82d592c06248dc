"""Several processes, on GPUs or on the CPU."""

import multiprocessing
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from mmengine.device import get_device
from mmengine.dist import (
    all_gather_object,
    all_reduce,
    broadcast,
    broadcast_object_list,
    init_dist,
    is_distributed,
    is_main_process,
)
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from torch import nn

from mmxconn.compat.start_method import default_start_method
from mmxconn.errors import InputError

Result = TypeVar("Result")


class BadSampleError(InputError):
    """Every rank raises it at once, and between updates, so a checkpoint can still be saved."""


def join_process_group(launcher: str, dist_cfg: dict) -> None:
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and get_device() == "cpu":
        # mmengine selects a CUDA device whatever the backend.
        timeout = timedelta(seconds=dist_cfg.get("timeout", 1800))
        torch.distributed.init_process_group("gloo", timeout=timeout)
    else:
        # Left unset, it would become `spawn` here, and then look like the program's choice.
        multiprocessing.set_start_method(default_start_method(), force=True)
        init_dist(launcher, **dist_cfg)


def wrap_distributed(model: nn.Module, *, find_unused_parameters: bool) -> nn.Module:
    device = next(model.parameters()).device
    return MMDistributedDataParallel(
        module=model,
        device_ids=None if device.type == "cpu" else [device.index],
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )


def unwrap(model: nn.Module) -> Any:
    return model.module if is_model_wrapper(model) else model


def take_main_buffers(model: nn.Module) -> None:
    """Each rank's BatchNorm keeps statistics of its own, and a checkpoint has the main rank's."""
    for buffer in model.buffers():
        broadcast(buffer)


def raise_on_all_ranks(samples: Iterable[Any]) -> None:
    """Raise a `BadSampleError` if any rank's `samples` hold an error. All must ask together."""
    messages = [str(each) for each in samples if isinstance(each, InputError)][:1]
    count = torch.tensor(len(messages))
    all_reduce(count)
    if count:
        raise BadSampleError(next(own[0] for own in all_gather_object(messages) if own))


def on_main_process(compute: Callable[[], Result]) -> Result:
    """Compute once, and give every rank the result or the error, so that all act alike."""
    outcome: list = [None, None]
    if is_main_process():
        try:
            outcome[0] = compute()
        except InputError as error:
            outcome[1] = error
    broadcast_object_list(outcome)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
