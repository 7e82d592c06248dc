"""Has a trained model compute the same in fewer steps, while it only predicts.

A convolution takes over the BatchNorm and the ReLU that follow it, and its weights are converted to
the model's precision once. The layers and their weights stay as they are.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeGuard

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmxconn.compat.convolution import CORE, can_pack, packed_convolution
from mmxconn.compat.tf32 import without_tf32
from mmxconn.models.detectors.multi_task import MultiTaskDetector
from mmxconn.models.precision import compute_dtype, cpu_has_native_bf16

Forwards = dict[nn.Module, Callable[..., Tensor]]  # for a convolution, its core
_PROBE_SIDE = 128


@dataclass(frozen=True)
class _Chain:
    """The layers after a convolution that read nothing else."""

    norm: nn.BatchNorm2d | None = None
    relu: nn.ReLU | None = None


@contextmanager
def streamlined(model: MultiTaskDetector) -> Iterator[None]:
    """The model is in eval mode, and inside keeps its weights, device and precision."""
    with _replaced(_quicker_layers(model)):
        yield


def streamline(model: MultiTaskDetector) -> None:
    """The same for good."""
    _replace(_quicker_layers(model))


@torch.inference_mode(False)  # whose maps have no `_version`
@torch.no_grad()
def _quicker_layers(model: MultiTaskDetector) -> Forwards:
    device = model.data_preprocessor.device
    side = max(_PROBE_SIDE, 2 * model.tiling.grid, model.size_divisor)
    noise = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    probe = partial(_outputs, model, noise.to(device, memory_format=model.memory_format))
    expected, chains, pools = _observed(model, probe)
    # Hooks see what a layer reads, but not whether other code reads the same map. This does.
    with _replaced(_forwards(chains, pools, torch.float32, packs=False)):
        if not all(map(_are_close, probe(), expected)):
            chains, pools = dict.fromkeys(chains, _Chain()), []
    dtype = compute_dtype(model.precision, device)
    is_native = dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_native_bf16())
    return _forwards(chains, pools, dtype, is_native and model.memory_format == torch.channels_last)


def _outputs(model: MultiTaskDetector, image: Tensor) -> list[Tensor]:
    with without_tf32():
        named = model.plain_outputs(image, model.tasks).values()
    groups = [group for each in named for groups in each.values() for group in groups]
    return [level for group in groups for level in group]


def _are_close(one: Tensor, other: Tensor) -> bool:
    return bool((one - other).abs().max() <= 1e-3 * other.abs().max())


def _observed(
    model: nn.Module, probe: Callable[[], list[Tensor]]
) -> tuple[list[Tensor], dict[nn.Conv2d, _Chain], list[nn.MaxPool2d]]:
    """The probe's outputs, each convolution's chain, and the poolings that read a ReLU's output."""
    made: dict[int, tuple[Tensor, int, nn.Module]] = {}  # a map keeps its id while it is held
    makers = defaultdict(list)  # for each call of a layer, the layer that made its input
    readers = defaultdict(list)

    def before(layer: nn.Module, inputs: tuple) -> None:
        tensor, version, maker = made.get(id(inputs[0]) if inputs else 0, (None, 0, None))
        is_unchanged = tensor is not None and tensor._version == version  # `+=` counts it up
        makers[layer].append(maker if is_unchanged else None)
        readers[makers[layer][-1]].append(layer)

    def after(layer: nn.Module, inputs: tuple, output: Tensor) -> None:
        made[id(output)] = output, output._version, layer

    def core(conv: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        output = getattr(nn.Conv2d, CORE)(conv, x, weight, bias)
        # Weight normalisation makes the weight anew for each call.
        if weight is dict(conv.named_parameters()).get("weight") and bias is conv.bias:
            before(conv, (x,))
            after(conv, (x,), output)
        return output

    def follower(layer: nn.Module, kind: type) -> Any:
        """The layer of this kind that reads each of its outputs and nothing else, or None."""
        own = readers[layer]
        is_sole = len(own) == len(makers[layer]) and len(set(own)) == 1
        is_pair = is_sole and isinstance(own[0], kind) and set(makers[own[0]]) == {layer}
        return own[0] if is_pair else None

    with ExitStack() as hooks:
        convs = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d)]
        convs = list(filter(_is_plain_convolution, convs))
        hooks.enter_context(_replaced({conv: partial(core, conv) for conv in convs}))
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.ReLU | nn.MaxPool2d):
                hooks.enter_context(layer.register_forward_pre_hook(before))
                hooks.enter_context(layer.register_forward_hook(after))
        outputs = probe()
    chains = {}
    for conv in [conv for conv in convs if conv in makers]:
        norm = follower(conv, nn.BatchNorm2d)
        if norm and not norm.track_running_stats:
            norm = None
        inner = getattr(norm, "act", None)  # timm's norm layers hold their activation
        relu = inner if isinstance(inner, nn.ReLU) else follower(norm or conv, nn.ReLU)
        chains[conv] = _Chain(norm, relu if inner is None or relu is inner else None)
    pools = [
        layer
        for layer, own in makers.items()
        if _is_stem_pooling(layer) and all(isinstance(maker, nn.ReLU) for maker in own)
    ]
    return outputs, chains, pools


