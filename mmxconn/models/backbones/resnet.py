"""Upstream's ResNets as streams, and two of them cross-connected."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import revert_sync_batchnorm

from mmxconn.errors import InputError
from mmxconn.models.backbones.adopted import AdoptedStream
from mmxconn.models.backbones.two_streams import TwoStreams
from mmxconn.registry import MODELS, build_in_own_scope

IMAGENET = "imagenet"
_DILATED_FROM_LAYER3 = dict(strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4))


@MODELS.register_module()
class ResNetStream(AdoptedStream):
    """The blocks `stem` and `layer1` to `layer4`, under upstream's key names.

    Args:
        network: The config of an mmdet or mmseg ResNet, or of a relative such as ResNeXt. By
            default torchvision's layout.
        depth: In place of `network`'s.
        dilated: Dilate layer3 and layer4, for an output stride of 8.
        out_blocks: By default `network`'s `out_indices`, or `layer4` without one.
        pretrained: `imagenet` for timm's weights of this depth, or as in `AdoptedStream`.
    """

    def __init__(
        self,
        *,
        network: dict | None = None,
        depth: int | None = None,
        dilated: bool = False,
        out_blocks: Sequence[str] | None = None,
        frozen_blocks: int = 0,
        pretrained: str | None = IMAGENET,
    ) -> None:
        settings = dict(**network or dict(type="mmseg.ResNet", contract_dilation=True))
        # The weights come from `pretrained`, which loads in full or not at all.
        settings.update(depth=depth or settings.get("depth", 50), init_cfg=None, pretrained=None)
        if dilated:
            stages = settings.get("num_stages", 4)
            settings.update({key: value[:stages] for key, value in _DILATED_FROM_LAYER3.items()})
        if "." not in settings["type"]:
            raise InputError(
                f"network has type={settings['type']!r}; say whose, as in 'mmdet.ResNet' or "
                "'mmseg.ResNetV1c'"
            )
        # With fixed statistics there is nothing to synchronise.
        resnet = revert_sync_batchnorm(build_in_own_scope(MODELS, settings))
        stem = ["stem"] if resnet.deep_stem else ["conv1", resnet.norm1_name, "relu"]
        outputs = [resnet.res_layers[index] for index in resnet.out_indices] if network else []
        super().__init__(
            resnet,
            {"stem": [*stem, "maxpool"], **{name: [name] for name in resnet.res_layers}},
            out_blocks=out_blocks or outputs,
            frozen_blocks=frozen_blocks,
            pretrained=_imagenet_weights(resnet) if pretrained == IMAGENET else pretrained,
        )


def _imagenet_weights(resnet: Any) -> str:
    """A Caffe-style ResNet would take these weights without complaint, and compute nonsense."""
    layout = (type(resnet).__name__, resnet.style, resnet.deep_stem, resnet.avg_down)
    if layout != ("ResNet", "pytorch", False, False):
        raise InputError(
            f"the default ImageNet weights are for torchvision's layout, which this {layout[0]} "
            "doesn't have; set the stream's `pretrained` to a file of its own, or to None"
        )
    return f"timm/resnet{resnet.depth}.a1_in1k"


@MODELS.register_module()
class CrossConnectedResNet(TwoStreams):
    """Two `ResNetStream`s, by default connected after each block where their strides match.

    `det` and `seg` hold each stream's own settings, over the common `depth` and `pretrained`;
    None leaves that stream out. A stream with a `network` takes depth and dilation from there.
    `TwoStreams` describes the other arguments.
    """

    def __init__(
        self,
        *,
        det: dict | None = {},  # noqa: B006 (only read; None has its own meaning)
        seg: dict | None = {},  # noqa: B006
        depth: int = 50,
        pretrained: str | None = IMAGENET,
        connection: dict | None = None,
        **wiring: Any,
    ) -> None:
        def stream(own: dict | None, *, dilated: bool) -> ResNetStream | None:
            if own is None:
                return None
            common: dict[str, Any] = dict(pretrained=pretrained)
            if not own.get("network"):
                common.update(depth=depth, dilated=dilated)
            return ResNetStream(**{**common, **own})

        connection = dict(**connection or {})
        if str(connection.get("type", "CrossConnection")).endswith("CrossConnection"):
            # VGG's 0.001 would change ResNet-50's ImageNet features by a quarter, and more where
            # one network's maps are the larger. The gradient doesn't shrink with the weights.
            connection.setdefault("init_std", 1e-6)
        super().__init__(
            det=stream(det, dilated=False),
            seg=stream(seg, dilated=True),
            connection=connection,
            **wiring,
        )
