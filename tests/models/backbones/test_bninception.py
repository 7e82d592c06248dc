import pytest
import torch

from mmxconn.errors import InputError
from mmxconn.models import BNInception

CHANNELS = {"3a": 256, "3b": 320, "3c": 576, "4a": 576, "4b": 576, "4c": 608, "4d": 608}
CHANNELS |= {"4e": 1056, "5a": 1024, "5b": 1024}


@pytest.fixture(scope="module")
def network():
    return BNInception(pretrained=None, out_modules=list(CHANNELS)).train()


@pytest.mark.parametrize(("size", "sides"), [(64, (8, 4, 2)), (72, (9, 5, 3))])
def test_channels_and_strides_on_even_and_odd_maps(network, size, sides):
    maps = network(torch.randn(1, 3, size, 64))
    assert [each.shape[1] for each in maps] == list(CHANNELS.values())
    assert [each.shape[2] for each in maps] == [sides[0]] * 2 + [sides[1]] * 5 + [sides[2]] * 3


def test_keys_and_size_are_those_of_the_public_weights(network):
    """The figures are from `pretrainedmodels` 0.7.4, without its classifier."""
    shapes = {key: tuple(value.shape) for key, value in network.state_dict().items()}
    assert shapes["conv1_7x7_s2.weight"] == (64, 3, 7, 7)
    assert shapes["conv2_3x3_reduce_bn.running_var"] == (64,)
    assert shapes["inception_3c_double_3x3_2.bias"] == (96,)
    assert shapes["inception_4e_3x3_reduce.weight"] == (128, 608, 1, 1)
    assert shapes["inception_5b_pool_proj_bn.weight"] == (128,)
    assert sum(each.numel() for each in network.parameters()) == 10_270_240


def test_batch_norm_and_the_stem_are_frozen(network):
    for name, parameter in network.named_parameters():
        assert parameter.requires_grad == (name.startswith("inception") and "_bn" not in name)
    network(torch.randn(1, 3, 64, 64))
    assert not network.inception_3a_1x1_bn.running_mean.any()


def test_an_unknown_module_is_named():
    with pytest.raises(InputError, match="4f"):
        BNInception(pretrained=None, out_modules=["4f"])