def _is_plain_convolution(layer: nn.Conv2d) -> bool:
    return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _is_stem_pooling(layer: nn.Module) -> TypeGuard[nn.MaxPool2d]:
    names = ("kernel_size", "stride", "padding", "dilation", "ceil_mode", "return_indices")
    return [getattr(layer, name, None) for name in names] == [3, 2, 1, 1, False, False]


def _forwards(
    chains: Mapping[nn.Conv2d, _Chain], pools: list[nn.MaxPool2d], dtype: torch.dtype, packs: bool
) -> Forwards:
    forwards: Forwards = {}
    for conv, chain in chains.items():
        weight, bias = conv.weight, conv.bias
        if norm := chain.norm:
            statistics: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            weight, bias = fuse_conv_bn_weights(weight, bias, *statistics)
            forwards[norm] = getattr(norm, "act", _unchanged)
        if chain.relu:
            forwards[chain.relu] = _unchanged
        bias = None if bias is None else bias.detach().to(dtype)
        convolution = packed_convolution if packs and can_pack(conv) else _convolution
        forwards[conv] = convolution(conv, weight.detach().to(dtype), bias, bool(chain.relu))
    return forwards | dict.fromkeys(pools, _pooled)


def _convolution(
    conv: nn.Conv2d, weight: Tensor, bias: Tensor | None, relu: bool
) -> Callable[..., Tensor]:
    geometry: Any = conv.stride, conv.padding, conv.dilation, conv.groups
    activation = Tensor.relu_ if relu else _unchanged
    return lambda x, *own_weights: activation(F.conv2d(x, weight, bias, *geometry))


def _unchanged(x: Tensor) -> Tensor:
    return x


def _pooled(x: Tensor) -> Tensor:
    """3x3 max pooling at stride 2 of a map without negative values.

    On a CPU, torch's own also finds each maximum's place. And such floats are ordered as their bits
    are, which compare much faster than bf16 does.
    """
    if x.device.type != "cpu":
        return F.max_pool2d(x, 3, 2, 1)
    bits = x.permute(2, 3, 0, 1).view(torch.int16 if x.element_size() == 2 else torch.int32)
    for _ in range(2):
        odd, bits = bits[1::2], bits[::2].clone()
        for own in (bits[: len(odd)], bits[1:]):
            torch.maximum(own, odd[: len(own)], out=own)
        bits = bits.transpose(0, 1)
    return bits.view(x.dtype).permute(2, 3, 0, 1)


def _method(layer: nn.Module) -> str:
    return CORE if isinstance(layer, nn.Conv2d) else "forward"


def _replace(forwards: Forwards) -> None:
    for layer, forward in forwards.items():
        # `setattr` would make a child of a `forward` that is a layer itself, and never call it.
        vars(layer)[_method(layer)] = forward


@contextmanager
def _replaced(forwards: Forwards) -> Iterator[None]:
    _replace(forwards)
    try:
        yield
    finally:
        for layer in forwards:
            del vars(layer)[_method(layer)]
