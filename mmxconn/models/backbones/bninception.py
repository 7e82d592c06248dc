"""BN-Inception (Ioffe and Szegedy 2015), under the key names of `pretrainedmodels`' weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmxconn.errors import InputError
from mmxconn.models.weights import load_pretrained
from mmxconn.registry import MODELS


class _Widths(NamedTuple):
    """A module's four branches. One without a 1x1 branch halves the map, and projects no pool."""

    direct: int
    single: tuple[int, int]
    double: tuple[int, int, int]
    projection: int


_STEM_CHANNELS = 192
_MODULES = {
    "3a": _Widths(64, (64, 64), (64, 96, 96), 32),
    "3b": _Widths(64, (64, 96), (64, 96, 96), 64),
    "3c": _Widths(0, (128, 160), (64, 96, 96), 0),
    "4a": _Widths(224, (64, 96), (96, 128, 128), 128),
    "4b": _Widths(192, (96, 128), (96, 128, 128), 128),
    "4c": _Widths(160, (128, 160), (128, 160, 160), 128),
    "4d": _Widths(96, (128, 192), (160, 192, 192), 128),
    "4e": _Widths(0, (128, 192), (192, 256, 256), 0),
    "5a": _Widths(352, (192, 320), (160, 224, 224), 128),
    "5b": _Widths(352, (192, 320), (192, 224, 224), 128),
}
_NAMES = list(_MODULES)


def _channels_into(index: int) -> int:
    channels = _STEM_CHANNELS
    for each in list(_MODULES.values())[:index]:
        channels = each.direct + each.single[-1] + each.double[-1] + (each.projection or channels)
    return channels


def _halve(x: Tensor) -> Tensor:
    """Max pooling to the size of a strided convolution's output, which rounds odd sides up."""
    if x.shape[2] % 2 or x.shape[3] % 2:
        x = F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2), value=-torch.inf)
    return F.max_pool2d(x, 3, 2, ceil_mode=True)


class InceptionLayers(BaseModule):
    """The modules from `first` to `last`. BatchNorm is frozen, as batches are one or two images."""

    def __init__(self, *, first: str, last: str, pretrained: str | None) -> None:
        super().__init__()
        indices = range(_NAMES.index(first), _NAMES.index(last) + 1)
        self.module_names, self.pretrained = [_NAMES[index] for index in indices], pretrained
        self.in_channels, self.out_channels = map(_channels_into, (indices.start, indices.stop))
        for index in indices:
            self._add_branches(_NAMES[index], _channels_into(index))

    def _add_branches(self, name: str, channels: int) -> None:
        widths, prefix = _MODULES[name], f"inception_{name}"
        stride = 1 if widths.direct else 2
        if widths.direct:
            self.add_conv(f"{prefix}_1x1", channels, widths.direct, 1)
            self.add_conv(f"{prefix}_pool_proj", channels, widths.projection, 1)
        self.add_conv(f"{prefix}_3x3_reduce", channels, widths.single[0], 1)
        self.add_conv(f"{prefix}_3x3", *widths.single, 3, stride)
        self.add_conv(f"{prefix}_double_3x3_reduce", channels, widths.double[0], 1)
        self.add_conv(f"{prefix}_double_3x3_1", *widths.double[:2], 3)
        self.add_conv(f"{prefix}_double_3x3_2", *widths.double[1:], 3, stride)

    def add_conv(self, name: str, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        self.add_module(name, nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2))
        self.add_module(f"{name}_bn", nn.BatchNorm2d(outputs).requires_grad_(False).eval())

    def run_convs(self, x: Tensor, prefix: str, *names: str) -> Tensor:
        for name in names:
            conv, norm = (self.get_submodule(f"{prefix}_{name}{end}") for end in ("", "_bn"))
            x = F.relu(norm(conv(x)), inplace=True)
        return x

    def run_module(self, name: str, x: Tensor) -> Tensor:
        prefix = f"inception_{name}"
        branches = [
            self.run_convs(x, prefix, "3x3_reduce", "3x3"),
            self.run_convs(x, prefix, "double_3x3_reduce", "double_3x3_1", "double_3x3_2"),
        ]
        if not _MODULES[name].direct:
            return torch.cat([*branches, _halve(x).to(branches[0].dtype)], dim=1)
        pooled = F.max_pool2d(x, 3, 1, 1) if name == "5b" else F.avg_pool2d(x, 3, 1, 1)
        direct = self.run_convs(x, prefix, "1x1")
        return torch.cat([direct, *branches, self.run_convs(pooled, prefix, "pool_proj")], dim=1)

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self, self.pretrained)
            return
        for layer in self.children():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))

    def train(self, mode: bool = True) -> "InceptionLayers":
        super().train(mode)
        for layer in self.children():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self


@MODELS.register_module()
class BNInception(InceptionLayers):
    """The backbone. The public weights take BGR from 0 to 255, less the mean (104, 117, 128).

    Args:
        pretrained: A file of `pretrainedmodels`' `bninception`, or None for a random start.
        out_modules: The maps to return: 3a and 3b have stride 8, 3c to 4d 16, and 4e to 5b 32.
            Later modules are not built.
        frozen_stem: The three convolutions before 3a are not trained.
    """

    def __init__(
        self,
        *,
        pretrained: str | None,
        out_modules: Sequence[str] = ("4d",),
        frozen_stem: bool = True,
    ) -> None:
        if not out_modules or not set(out_modules) <= set(_NAMES):
            raise InputError(f"out_modules is {out_modules!r}; expected some of {_NAMES}")
        super().__init__(first="3a", last=max(out_modules), pretrained=pretrained)
        self.out_modules = tuple(out_modules)
        self.add_conv("conv1_7x7_s2", 3, 64, 7, 2)
        self.add_conv("conv2_3x3_reduce", 64, 64, 1)
        self.add_conv("conv2_3x3", 64, _STEM_CHANNELS, 3)
        for name, layer in self.named_children():
            if frozen_stem and name.startswith("conv"):
                layer.requires_grad_(False)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = F.max_pool2d(self.run_convs(x, "conv1", "7x7_s2"), 3, 2, ceil_mode=True)
        x = F.max_pool2d(self.run_convs(x, "conv2", "3x3_reduce", "3x3"), 3, 2, ceil_mode=True)
        outputs = []
        for name in self.module_names:
            x = self.run_module(name, x)
            if name in self.out_modules:
                outputs.append(x)
        return tuple(outputs)
