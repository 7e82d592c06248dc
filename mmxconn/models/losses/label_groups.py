"""Lets any of mmseg's losses learn from a label that stands for several classes."""

from collections.abc import Sequence

import torch
from torch import Tensor

Groups = Sequence[Sequence[int]]
# A logit this far below another adds nothing to it in fp32. Further down, `exp` turns slow.
_NEGLIGIBLE = 30


def allowed_classes(labels: Tensor, groups: Sequence[Groups], class_count: int) -> Tensor:
    """(N, C, H, W): the classes that each of the (N, H, W) labels stands for; none if unlabelled.

    The label `class_count + k` of image n stands for the classes `groups[n][k]`.
    """
    allowed = []
    for own_labels, own_groups in zip(labels, groups, strict=True):
        table = torch.eye(class_count, 256, dtype=torch.bool)
        for value, group in enumerate(own_groups, class_count):
            table[list(group), value] = True
        table = table.to(labels.device, non_blocking=labels.is_cuda)
        allowed.append(table.index_select(1, own_labels.flatten()))
    return torch.stack(allowed).unflatten(2, labels.shape[1:])


def likeliest(logits: Tensor, allowed: Tensor) -> Tensor:
    """(N, 1, H, W): of each pixel's allowed classes, the one with the highest logit."""
    return logits.detach().masked_fill(~allowed, -torch.inf).max(dim=1, keepdim=True).indices


def pooled(logits: Tensor, allowed: Tensor, chosen: Tensor) -> Tensor:
    """Logits under which the `chosen` class has the summed probability of the allowed ones.

    The other allowed classes have none, and every further class keeps its own.
    """
    nothing = logits.detach().gather(1, chosen) - _NEGLIGIBLE
    summed = torch.where(allowed, logits, nothing).logsumexp(dim=1, keepdim=True)
    return torch.where(allowed, nothing, logits).scatter(1, chosen, summed)
