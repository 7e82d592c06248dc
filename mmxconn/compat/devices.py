"""mmengine picks its device once, on import, and offers no way to ask for another."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from mmengine.device import get_device, is_mps_available
from mmengine.device import utils as mmengine_devices
from mmengine.runner import log_processor

from mmxconn.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device called `name`. None is that of `running_on`, else a GPU if there is one."""
    if name is None:
        # On Apple's MPS, mmdet's indexing and PSP's pooling fail.
        return torch.device("cpu" if get_device() == "mps" else get_device())
    available = _available_devices()
    if str(name) not in available:
        raise InputError(f"device {str(name)!r} is not available; there is {', '.join(available)}")
    return torch.device(name)


def current_device() -> torch.device:
    """The default device, with its number if it is a GPU, so that `running_on` can return to it."""
    device = choose_device(None)
    return torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" else device


def _available_devices() -> list[str]:
    names = ["cpu"]
    if torch.cuda.is_available():
        names += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if is_mps_available():
        names.append("mps")
    return list(dict.fromkeys([*names, get_device()]))  # mmengine also knows other makers' chips


@contextmanager
def running_on(device: torch.device) -> Iterator[None]:
    """Inside, mmengine's `get_device()` is `device.type`, and plain `cuda` means that GPU."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(mmengine_devices, "DEVICE", device.type))
        if device.type != "cuda":
            # Asking for its memory use would start up a GPU that may be full or someone else's.
            stack.enter_context(patch.object(log_processor, "is_cuda_available", lambda: False))
        elif device.index is not None:  # without one, a launcher gives each process its own
            stack.enter_context(torch.cuda.device(device))
        yield
