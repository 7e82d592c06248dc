"""mmdet's ResNet, with weights that load in full or not at all."""

from typing import Any

from mmdet.models import ResNet

from mmxconn.models.weights import load_pretrained
from mmxconn.registry import MODELS


@MODELS.register_module()
class PretrainedResNet(ResNet):
    """`pretrained` is a Hugging Face model or a file with torchvision's key names, or None."""

    def __init__(self, *, pretrained: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pretrained = pretrained

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self, self.pretrained)
        else:
            super().init_weights()
