import pytest
import torch
from torch import nn

from mmxconn.models.layers.winograd import WinogradMode, winograd_where_quicker


def _is_winograd(output):
    steps = [output.grad_fn, *(step for step, _ in output.grad_fn.next_functions)]
    return "_ConvolutionBackward" in {type(step).__name__ for step in steps}


def _maps(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    "shape",
    [
        (2, 64, 8, 8),
        (3, 64, 7, 9),
        (2, 80, 24, 24),
        (2, 64, 21, 30),
        (130, 64, 1, 1),
        (5, 64, 75, 70),
    ],
    ids=str,
)
@pytest.mark.parametrize("bias", [True, False])
def test_outputs_and_gradients_are_a_convolutions(shape, bias):
    torch.manual_seed(0)
    layer = nn.Conv2d(shape[1], 72, 3, padding=1, bias=bias)
    x, gradient = _maps(*shape).requires_grad_(), _maps(shape[0], 72, *shape[2:])

    def results(output):
        output = output.relu_()  # as the next layer may
        return [output, *torch.autograd.grad(output, [x, *layer.parameters()], gradient * output)]

    with WinogradMode():
        output = layer(x)
    assert _is_winograd(output)
    for found, expected in zip(results(output), results(layer(x)), strict=True):
        assert (found - expected).norm() < 2e-5 * expected.norm()


@pytest.mark.parametrize(
    "change",
    [dict(stride=2), dict(padding=0), dict(dilation=2), dict(groups=2), dict(kernel_size=5)],
    ids=str,
)
def test_other_convolutions_stay_torchs(change):
    layer, x = nn.Conv2d(128, 128, **dict(kernel_size=3, padding=1) | change), _maps(2, 128, 8, 8)
    with WinogradMode():
        output = layer(x)
    assert torch.equal(output, layer(x))


@pytest.mark.parametrize(
    ("precision", "cpu", "is_used"),
    [("fp32", "AVX2", True), ("bf16", "AVX2", False), ("fp32", "AVX512", False)],
)
def test_it_is_for_fp32_on_avx2(monkeypatch, precision, cpu, is_used):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: cpu)
    with winograd_where_quicker(precision, torch.device("cpu")):
        output = nn.Conv2d(64, 64, 3, padding=1)(_maps(2, 64, 8, 8))
    assert _is_winograd(output) == is_used
