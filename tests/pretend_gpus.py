"""Checks device code on a machine with no GPU.

    with pretend_gpus() as gpus:
        train(cfg)

Inside, the machine seems to have two GPUs. A tensor that is moved to one stays a real CPU tensor,
but its storage is marked, it answers `.device` as a CUDA tensor does, and each operation passes the
mark on. Leaving the block fails with every line that a real GPU would have refused. (Meta and fake
tensors can't do this: mmdet's assigners call `nonzero`.)

It sees calls from Python in this thread. It can't see inside a backward pass, and
says nothing of autocast, loss scaling, NCCL or memory.
"""

import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import mmcv.ops
import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
# Their tensors may lie anywhere: they copy, or read no more of the second than its shape.
_MAY_MIX = {
    *("copy_", "_foreach_copy_", "new_tensor", "set data", "_has_compatible_shallow_copy_type"),
    *("expand_as", "view_as", "reshape_as", "is_same_size", "result_type"),
}
_INDEXING = {"__getitem__", "__setitem__"}
# The host needs a value to go on, and so waits for the GPU.
_WAITS = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose"),
    *("nonzero", "masked_select", "unique", "unique_consecutive", "bincount"),
}


def _tensors(*values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(*value)


def _storage(tensor):
    # While a weak reference lives, no other storage gets the same address.
    return StorageWeakRef(tensor.untyped_storage())


def _name(func):
    if func.__name__ in ("__get__", "__set__"):
        attribute = getattr(func.__self__, "fget", func.__self__).__name__
        return f"{func.__name__.strip('_')} {attribute}"
    return func.__name__


def _caller():
    frame = sys._getframe()
    while frame.f_globals["__name__"].startswith((__name__, "torch.")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class PretendGpus(TorchFunctionMode):
    """`faults`, `waits` and `uploads` count by source line. `operations` counts by device.

    The host waits for an upload too: a copy to the GPU that is not `non_blocking`.
    """

    def __init__(self):
        super().__init__()
        self.faults, self.waits, self.operations = Counter(), Counter(), Counter()
        self.uploads = Counter()
        self.current = 0
        self._marks = {}

    def select(self, index):
        previous, self.current = self.current, index
        return previous

    def _place(self, tensor):
        return CPU if tensor.is_mkldnn else self._marks.get(_storage(tensor), CPU)

    def _resolved(self, device):
        if isinstance(device, torch.Tensor):
            return self._place(device)
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        return torch.device("cuda", self.current) if device == torch.device("cuda") else device

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = _name(func), dict(kwargs or {})
        inputs = list(_tensors(args, *kwargs.values()))
        if name in ("get device", "get is_cuda", "get is_cpu", "get_device"):
            if (place := self._place(args[0])) == CPU:
                return func(*args)
            return {"get device": place, "get is_cuda": True, "get_device": place.index}.get(
                name, False
            )
        if name == "_parse_to":
            return func(*args, **kwargs)

        is_blocking = not kwargs.get("non_blocking")
        if name in ("cpu", "cuda"):
            device = (*args, kwargs.get("device"))[1] if name == "cuda" else None
            place = self._resolved(name if device is None else device)
            return self._moved(args[0], place, is_blocking)
        if name in ("to", "type_as") and args[1:] and not isinstance(args[1], torch.dtype | None):
            like = args[1] if isinstance(args[1], torch.Tensor) else CPU
            moved = self._moved(args[0], self._resolved(args[1]), is_blocking)
            return self._marked(func(moved, like, *args[2:], **kwargs), self._place(moved))
        if kwargs.get("device") is not None and self._resolved(kwargs["device"]).type != "meta":
            place, kwargs["device"] = self._resolved(kwargs["device"]), CPU
            if name in ("to", "as_tensor", "tensor") and isinstance(args[0], torch.Tensor):
                args = (self._moved(args[0], place, is_blocking), *args[1:])
            elif name in ("as_tensor", "tensor") and place != CPU:
                self.uploads[_caller()] += 1
        else:
            place = self._checked_place(name, args, inputs)
        if place != CPU and (name == "new_tensor" or self._has_host_index(name, args)):
            self.uploads[_caller()] += 1
        if place != CPU and kwargs.get("generator") is not None:
            self.faults[f"{_caller()}: {name} on {place} draws from a CPU generator"] += 1
        outputs = func(*args, **kwargs)
        self.operations[str(place)] += 1
        return self._marked(outputs, place)

    def _has_host_index(self, name, args):
        if name not in _INDEXING:
            return False
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        on_host = (each.dim() and self._place(each) == CPU for each in _tensors(indices))
        return any(on_host) or any(isinstance(each, list) for each in indices)

    def _moved(self, tensor, place, is_blocking):
        if self._place(tensor) == place:
            return tensor
        if place == CPU:
            self.waits[_caller()] += 1
        elif is_blocking:
            self.uploads[_caller()] += 1
        return self._marked(tensor.clone(), place)

    def _marked(self, outputs, place):
        if place != CPU:
            for tensor in _tensors(outputs):
                self._marks.setdefault(_storage(tensor), place)
        return outputs

    def _checked_place(self, name, args, inputs):
        """Where the result lies."""
        places = [self._place(each) for each in inputs]
        gpu = next((place for place in places if place != CPU), CPU)
        if gpu == CPU:
            return CPU
        if name in _MAY_MIX:
            return places[0]

        indices = list(_tensors(args[1])) if name in _INDEXING else []
        if name in _WAITS or any(each.dtype == torch.bool for each in indices):
            self.waits[_caller()] += 1
        if name in ("numpy", "__array__"):
            self.faults[f"{_caller()}: NumPy can't read a tensor on {gpu}"] += 1
        if name in _INDEXING and not any(each.dim() for each in indices):
            return places[0]  # a slice, or a copy into one

        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        for tensor, place in zip(inputs, places, strict=True):
            is_scalar = tensor.dim() == 0 and not (in_place and tensor is inputs[0])
            is_index = any(tensor is each for each in indices)
            if place != gpu and not (place == CPU and (is_scalar or is_index)):
                self.faults[f"{_caller()}: {name} mixes {gpu} and {place}"] += 1
                break
        return gpu


@contextmanager
def pretend_gpus():
    if torch.__version__ < "2.10":  # the oldest that it has been tried on
        pytest.skip("old torch hides indexing from a TorchFunctionMode")
    if not mmcv.ops.focal_loss.ext_module.__file__.endswith(".py"):
        pytest.skip("compiled mmcv operators know where a tensor really is")
    gpus = PretendGpus()
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: gpus.current,
        "_exchange_device": gpus.select,
        "_maybe_exchange_device": gpus.select,
        "get_device_capability": lambda device=None: (6, 0),  # which computes in fp32
        "get_device_name": lambda device=None: "a pretend GPU",
        "is_current_stream_capturing": lambda: False,
        "max_memory_allocated": lambda device=None: 0,
        "reset_peak_memory_stats": lambda device=None: None,
        "synchronize": lambda device=None: None,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **answers))
        # Optimisers and loaders would ask this for a real stream.
        absent = dict(is_available=lambda: False, current_accelerator=lambda **options: None)
        stack.enter_context(patch.multiple(torch.accelerator, **absent))
        stack.enter_context(patch("mmengine.device.utils.DEVICE", "cuda"))
        yield stack.enter_context(gpus)
    assert not gpus.faults, "A GPU would refuse:\n" + "\n".join(gpus.faults)
