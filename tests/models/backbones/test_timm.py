import pytest
import timm
import torch
from safetensors.torch import save_file

from mmxconn.errors import InputError
from mmxconn.models import CrossConnectedTimm, TimmStream, TimmTrunk

SMALL = "mobilenetv3_small_050"
IMAGES = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", [SMALL, "test_convnext", "test_vit", "test_mambaout"])
def test_a_trunk_has_the_maps_that_it_states(name):
    """Also where the model has one stride, a fixed image size, or its channels last."""
    trunk = TimmTrunk(name=name, pretrained=None)
    assert [level.shape[1:] for level in trunk(IMAGES, ["seg"])["seg"]] == [
        (channels, 64 // stride, 96 // stride) for channels, stride in trunk.map_shapes["seg"]
    ]


@pytest.mark.parametrize("name", [SMALL, "test_resnet"])
def test_a_trunk_and_a_stream_compute_what_timm_does_from_a_local_file(name, tmp_path):
    classifier = timm.create_model(name).eval()
    save_file(classifier.state_dict(), path := tmp_path / "model.safetensors")
    mean, std = (torch.tensor(classifier.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    pixels = IMAGES.sigmoid()
    expected = classifier.forward_intermediates((pixels - mean) / std, intermediates_only=True)[-4:]
    imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    inputs = (pixels - imagenet[0]) / imagenet[1]
    trunk, stream = (kind(name=name, pretrained=str(path)) for kind in (TimmTrunk, TimmStream))
    trunk.eval().init_weights()
    stream.init_weights()
    torch.testing.assert_close(list(trunk(inputs, ["det"])["det"]), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(list(stream(inputs)), expected, atol=1e-4, rtol=1e-4)


def test_weights_that_fit_in_part_are_refused(tmp_path):
    weights = timm.create_model(SMALL).state_dict()
    del weights["blocks.2.0.conv_dw.weight"]
    save_file(weights, path := tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="don't fit"):
        TimmTrunk(name=SMALL, pretrained=str(path)).init_weights()


def test_a_trunk_and_a_stream_freeze_the_same_layers():
    trunk, stream = (
        [key for key, weight in backbone.named_parameters() if not weight.requires_grad]
        for kind in (TimmTrunk, TimmStream)
        for backbone in [kind(name="test_resnet", pretrained=None, frozen_stride=4)]
    )
    assert trunk == stream
    assert any("layer1" in key for key in trunk) and not any("layer2" in key for key in trunk)


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet81", "it has .*resnet18"), ("resnet18.a9", "resnet18.a1_in1k"), ("local-dir:x", "no")],
)
def test_only_timms_own_names_are_built(name, message):
    with pytest.raises(InputError, match=message):
        TimmTrunk(name=name)


def test_a_model_that_is_no_row_of_stages_is_refused_as_a_stream():
    with pytest.raises(InputError, match="one trunk"):
        CrossConnectedTimm(name="test_vit")


@torch.inference_mode()
def test_a_checkpoints_trunk_can_be_built_in_inference_mode():
    trunk = TimmTrunk(name="test_resnet", pretrained=None, frozen_stride=2).eval()
    assert len(trunk(IMAGES, ["det"])["det"]) == 4
