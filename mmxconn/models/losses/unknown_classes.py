"""Keeps a classification loss from teaching that a class is absent where nobody looked for it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from torch import Tensor

from mmxconn.errors import InputError

# A logit whose probability is exactly 0. Losses would make NaN of an infinite one.
_IMPOSSIBLE = -1e4


def unknown_classes(
    samples: Sequence[DetDataSample], count: int, device: torch.device
) -> Tensor | None:
    """(samples, `count` classes), True where objects may lack a box; None if none may."""
    known = [tuple(sample.get("known_classes", (True,) * count)) for sample in samples]
    if all(map(all, known)):
        return None
    if wrong := [each for each in known if len(each) != count]:
        raise InputError(f"known_classes is {wrong[0]}, but the detector has {count} classes")
    return ~torch.tensor(known, dtype=torch.bool).to(device, non_blocking=device.type == "cuda")


def without_unknown(logits: Tensor, labels: Tensor, unknown: Tensor) -> Tensor:
    """Logits on which an ordinary loss says nothing against the `unknown` (rows, C) classes.

    With C columns, each is a sigmoid's, and an unknown one drops out unless it is the row's label.
    With C + 1 they are a softmax's, and a row labelled C, the background, may also be of any
    unknown class: their probabilities move into the background's.
    """
    count = unknown.shape[1]
    if logits.shape[1] == count:
        is_label = labels[:, None] == torch.arange(count, device=labels.device)
        return logits.masked_fill(unknown & ~is_label, _IMPOSSIBLE)
    if logits.shape[1] != count + 1:
        raise InputError(
            f"a classifier has {logits.shape[1]} outputs for {count} classes; to learn from partly "
            f"labelled classes it needs {count} or {count + 1}"
        )
    moved = unknown & (labels == count)[:, None]
    background = logits.masked_fill(F.pad(~moved, (0, 1)), -torch.inf).logsumexp(1, keepdim=True)
    return torch.cat([logits[:, :-1].masked_fill(moved, _IMPOSSIBLE), background], dim=1)
