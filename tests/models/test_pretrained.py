import pytest
import torch

from mmxconn.errors import InputError
from mmxconn.models.pretrained import check_pretrained, without_pretrained
from mmxconn.registry import MODELS
from tests.heads import RPN_ALONE, model_with
from tests.tiny_model import WIDTHS, build_model

VGG = dict(type="mmxconn.VGGStream", widths=WIDTHS)
RESNET = dict(network=dict(type="mmdet.ResNet", depth=18, stem_channels=2, base_channels=2))


@pytest.mark.parametrize(
    "backbone",
    [
        dict(type="CrossConnectedVGG", widths=WIDTHS, seg=dict(pretrained="a/b")),
        dict(type="CrossConnectedResNet", det=RESNET, seg=RESNET),
        dict(type="TwoStreams", det=VGG, seg=dict(RESNET, type="ResNetStream"), connect=[]),
        dict(RESNET["network"], init_cfg=[dict(type="Pretrained", checkpoint="absent.pth")]),
    ],
)
def test_a_model_without_pretrained_weights_reads_none(backbone, monkeypatch):
    monkeypatch.delattr("mmxconn.models.weights.read_pretrained")
    without_pretrained(dict(backbone=backbone))
    model = MODELS.build(backbone)
    model.init_weights()
    check_pretrained(model)


def test_missing_and_misfitting_weights_are_named(tmp_path):
    file = tmp_path / "vgg.pth"
    model = build_model()
    model.backbone.streams["seg"].pretrained = str(file)
    with pytest.raises(InputError, match=r"model\.backbone\.streams\.seg: .*vgg\.pth"):
        check_pretrained(model)
    weights = model.backbone.streams["seg"].state_dict()
    torch.save(weights, file)
    check_pretrained(model)
    torch.save({**weights, "features.0.bias": torch.zeros(5)}, file)
    with pytest.raises(InputError, match=r"features\.0\.bias is \(5,\), expected \(4,\)"):
        check_pretrained(model)
    neck = dict(RPN_ALONE["neck"], init_cfg=dict(type="Pretrained", checkpoint="absent.pth"))
    with pytest.raises(InputError, match=r"model\.neck: cannot load absent\.pth"):
        check_pretrained(model_with(RPN_ALONE, neck=neck, classes=None))
