import pytest
from torch import nn

from mmxconn.compat.convolution import is_safe_channels_last


@pytest.mark.parametrize(
    "channels, kernel, stride, is_safe",
    [(7, 1, 2, False), (2, 1, (1, 2), False), (8, 1, 2, True), (3, 1, 1, True), (3, 3, 2, True)],
)
def test_only_narrow_strided_1x1_layers_rule_out_the_layout(channels, kernel, stride, is_safe):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Conv2d(channels, 16, kernel, stride)))
    assert is_safe_channels_last(model) == is_safe
