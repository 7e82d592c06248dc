"""3x3 convolutions that train about twice as fast on a CPU with only AVX2 (Lavin and Gray 2016).

Winograd's method takes each tile of a map, and the kernel, into a basis where their convolution is
a product at each point. The sums over channels are then plain matrix products, with a quarter of
the multiplications. oneDNN has no such kernel for these CPUs.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mmxconn.models.precision import compute_dtype

_FEWEST_CHANNELS, _FEWEST_CELLS = 64, 128  # below these, changing the basis costs what it saves
_CELLS_FOR_LARGE_TILES = 1024  # which make the kernels four times as large
_VALUES_AT_ONCE = 2**20  # of a map: the images go in groups, so that their tiles stay in the cache


def _bases(*rows: list[list[float]]) -> list[Tensor]:
    """From the matrices for a row, those for a flattened square."""
    return [torch.kron(matrix, matrix).float() for matrix in map(torch.DoubleTensor, rows)]


# By a tile's side: into the basis for its inputs, into it for a kernel, and back to its outputs.
_BASES = {
    2: _bases(
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
    4: _bases(
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
}


def winograd_where_quicker(precision: str, device: torch.device) -> AbstractContextManager:
    """Inside, the convolutions that gain by it use Winograd's method."""
    is_avx2 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"
    is_fp32 = compute_dtype(precision, device) == torch.float32
    return WinogradMode() if is_avx2 and is_fp32 else nullcontext()


class WinogradMode(TorchFunctionMode):
    """It leaves the layers as they are, so prediction and export never see it."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is not F.conv2d or kwargs or not _gains(*args):
            return func(*args, **kwargs or {})
        x, weight, bias = args[:3]
        output = _Convolution.apply(x, weight, 4 if _cells(x) >= _CELLS_FOR_LARGE_TILES else 2)
        return output if bias is None else output + bias[:, None, None]


def _gains(x: Tensor, weight: Tensor, _bias: Tensor | None = None, *settings: Any) -> bool:
    return (
        settings == ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation and groups
        and weight.shape[2:] == (3, 3)
        and weight.requires_grad  # most of the gain is in the gradients
        and x.dtype == torch.float32
        and x.is_contiguous(memory_format=torch.channels_last)
        and min(weight.shape[:2]) >= _FEWEST_CHANNELS
        and _cells(x) >= _FEWEST_CELLS
    )


def _cells(x: Tensor) -> int:
    return x.numel() // x.shape[1]


class _Convolution(torch.autograd.Function):
    """Maps are (images, rows, columns, channels), and tiles are (tiles, points, channels)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, side: int) -> Tensor:
        into, for_kernels, back = _BASES[side]
        kernels = _by_point(for_kernels, weight.permute(0, 2, 3, 1).flatten(1, 2))
        # The tiles are made again for the gradients, since they are over twice the map's size.
        ctx.save_for_backward(x, kernels)
        ctx.side = side
        shape = (len(x), len(weight), *x.shape[2:])
        output = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
        for maps, result in _in_groups(x, output):
            products = _by_point(into, _tiles(maps, side, rim=1)) @ kernels.mT
            result.copy_(_joined(_by_tile(back, products), result.shape, side, rim=0))
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (x, kernels), side = ctx.saved_tensors, ctx.side
        into, for_kernels, back = _BASES[side]
        of_x = torch.empty_like(x)
        of_kernels = None
        for maps, of_output, of_maps in _in_groups(x, gradient, of_x):
            of_products = _by_point(back.T, _tiles(of_output, side, rim=0))
            share = of_products.mT @ _by_point(into, _tiles(maps, side, rim=1))
            of_kernels = share if of_kernels is None else of_kernels.add_(share)
            if ctx.needs_input_grad[0]:
                of_tiles = _by_tile(into.T, of_products @ kernels)
                of_maps.copy_(_joined(of_tiles, maps.shape, side, rim=1))
        assert of_kernels is not None
        of_weight = _by_tile(for_kernels.T, of_kernels).unflatten(1, (3, 3)).permute(0, 3, 1, 2)
        return of_x if ctx.needs_input_grad[0] else None, of_weight, None


def _in_groups(*batches: Tensor) -> zip:
    count = max(1, _VALUES_AT_ONCE // batches[0][0].numel())
    return zip(*(each.permute(0, 2, 3, 1).split(count) for each in batches), strict=True)


def _by_point(basis: Tensor, tiles: Tensor) -> Tensor:
    """(points, tiles, channels) in `basis`."""
    return torch.bmm(basis.expand(len(tiles), -1, -1), tiles).transpose(0, 1)


def _by_tile(basis: Tensor, points: Tensor) -> Tensor:
    """The other way."""
    return torch.bmm(basis.expand(points.shape[1], -1, -1), points.transpose(0, 1))


def _tiles(maps: Tensor, side: int, *, rim: int) -> Tensor:
    """Each with a `rim` of its neighbours' cells."""
    _, height, width, channels = maps.shape
    padded = F.pad(maps, (0, 0, rim, rim + -width % side, rim, rim + -height % side))
    size = side + 2 * rim
    tiles = padded.unfold(1, size, side).unfold(2, size, side).permute(0, 1, 2, 4, 5, 3)
    return tiles.reshape(-1, size * size, channels)


def _joined(tiles: Tensor, shape: torch.Size, side: int, *, rim: int) -> Tensor:
    """The maps of `shape` that these tiles cover. Where rims overlap, they add up."""
    count, height, width, channels = shape
    rows, columns, size = -(-height // side), -(-width // side), side + 2 * rim
    tiles = tiles.view(count, rows, columns, size, size, channels).transpose(2, 3)
    if rim:
        parts, over = tiles, 2 * rim
        tiles = parts.new_zeros(count, rows + 1, side, columns + 1, side, channels)
        tiles[:, :-1, :, :-1] = parts[:, :, :side, :, :side]
        tiles[:, 1:, :over, :-1] += parts[:, :, side:, :, :side]
        tiles[:, :-1, :, 1:, :over] += parts[:, :, :side, :, side:]
        tiles[:, 1:, :over, 1:, :over] += parts[:, :, side:, :, side:]
    return tiles.flatten(3, 4).flatten(1, 2)[:, rim : rim + height, rim : rim + width]
