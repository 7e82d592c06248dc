import pytest
import torch
import torch.nn.functional as F
import torchvision

from mmxconn.errors import InputError
from mmxconn.models import AdoptedStream, CrossConnectedResNet, ResNetStream, TwoStreams
from mmxconn.models.weights import read_pretrained

STAGES = ["layer1", "layer2", "layer3", "layer4"]


def narrow(width, depth=18, **network):
    return dict(
        out_blocks=["layer4"],
        network=dict(
            type="mmdet.ResNet", depth=depth, stem_channels=width, base_channels=width, **network
        ),
    )


def backbone(**options):
    torch.manual_seed(0)
    options = dict(det=narrow(4), seg=dict(narrow(8), dilated=True)) | options
    return CrossConnectedResNet(pretrained=None, connection=dict(init_std=0.3), **options)


@pytest.mark.parametrize("depth", [18, 34, 50, 101])
@torch.no_grad()
def test_stream_is_torchvisions_resnet(depth, tmp_path):
    reference = getattr(torchvision.models, f"resnet{depth}")(zero_init_residual=depth > 50)
    reference(torch.randn(2, 3, 32, 32))  # moves BatchNorm's statistics off their defaults
    torch.save(reference.state_dict(), tmp_path / "resnet.pth")
    stream = ResNetStream(depth=depth, pretrained=str(tmp_path / "resnet.pth"))
    stream.init_weights()
    image = torch.randn(1, 3, 45, 70)
    expected = torch.nn.Sequential(*list(reference.eval().children())[:-2])(image)
    torch.testing.assert_close(stream(image)[0], expected)
    assert [block.stride for block in stream.blocks] == [4, 4, 8, 16, 32]


def test_both_streams_start_from_the_imagenet_download():
    net = CrossConnectedResNet(depth=18)
    net.init_weights()
    published = read_pretrained("timm/resnet18.a1_in1k")
    for stream in net.streams.values():
        assert all(value.equal(published[key]) for key, value in stream.state_dict().items())
    assert [stream.blocks[-1].stride for stream in net.streams.values()] == [32, 8]


@pytest.mark.parametrize("network", [dict(style="caffe"), dict(deep_stem=True)])
def test_default_weights_are_refused_for_another_layout(network):
    with pytest.raises(InputError, match="torchvision's layout"):
        ResNetStream(**narrow(4, **network))


def test_streams_of_other_widths_and_depths_equal_a_plain_loop():
    net = backbone(det=dict(narrow(4, depth=50), out_blocks=STAGES[1:])).eval()
    assert {key.partition("_")[0] for key in net.connections} == {"stem", "layer1", "layer2"}
    image = torch.randn(2, 3, 50, 70)
    a, b = net.streams.values()
    det, seg = (s.maxpool(F.relu(s.bn1(s.conv1(image)))) for s in (a, b))
    expected = []
    for name in ["stem", *STAGES]:
        if name != "stem":
            det, seg = getattr(a, name)(det), getattr(b, name)(seg)
        if name in ("stem", "layer1", "layer2"):
            into_det, into_seg = (net.connections[f"{name}_into_{task}"] for task in ("det", "seg"))
            det, seg = det + into_det(seg), seg + into_seg(det)
        expected.append(det)
    torch.testing.assert_close(net(image), dict(det=tuple(expected[2:]), seg=(seg,)))
    torch.testing.assert_close(net(image, ["det"])["det"], tuple(expected[2:]))


def test_batch_norm_statistics_never_move():
    net = backbone(seg=narrow(4, norm_eval=False, norm_cfg=dict(type="SyncBN")))
    before = {key: value.clone() for key, value in net.named_buffers()}
    net.train()(torch.randn(2, 3, 32, 32))
    torch.testing.assert_close(dict(net.named_buffers()), before, rtol=0, atol=0)


def test_frozen_dropped_and_shared_blocks():
    own = dict(narrow(4), out_blocks=["layer2"], frozen_blocks=2)
    net = backbone(det=own, seg=own, shared_stages=1)
    trained = {
        tuple(n.split(".")[1:3]) for n, w in net.streams.named_parameters("s") if w.requires_grad
    }
    assert trained == {("det", "layer2"), ("seg", "layer2")}
    assert not any("layer3" in key or "seg.conv1" in key for key in net.state_dict())
    assert {key.partition("_")[0] for key in net.connections} == {"layer1", "layer2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(connect=["layer3"]), "stride is 16 in the det stream and 8"),
        (dict(shared_stages=1), "streams differ"),
        (dict(shared_stages=6), "5 whole stages, not 6"),
        (dict(shared_stages=1, shared_blocks=1), "expected one"),
        (dict(det=dict(network=dict(type="ResNet"))), "say whose"),
    ],
)
def test_impossible_wiring_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        backbone(**options)


@torch.no_grad()
def test_any_network_becomes_a_stream_under_its_own_keys():
    network = torchvision.models.mobilenet_v2(width_mult=0.25).eval()
    blocks = {
        f"to{end}": [f"features.{i}" for i in range(start, end)]
        for start, end in [(0, 2), (2, 4), (4, 7)]
    }
    stream = AdoptedStream(network, blocks)
    assert set(stream.state_dict()) == {f"features.{k}" for k in network.features[:7].state_dict()}
    image = torch.randn(1, 3, 800, 700)  # large enough for bands, which need a known reach
    net = TwoStreams(det=stream, seg=AdoptedStream(network, blocks), connect=[])
    torch.testing.assert_close(net(image)["det"][0], network.features[:7](image), rtol=0, atol=0)
    with pytest.raises(InputError, match="no block of the same name"):
        TwoStreams(det=stream, seg=dict(type="VGGStream", pretrained=None))
    with pytest.raises(InputError, match="whole number as the stride"):
        AdoptedStream(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3)), dict(unpadded=["0"]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_default_start_is_tiny_and_still_learns(dtype):
    torch.manual_seed(0)
    layer = CrossConnectedResNet(det=narrow(8), seg=narrow(8), pretrained=None).connections[
        "layer2_into_det"
    ]
    weight = layer.weight.to(dtype).float().detach().requires_grad_()
    output = F.conv2d(torch.rand(1, 16, 9, 9), weight).to(dtype).relu()
    output.float().mean().backward()
    assert output.max() < 1e-4 and weight.grad.max() > 0.01
