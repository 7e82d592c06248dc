import pytest
import torch

from tests.tiny_model import FORMAT_1


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The stored fixture with stronger heads, so that scores and labels vary across an image."""
    content = torch.load(FORMAT_1, weights_only=True)
    generator = torch.Generator().manual_seed(0)
    for name, weight in content["state_dict"].items():
        if name.endswith(("rpn_conv.weight", "rpn_cls.weight", "conv_seg.weight")):
            weight.copy_(torch.randn(weight.shape, generator=generator) * 0.3)
    # As frozen pretrained layers are. The exporter stores such twins once.
    first = "backbone.streams.{}.features.0.weight"
    content["state_dict"][first.format("seg")].copy_(content["state_dict"][first.format("det")])
    path = tmp_path_factory.mktemp("checkpoint") / "model.pth"
    torch.save(content, path)
    return path
