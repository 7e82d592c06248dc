import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmxconn.apis.config_files import load_config
from mmxconn.models.streamlining import _pooled, streamlined
from tests.heads import DENSE, SEGMENTERS, model_with
from tests.tiny_model import REPO


class Stem(nn.Module):
    """Conv, BatchNorm, ReLU and pooling. With `leaks`, other code reads the conv's output too."""

    def __init__(self, leaks):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4)
        self.relu, self.pool, self.leaks = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1), leaks
        for each in (self.norm.running_mean, self.norm.running_var, self.norm.weight):
            nn.init.uniform_(each, 0.5, 2)

    def forward(self, images):
        x = self.conv(images)
        return self.pool(self.relu(self.norm(x))) + self.leaks * x[..., ::2, ::2]


@torch.no_grad()
@pytest.mark.parametrize("leaks", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_it_gives_the_same_maps_and_leaves_no_trace(leaks, precision):
    model = model_with(DENSE["GFLHead"], SEGMENTERS["UPerHead"], precision=precision)
    model.backbone.layers[0] = stem = Stem(leaks)
    images = torch.randn(2, 3, 70, 45)
    expected, random_state = model.eval()(images), torch.get_rng_state()
    with streamlined(model):
        assert (stem.norm(blank := torch.zeros(1, 4, 1, 1)) is blank) != leaks
        tolerance = 1e-4 if precision == "fp32" else 0.3
        torch.testing.assert_close(model(images), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(model(images), expected, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@torch.inference_mode()
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_fast_preset_runs_no_batch_norm(precision, monkeypatch):
    """timm's norm layers hold their activation. A user may load a model in inference mode."""
    settings = load_config(REPO / "configs/xconn/own_data_fast.py").model
    settings["decode_head"]["loss_decode"]["class_weight"] = None  # a plan measures it
    model, images = model_with(settings, precision="fp32"), torch.randn(4, 3, 96, 128)
    for norm in (each for each in model.modules() if isinstance(each, nn.BatchNorm2d)):
        norm.momentum = 1.0
    model(images)  # so that the statistics suit the random weights
    expected = model.eval()(images)["seg"]
    model.precision = precision
    plain_error = (model(images)["seg"] - expected).abs().mean()
    with streamlined(model):
        monkeypatch.delattr(F, "batch_norm")
        assert (model(images)["seg"] - expected).abs().mean() < 1e-3 + 2 * plain_error


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pooling_by_bits_equals_torchs(dtype):
    for size in ((1, 1), (2, 5), (7, 8)):
        x = torch.randn(2, 3, *size).relu().to(dtype, memory_format=torch.channels_last)
        assert torch.equal(_pooled(x), F.max_pool2d(x, 3, 2, 1))
