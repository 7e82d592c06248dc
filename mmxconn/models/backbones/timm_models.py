"""Builds timm's feature extractors by name, and reads their weights."""

import difflib
import logging
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.layers.depthwise import speed_up_depthwise
from mmxconn.models.weights import read_pretrained

HUB = "hub"
STRIDES = (4, 8, 16, 32)
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# What frees a model from the image size that it was trained at: most, ViTs, and Swins.
_FOR_ANY_SIZE: tuple[dict, ...] = (
    {},
    dict(dynamic_img_size=True, dynamic_img_pad=True),
    dict(strict_img_size=False),
)


def probe_image() -> Tensor:
    """Of a size that no model was trained at. It draws no random number."""
    return torch.linspace(-2, 2, 3 * 96 * 64).view(1, 3, 96, 64)


def feature_extractor(name: str) -> tuple[Any, dict]:
    """With random weights and in eval mode, and the options that it was built with."""
    for options in _FOR_ANY_SIZE:
        with suppress(TypeError, AssertionError, RuntimeError), torch.no_grad():
            network = _create(name, features_only=True, **options).eval()
            network(probe_image())
            speed_up_depthwise(network)
            return network, options
    raise InputError(f"timm's {name} gives no feature maps, or only for images of one size")


def _create(name: str, **options: Any) -> Any:
    import timm  # it takes a second, which other backbones should not wait for

    # A checkpoint chooses the name, so `hf-hub:` and `local-dir:` must not get through.
    bare = str(name).removeprefix("timm/")
    model, _, tag = bare.partition(".")
    known = timm.list_pretrained(f"{model}.*") if timm.is_model(model) else None
    if known is None or (tag and bare not in known):
        close = known or difflib.get_close_matches(model, timm.list_models(), n=5)
        raise InputError(
            f"timm has no model {name!r}" + f"; it has {', '.join(close)}" * bool(close)
        )
    return timm.create_model(bare, **options)


def pretrained_weights(name: str, pretrained: str, options: dict) -> dict[str, Tensor]:
    """For `feature_extractor(name)`. `pretrained` is HUB, another hub model, or a local file."""
    source = {}
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # the classifier is left out
    if pretrained != HUB:
        source = dict(pretrained_cfg_overlay=dict(state_dict=read_pretrained(pretrained)))
    try:
        if source:  # some feature extractors load what fits and say nothing; a classifier minds
            _create(name, pretrained=True, **source, **options)
        return _create(name, pretrained=True, features_only=True, **source, **options).state_dict()
    except Exception as error:  # the HTTP library, and so the type, differs between versions
        cause = " ".join(str(error).split())[:300]
        if source:
            raise InputError(f"{pretrained}: the weights don't fit {name} ({cause})") from error
        raise InputError(
            f"{name}: could not download its weights from huggingface.co ({cause}). Set "
            "`pretrained` to a local copy of the file, or to None for a random start."
        ) from error


class Renormalise(nn.Module):
    """From ImageNet's mean and deviation, which images arrive in, to those of a model's weights."""

    factor: Tensor
    offset: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        given_mean, given_std, own_mean, own_std = torch.tensor(
            [_IMAGENET_MEAN, _IMAGENET_STD, mean, std]
        )[..., None, None]
        self.register_buffer("factor", given_std / own_std, persistent=False)
        self.register_buffer("offset", (given_mean - own_mean) / own_std, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.factor + self.offset


def input_layer(network: Any) -> nn.Module:
    mean, std = (tuple(network.pretrained_cfg[key]) for key in ("mean", "std"))
    is_usual = (mean, std) == (_IMAGENET_MEAN, _IMAGENET_STD)
    return nn.Identity() if is_usual else Renormalise(mean, std)
