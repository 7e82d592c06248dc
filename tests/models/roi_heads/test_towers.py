import pytest
import torch
import torchvision

from mmxconn.errors import InputError
from mmxconn.models import BNInception, BNInceptionTower, PretrainedResNet, ResNetTower
from tests.cascade_parts import small_head


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    network, path = torchvision.models.resnet18(), tmp_path_factory.mktemp("weights") / "r18.pth"
    network(torch.randn(2, 3, 64, 64))  # moves BatchNorm's statistics from their start
    torch.save(network.state_dict(), path)
    return network.eval(), str(path)


def test_resnet_backbone_and_each_stages_own_tower_make_up_torchvisions_network(resnet):
    network, path = resnet
    layers = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,))
    backbone = PretrainedResNet(depth=18, pretrained=path, **layers)
    backbone.init_weights()
    backbone.train()
    tower = dict(type="ResNetTower", depth=18, pretrained=path)
    head = small_head(in_channels=256, tower=tower, stages=[dict(roi_size=2)] * 2)
    head.train()
    image = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*list(network.children())[:-2])(image)
    for stage in head.stages:
        torch.testing.assert_close(stage.tower(backbone(image)[0]), expected)
    first, second = (stage.tower.layer4[0] for stage in head.stages)
    assert first.conv1.weight.data_ptr() != second.conv1.weight.data_ptr()
    assert first.conv1.weight.requires_grad and not first.bn1.weight.requires_grad


def test_weights_of_another_network_are_an_error(resnet):
    tower = ResNetTower(in_channels=256, roi_size=(7, 7), depth=34, pretrained=resnet[1])
    with pytest.raises(InputError, match=r"missing: layer4\.2"):
        tower.init_weights()


def test_a_tower_names_the_channels_that_it_reads():
    with pytest.raises(InputError, match="reads 608 channels; in_channels is 512"):
        BNInceptionTower(in_channels=512, roi_size=(14, 14), pretrained=None)


def test_inception_backbone_and_tower_load_one_file_and_make_up_the_whole_network(tmp_path):
    whole, path = BNInception(pretrained=None, out_modules=["5b"]), tmp_path / "weights.pth"
    whole.init_weights()
    # As in the public file: torch's old format, a classifier, and no step counters.
    weights = {key: value for key, value in whole.state_dict().items() if "num_batches" not in key}
    weights["last_linear.bias"] = torch.zeros(1000)
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    backbone = BNInception(pretrained=str(path))
    tower = BNInceptionTower(in_channels=608, roi_size=(14, 14), pretrained=str(path))
    for part in (backbone, tower):
        part.init_weights()
        part.train()
    image = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(tower(backbone(image)[0]), whole.eval()(image)[0])
