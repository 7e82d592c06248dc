import pytest
import torch
import torch.nn.functional as F
import torchvision

from mmxconn.errors import InputError
from mmxconn.models import CrossConnectedVGG, VGGStream
from tests.tiny_model import WIDTHS, build_model


def backbone(**options):
    torch.manual_seed(0)
    options.setdefault("connection", dict(type="CrossConnection", init_std=0.3))
    module = CrossConnectedVGG(**{"widths": WIDTHS, "pretrained": None, **options})
    module.init_weights()
    return module


def modules_run(module, *inputs):
    ran = []
    for name, layer in module.named_modules():
        if list(layer.parameters(recurse=False)):
            layer.register_forward_hook(lambda *args, name=name: ran.append(name))
    module(*inputs)
    return ran


def test_connection_equation_by_hand():
    stop = dict(out_blocks=["conv1_1"])
    net = backbone(widths=(1,) * 5, det=stop, seg=stop, connect=["conv1_1"])
    with torch.no_grad():
        for task, channel in (("det", 0), ("seg", 1)):
            net.streams[task].features[0].weight.zero_()[0, channel, 1, 1] = 1
        for task, weight, bias in (("det", 2.0, -5.0), ("seg", -1.0, 3.0)):
            net.connections[f"conv1_1_into_{task}"].weight.fill_(weight)
            net.connections[f"conv1_1_into_{task}"].bias.fill_(bias)
    out = net(torch.tensor([[1.0, -2.0, 4.0], [3.0, 1.0, -1.0], [0, 0, 0]]).reshape(1, 3, 1, 3))
    # f_det = (1, 0, 4) and f_seg = (3, 1, 0).
    assert out["det"][0].flatten().tolist() == [1 + 1, 0 + 0, 4 + 0]
    assert out["seg"][0].flatten().tolist() == [3 + 2, 1 + 3, 0 + 0]


@pytest.mark.parametrize("kind", ["CrossConnection", "CrossStitch"])
def test_whole_backbone_equals_a_plain_loop(kind):
    net = backbone(connection=dict(type=kind))
    for weight in net.connections.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    image = torch.randn(2, 3, 50, 70)
    convs = {
        task: [layer for layer in stream.features if isinstance(layer, torch.nn.Conv2d)]
        for task, stream in net.streams.items()
    }

    def passed(name, task, x):
        layer = net.connections[f"{name}_into_{task}"]
        if kind == "CrossStitch":
            return F.relu(x * layer.scale[:, None, None])
        return F.relu(F.conv2d(x, layer.weight, layer.bias))

    det = seg = image
    for index, block in enumerate(net.streams["det"].blocks):
        if index in (2, 4, 7, 10):
            det = F.max_pool2d(det, 2, ceil_mode=True)
            seg = seg if index == 10 else F.max_pool2d(seg, 2, ceil_mode=True)
        det, seg = F.relu(convs["det"][index](det)), F.relu(convs["seg"][index](seg))
        if index < 10:
            det, seg = det + passed(block.name, "det", seg), seg + passed(block.name, "seg", det)
    for tasks in (["det", "seg"], ["det"], ["seg"]):
        out = net(image, tasks)
        assert list(out) == tasks
        for task in tasks:
            torch.testing.assert_close(out[task][0], dict(det=det, seg=seg)[task])
    assert det.shape[2:] == (4, 5) and seg.shape[2:] == (7, 9)


def test_one_task_runs_only_the_layers_it_needs():
    ran = modules_run(backbone(), torch.randn(1, 3, 32, 32), ["det"])
    assert sum(name.startswith("streams.det") for name in ran) == 13
    assert sum(name.startswith("streams.seg") for name in ran) == 10
    assert "connections.conv4_3_into_det" in ran
    assert "connections.conv4_3_into_seg" not in ran


def test_one_way_connections_leave_the_sender_alone():
    ran = modules_run(backbone(connect_into=["det"]), torch.randn(1, 3, 32, 32), ["seg"])
    assert all(name.startswith("streams.seg") for name in ran) and len(ran) == 13


