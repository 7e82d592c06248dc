"""An RPN for sources that each label some of the classes."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import RPNHead
from torch import Tensor, nn

from mmxconn.errors import InputError


class ClasswiseRPNHead(RPNHead):
    """Learns a score for each class, and proposes by an anchor's highest.

    "No object of any class" is true of no anchor that such a source can point to, so a plain RPN
    would have no negatives. "No object of this class" is true of most.
    """

    def __init__(self, *, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not self.use_sigmoid_cls:
            raise InputError(
                "to learn from partly labelled classes, model.rpn_head.loss_cls needs "
                "use_sigmoid=True"
            )
        self.columns = num_classes
        self.rpn_cls = nn.Conv2d(self.feat_channels, self.num_base_priors * num_classes, 1)

    def objectness(self, scores: Tensor) -> Tensor:
        """From (N, anchors * classes, H, W) to a plain RPN's (N, anchors, H, W)."""
        shape = (-1, self.num_base_priors, self.columns, *scores.shape[2:])
        return scores.reshape(shape).amax(dim=2)

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        # Only here has it classes: everything else in RPNHead takes for granted that it has one.
        self.num_classes = self.cls_out_channels = self.columns
        try:
            return super().loss_by_feat(*args, **kwargs)
        finally:
            self.num_classes = self.cls_out_channels = 1

    def predict_by_feat(self, cls_scores: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return super().predict_by_feat(list(map(self.objectness, cls_scores)), *args, **kwargs)
