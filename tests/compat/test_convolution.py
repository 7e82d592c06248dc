import pytest
import torch
from torch import nn

from mmxconn.compat.convolution import can_pack, is_safe_channels_last, packed_convolution


@pytest.mark.parametrize(
    "channels, kernel, stride, is_safe",
    [(7, 1, 2, False), (2, 1, (1, 2), False), (8, 1, 2, True), (3, 1, 1, True), (3, 3, 2, True)],
)
def test_only_narrow_strided_1x1_layers_rule_out_the_layout(channels, kernel, stride, is_safe):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Conv2d(channels, 16, kernel, stride)))
    assert is_safe_channels_last(model) == is_safe


@torch.no_grad()
def test_weights_are_laid_out_anew_for_another_size_of_input_and_only_then(monkeypatch):
    if not can_pack(conv := nn.Conv2d(16, 16, 3, padding=1)):
        pytest.skip("this build of torch has no oneDNN kernels")
    lay_out, sizes = torch.ops.mkldnn._reorder_convolution_weight, []

    def noting(*arguments):
        sizes.append(arguments[-1])
        return lay_out(*arguments)

    monkeypatch.setattr(torch.ops.mkldnn, "_reorder_convolution_weight", noting)
    run = packed_convolution(conv, conv.weight.detach(), conv.bias.detach(), relu=True)
    for x in [*torch.randn(2, 1, 16, 7, 7), torch.randn(3, 16, 40, 30)]:
        torch.testing.assert_close(run(x), conv(x).relu())
    assert sizes == [[1, 16, 7, 7], [3, 16, 40, 30]]
