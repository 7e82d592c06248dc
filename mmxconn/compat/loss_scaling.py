"""mmengine's `AmpOptimWrapper` refuses the CPU, and opens an autocast region of its own."""

from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import AmpOptimWrapper, OptimWrapper

from mmxconn.registry import OPTIM_WRAPPERS


@OPTIM_WRAPPERS.register_module()
class ScaledOptimWrapper(AmpOptimWrapper):
    """Dynamic loss scaling alone, for a model that runs its own layers in fp16."""

    optim_context = OptimWrapper.optim_context

    def __init__(self, **kwargs: Any) -> None:
        OptimWrapper.__init__(self, **kwargs)
        self._scale_update_param = None
        if hasattr(torch.amp, "GradScaler"):
            self.loss_scaler = torch.amp.GradScaler(get_device())
        else:  # before torch 2.3
            self.loss_scaler = torch.cuda.amp.GradScaler()
