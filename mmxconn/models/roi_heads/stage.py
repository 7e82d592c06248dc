"""One stage of the cascade: what it looks at, and how it adds to the stages before it."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.precision import run_in_precision
from mmxconn.models.roi_heads.pooling import RoIPooler
from mmxconn.registry import MODELS, build_in_own_scope

# Pooled at once, 300 RoIs of the paper's second stage would take 350 MB.
_MAX_POOLED_VALUES = 1 << 23


class Scale(nn.Module):
    """The paper's `a` or `b`. It starts as the identity, and a `fixed` one stays that."""

    def __init__(self, *, channels: int, kind: str) -> None:
        super().__init__()
        start = torch.eye(channels) if kind == "matrix" else torch.ones(channels)
        # Training finds these by name, to spare them weight decay.
        self.learned_chain_scale = None if kind == "fixed" else nn.Parameter(start)

    def forward(self, x: Tensor) -> Tensor:
        scale = self.learned_chain_scale
        if scale is None:
            return x
        return x * scale if scale.dim() == 1 else x @ scale.T


class Stage(BaseModule):
    """Computes `f_t` and `s_t` from `f_(t-1)`, `s_(t-1)` and its own view of each RoI, `o_t`.

    `ChainedCascadeRoIHead` describes the arguments. `earlier_channels` is the width of `f_(t-1)`,
    and None in the first stage.
    """

    def __init__(
        self,
        *,
        roi_size: int | Sequence[int] | None,
        context: float,
        tower: dict,
        classifier: bool,
        in_channels: int,
        earlier_channels: int | None,
        num_classes: int,
        chain_features: str,
        chain_scores: bool,
        scales: str,
    ) -> None:
        super().__init__()
        self.context, self.chain_scores = context, chain_scores
        self.chain_features = "none" if earlier_channels is None else chain_features
        self.tower = None
        self.out_channels = earlier_channels or 0
        if roi_size is not None:
            self.roi_size = _height_and_width(roi_size)
            self.tower = build_in_own_scope(
                MODELS, tower, in_channels=in_channels, roi_size=self.roi_size
            )
            self._plan_features(self.tower.out_channels, scales)
        self.classifier = None
        if classifier:
            self.classifier = nn.Linear(self.out_channels, num_classes + 1)
            kind = "fixed" if scales == "fixed" else "vector"
            self.score_scale = Scale(channels=num_classes + 1, kind=kind)

    def _plan_features(self, channels: int, scales: str) -> None:
        if self.chain_features == "sum":
            if channels != self.out_channels:
                raise InputError(
                    f"chained features are summed, so every tower needs {self.out_channels} "
                    f"out_channels as the first has; got {channels}"
                )
            self.feature_scale = Scale(channels=channels, kind=scales)
        self.out_channels = channels + self.out_channels * (self.chain_features == "concat")

    def init_weights(self) -> None:
        super().init_weights()
        if self.classifier is not None:
            nn.init.normal_(self.classifier.weight, std=0.01)
            nn.init.zeros_(self.classifier.bias)

    def features(self, earlier: Tensor, pool: RoIPooler, rois: Tensor, precision: str) -> Tensor:
        if self.tower is None:
            return earlier
        values_per_roi = pool.channels * self.roi_size[0] * self.roi_size[1]
        # Training keeps every part for the backward pass, so it would gain nothing from parts.
        is_kept = self.training and torch.is_grad_enabled()
        parts = [rois] if is_kept else rois.split(_MAX_POOLED_VALUES // values_per_roi + 1)
        pooled = (pool(part, self.roi_size, self.context) for part in parts)
        maps = (run_in_precision(precision, rois.device, self.tower, each) for each in pooled)
        return self.chained(earlier, torch.cat([each.float().mean(dim=(2, 3)) for each in maps]))

    def chained(self, earlier: Tensor, own: Tensor) -> Tensor:
        if self.chain_features == "sum":
            return earlier + self.feature_scale(own)
        return torch.cat([earlier, own], dim=1) if self.chain_features == "concat" else own

    def scores(self, earlier: Tensor | None, features: Tensor) -> Tensor | None:
        if self.classifier is None:
            return earlier
        own = self.score_scale(self.classifier(features))
        return earlier + own if self.chain_scores and earlier is not None else own


def _height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, int) and side > 0 for side in sides):
        raise InputError(f"roi_size is {size!r}; expected a positive integer or (height, width)")
    return sides[0], sides[1]
