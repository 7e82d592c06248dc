"""mmseg's `CrossEntropyLoss` indexes its class weights with the ignore label, and crashes."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmxconn.registry import MODELS


@MODELS.register_module()
class PixelCrossEntropyLoss(nn.Module):
    """Cross-entropy, as a weighted mean over the labelled pixels; zero where there are none.

    `dice_weight` adds one less the mean soft Dice score of the batch's classes. That counts a rare
    class as much as a frequent one, and unlike a class weight it doesn't make its regions swell.
    """

    loss_name = "loss_ce"
    class_weight: Tensor | None

    def __init__(
        self,
        *,
        class_weight: Sequence[float] | None = None,
        loss_weight: float = 1.0,
        dice_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.loss_weight, self.dice_weight = loss_weight, dice_weight
        weights = None if class_weight is None else torch.tensor(class_weight, dtype=torch.float)
        self.register_buffer("class_weight", weights, persistent=False)

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Tensor | None = None, ignore_index: int = 255
    ) -> Tensor:
        logs = logits.log_softmax(dim=1)
        losses = F.nll_loss(
            logs, labels, self.class_weight, ignore_index=ignore_index, reduction="none"
        )
        counted = labels != ignore_index
        shares = counted if self.class_weight is None else self.class_weight[labels * counted]
        total = (losses if weight is None else losses * weight).sum()
        loss = self.loss_weight * total / (shares * counted).sum().float().clamp(min=1e-6)
        if self.dice_weight:
            loss = loss + self.loss_weight * self.dice_weight * _dice(logs.exp(), labels, counted)
        return loss


def _dice(probabilities: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
    truth = torch.zeros_like(probabilities)
    truth.scatter_(1, (labels * counted)[:, None], counted[:, None].to(truth))
    shared, predicted, true = (
        each.sum(dim=(0, 2, 3))
        for each in (probabilities * truth, probabilities * counted[:, None], truth)
    )
    misses = 1 - (2 * shared + 1) / (predicted + true + 1)
    return (misses * (true > 0)).sum() / (true > 0).sum().clamp(min=1)
