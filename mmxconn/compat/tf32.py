"""On recent GPUs, torch by default rounds the inputs of an fp32 convolution to 10 bits (TF32).

The switch is one for the whole process, and a backward pass reads it again.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine.utils import apply_to
from torch import Tensor


@contextmanager
def without_tf32() -> Iterator[None]:
    cudnn: Any = torch.backends.cudnn
    # From torch 2.9, reading the older switch is an error once anyone has set the newer.
    is_new = hasattr(cudnn, "conv")
    name, off = ("fp32_precision", "ieee") if is_new else ("allow_tf32", False)
    with ExitStack() as restore:
        for owner in (cudnn.conv if is_new else cudnn, torch.backends.cuda.matmul):
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, off)
        yield


def backward_without_tf32(losses: Any) -> None:
    """Turn it off for the length of any backward pass through the tensors in `losses`."""
    passing: list[ExitStack] = []

    def begin(_: Tensor) -> None:
        if not passing:
            passing.append(ExitStack())
            passing[0].enter_context(without_tf32())
            engine: Any = torch.autograd.Variable._execution_engine
            engine.queue_callback(lambda: passing.pop().close())

    def watch(loss: Tensor) -> None:
        loss.register_hook(begin)

    apply_to(losses, lambda each: torch.is_tensor(each) and each.requires_grad, watch)
