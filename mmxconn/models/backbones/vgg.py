"""VGG16 as a stream, and two of them cross-connected."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from mmxconn.models.backbones.stream import Block, Stream
from mmxconn.models.backbones.two_streams import TwoStreams
from mmxconn.models.weights import load_pretrained
from mmxconn.registry import MODELS

IMAGENET_WEIGHTS = "timm/vgg16.tv_in1k"
_WIDTHS = (64, 128, 256, 512, 512)
_CONVS_PER_STAGE = (2, 2, 3, 3, 3)
_CONV1_1_TO_CONV4_3 = tuple(
    f"conv{stage}_{conv + 1}"
    for stage, count in enumerate(_CONVS_PER_STAGE[:4], start=1)
    for conv in range(count)
)


@MODELS.register_module()
class VGGStream(Stream):
    """VGG16's 13 convolutions, `conv1_1` to `conv5_3`, under torchvision's key names.

    Args:
        widths: Channels of the five stages.
        dilated: Drop pool4 and dilate conv5, for an output stride of 8.
        out_blocks: The maps to return. Later blocks are not built.
        frozen_blocks: This many first convolutions are not trained.
        pretrained: A Hugging Face model, a local file, or None for a random start.
    """

    def __init__(
        self,
        *,
        widths: Sequence[int] = _WIDTHS,
        dilated: bool = False,
        out_blocks: Sequence[str] = ("conv5_3",),
        frozen_blocks: int = 0,
        pretrained: str | None = IMAGENET_WEIGHTS,
    ) -> None:
        layers: list[nn.Module] = []
        blocks = []
        channels, stride = 3, 1
        for stage, (width, count) in enumerate(zip(widths, _CONVS_PER_STAGE, strict=True), 1):
            dilation = 2 if dilated and stage == 5 else 1
            for conv in range(1, count + 1):
                first = len(layers)
                if stage > 1 and conv == 1:
                    # Rounding up keeps the last rows and columns of an odd-sized map.
                    layers.append(
                        nn.Identity() if dilation > 1 else nn.MaxPool2d(2, ceil_mode=True)
                    )
                    stride *= 2 // dilation
                layers.append(nn.Conv2d(channels, width, 3, padding=dilation, dilation=dilation))
                layers.append(nn.ReLU(inplace=True))
                names = tuple(f"features.{index}" for index in range(first, len(layers)))
                name, reach = f"conv{stage}_{conv}", stride * dilation
                blocks.append(Block(name, names, width, stride, reach, ends_stage=conv == count))
                channels = width
        super().__init__(blocks=blocks, out_blocks=out_blocks)
        self.features = nn.Sequential(*layers[: len(self.layers_of(slice(None)))])
        self.pretrained = pretrained
        self.freeze_blocks(frozen_blocks)

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self, self.pretrained)
            return
        for layer in self.features:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))


@MODELS.register_module()
class CrossConnectedVGG(TwoStreams):
    """Two `VGGStream`s, by default as in the paper: connected from conv1_1 to conv4_3.

    `det` and `seg` hold each stream's own settings, over the common `widths` and `pretrained`;
    None leaves that stream out. `TwoStreams` describes the other arguments.
    """

    def __init__(
        self,
        *,
        det: dict | None = {},  # noqa: B006 (only read; None has its own meaning)
        seg: dict | None = {},  # noqa: B006
        widths: Sequence[int] = _WIDTHS,
        pretrained: str | None = IMAGENET_WEIGHTS,
        connect: Sequence[str] = _CONV1_1_TO_CONV4_3,
        **wiring: Any,
    ) -> None:
        common: dict[str, Any] = dict(widths=widths, pretrained=pretrained)
        super().__init__(
            det=None if det is None else VGGStream(**{**common, **det}),
            seg=None if seg is None else VGGStream(**{**common, "dilated": True, **seg}),
            connect=connect,
            **wiring,
        )
