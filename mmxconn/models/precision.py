"""Which number format a device computes in, and the region that uses it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from mmengine.utils import apply_to

from mmxconn.compat.tf32 import without_tf32
from mmxconn.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@cache
def cpu_has_native_bf16() -> bool:
    """oneDNN also offers bf16 where it only emulates it, which is slower than fp32."""
    if not torch.backends.mkldnn.is_available() or not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    if hasattr(torch.cpu, "_is_avx512_bf16_supported"):
        return torch.cpu._is_avx512_bf16_supported()
    cpuinfo = Path("/proc/cpuinfo")  # older torch has no query of its own
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The format for a `precision` setting; `auto` is the fastest that `device` has natively."""
    if precision in _DTYPES:
        return _DTYPES[precision]
    if precision != "auto":
        raise InputError(f"precision is {precision!r}; expected 'auto' or one of {list(_DTYPES)}")
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    return torch.bfloat16 if device.type == "cpu" and cpu_has_native_bf16() else torch.float32


def described_device(device: torch.device, precision: str | None) -> str:
    """For a note beside a time."""
    parts = [torch.cuda.get_device_name(device) if device.type == "cuda" else device.type]
    if precision:
        parts.append(str(compute_dtype(precision, device)).removeprefix("torch."))
    if device.type != "cuda":
        parts.append(f"threads: {torch.get_num_threads()}")
    return ", ".join(parts)


def to_fp32(outputs: Any) -> Any:
    return apply_to(outputs, lambda x: torch.is_tensor(x) and x.is_floating_point(), _float)


def _float(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float()


def run_in_precision(
    precision: str, device: torch.device, layers: Callable[..., Any], *inputs: Any
) -> Any:
    """Call `layers` under autocast. Pass the result through `to_fp32` before losses or decoding."""
    dtype = compute_dtype(precision, device)
    if dtype == torch.float32:
        with without_tf32():
            return layers(*inputs)
    with torch.autocast(device.type, dtype):
        return layers(*inputs)