@pytest.mark.parametrize("shared", [2, 4, 7, 10])
@pytest.mark.parametrize("owner", ["det", "seg"])
def test_shared_blocks_are_stored_and_run_once(shared, owner):
    net = backbone(connect=[], shared_blocks=shared, shared_from=owner)
    image = torch.randn(1, 3, 32, 32)
    assert len(list(net.parameters())) == 2 * (26 - shared)
    assert len(modules_run(net, image)) == 26 - shared
    torch.testing.assert_close(net(image)[owner], net.streams[owner](image))
    borrower = "seg" if owner == "det" else "det"
    torch.testing.assert_close(net(image, [borrower])[borrower], net(image)[borrower])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(connect=["conv9_9"]), "no block 'conv9_9'"),
        (dict(connect=["conv5_1"]), "stride is 16 in the det stream and 8"),
        (dict(shared_blocks=2), "one of the shared blocks"),
        (dict(connect=[], shared_blocks=11), "streams differ at conv5_1"),
        (dict(connect_into=["both"]), "both"),
        (dict(det=None, seg=None), "needs a `det` stream"),
    ],
)
def test_impossible_wiring_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        backbone(**options)


def test_stream_equals_torchvisions_vgg16(tmp_path):
    reference = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    torch.save(reference.state_dict(prefix="features."), tmp_path / "vgg.pth")
    stream = VGGStream(pretrained=str(tmp_path / "vgg.pth"))
    stream.init_weights()
    image = torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(stream(image)[0], reference[:-1](image))


def test_the_whole_model_loads_pretrained_weights_into_both_streams(tmp_path):
    weights = VGGStream(widths=WIDTHS, pretrained=None).state_dict()
    torch.save(weights, tmp_path / "vgg.pth")
    model = build_model(**{"backbone.pretrained": str(tmp_path / "vgg.pth")})
    for stream in model.backbone.streams.values():
        torch.testing.assert_close(stream.state_dict(), weights, check_stride=False)


def test_pretrained_weights_that_match_in_part_are_an_error(tmp_path):
    weights = VGGStream(widths=WIDTHS, pretrained=None).state_dict()
    del weights["features.28.bias"]
    torch.save(weights, tmp_path / "vgg.pth")
    with pytest.raises(InputError, match=r"vgg\.pth.*missing: features\.28\.bias"):
        backbone(pretrained=str(tmp_path / "vgg.pth"))
    with pytest.raises(InputError, match="no such checkpoint"):
        backbone(pretrained="weights/absent.pth")


@pytest.mark.parametrize("height", [128, 131, 198])
@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ({}, None),
        ({}, ["seg"]),
        (dict(connect=["conv1_2"]), ["det"]),
        (dict(connect=[], shared_blocks=7), None),
    ],
)
def test_bands_give_the_whole_images_maps(monkeypatch, height, options, tasks):
    monkeypatch.setattr("mmxconn.models.backbones.bands._BAND_PIXELS", 1000)
    net, image, bands = backbone(**options), torch.randn(2, 3, height, 21), []
    whole = net(image, tasks)
    net.streams["det"].features[0].register_forward_hook(lambda *args: bands.append(1))
    with torch.no_grad():
        torch.testing.assert_close(net(image, tasks), whole)
    assert len(bands) == -(-height // 64)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_backbone_never_waits_for_the_gpu():
    net, image = backbone().cuda(), torch.randn(1, 3, 64, 64, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert net(image)["seg"][0].is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("into", [["det", "seg"], ["seg"]])
def test_dense_connections_equal_a_plain_loop(into):
    net = backbone(dense=True, connect_into=into)
    image = torch.randn(2, 3, 50, 70)
    maps, earlier = dict(det=image, seg=image), dict(det=[], seg=[])
    for index, block in enumerate(net.streams["det"].blocks):
        own = {task: net.streams[task].run_block(index, x) for task, x in maps.items()}
        for task, x in own.items():
            earlier[task] = [*([] if block.name.endswith("_1") else earlier[task]), x]
        maps = dict(own)
        for task in into if index < 10 else ():
            read = torch.cat(earlier["seg" if task == "det" else "det"], dim=1)
            maps[task] = own[task] + net.connections[f"{block.name}_into_{task}"](read)
    assert net.connections["conv3_3_into_seg"].in_channels == 3 * WIDTHS[2]
    for tasks in (["det", "seg"], ["det"], ["seg"]):
        torch.testing.assert_close(net(image, tasks), {task: (maps[task],) for task in tasks})


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(connect=["conv2_2"], shared_blocks=1),
        dict(connect=["conv2_2"], det=dict(out_blocks=["conv2_2"])),
    ],
)
def test_dense_connections_give_the_same_in_bands(options):
    net, image = backbone(dense=True, **options), torch.randn(1, 3, 900, 600)
    whole = net(image)
    with torch.no_grad():
        torch.testing.assert_close(net(image), whole, rtol=1e-4, atol=1e-3)
