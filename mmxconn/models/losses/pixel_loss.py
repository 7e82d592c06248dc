"""mmseg's `CrossEntropyLoss` indexes its class weights with the ignore label, and crashes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmxconn.registry import MODELS


@MODELS.register_module()
class PixelCrossEntropyLoss(nn.Module):
    """Cross-entropy, as a weighted mean over the labelled pixels; zero where there are none."""

    loss_name = "loss_ce"
    class_weight: Tensor | None

    def __init__(
        self, *, class_weight: Sequence[float] | None = None, loss_weight: float = 1.0
    ) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        weights = None if class_weight is None else torch.tensor(class_weight, dtype=torch.float)
        self.register_buffer("class_weight", weights, persistent=False)

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        losses = F.cross_entropy(
            logits, labels, self.class_weight, ignore_index=ignore_index, reduction="none"
        )
        counted = labels != ignore_index
        shares = counted if self.class_weight is None else self.class_weight[labels * counted]
        total = (losses if weight is None else losses * weight).sum()
        return self.loss_weight * total / (shares * counted).sum().float().clamp(min=1e-6)
