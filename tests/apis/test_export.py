import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from inspect import signature
from itertools import cycle

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torch import nn

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.export import export
from mmxconn.datasets.scales import only_scale, rescaled, scale_for
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.datasets.tiling import Tiling
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError
from mmxconn.export.expected_loss import ExpectedLoss
from mmxconn.export.layers import Convolution
from mmxconn.export.quantisation import Quantiser
from mmxconn.export.resampling import MatrixAdaptivePool, closest_source, rescale
from mmxconn.export.rounding import rounded
from mmxconn.inference.engines import open_session, reference_engine
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.stored_model import load_model
from mmxconn.registry import MODELS
from tests.heads import CLASSES, DENSE, DETECTORS, RPN_ALONE, SEGMENTERS, settings_with
from tests.processes import Tool
from tests.tiny_model import REPO, batch, sample

onnx = pytest.importorskip("onnx")


@pytest.fixture(autouse=True)
def _openvino_only_where_it_is_tested(request, monkeypatch):
    """It takes a second to compile each graph."""
    if find_spec("onnxruntime") and not re.search("openvino|tiles|quantises", request.node.name):
        monkeypatch.setattr("mmxconn.inference.engines.find_spec", lambda _: None)


def scene(width, height):
    return StreetScene(width, height, np.random.default_rng(width)).image


def assert_same(found, expected):
    """Every box and every pixel. Only the order of boxes is free, since scores may tie."""
    one, other = (np.column_stack([p.boxes, p.scores, p.labels]) for p in (found, expected))
    assert one.shape == other.shape
    _, order = linear_sum_assignment(np.abs(one[:, None] - other).sum(axis=2))
    np.testing.assert_allclose(one[:, :4], other[order, :4], atol=0.01, rtol=0)
    np.testing.assert_allclose(one[:, 4:], other[order, 4:], atol=1e-4, rtol=0)
    assert (np.diff(found.scores) <= 0).all()
    assert found.label_map.shape == expected.label_map.shape
    assert (found.label_map != expected.label_map).sum() <= 2  # where two logits tie


def assert_agree(exported, checkpoint, sizes, scale=1):
    runs = [MultiTaskInferencer(p, scale=scale, precision="fp32") for p in (exported, checkpoint)]
    pairs = [tuple(run.predict(scene(*size)) for run in runs) for size in sizes]
    whole = OnnxRuntime(exported).whole
    for size, (found, expected) in zip(sizes, pairs, strict=True):
        assert_same(found, expected)
        assert_same(whole(scene(*size), ["det", "seg"]), expected)
    return pairs


def metadata_of(path):
    entries = onnx.load(path).metadata_props
    return {each.key: json.loads(each.value) for each in entries if each.key != "mmxconn_version"}


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert "fp32 against PyTorch" in Tool("export", checkpoint, "--out", out, "--scale", 1).wait()
    return out


@pytest.mark.parametrize("seed", range(12))
def test_resampling_equals_torchs_pooling_and_opencvs_resizing(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 70, 2).tolist()
    x = torch.randn(1, 2, height, width)
    for bins in (1, 2, 3, 6):
        torch.testing.assert_close(MatrixAdaptivePool(bins)(x), torch.nn.AdaptiveAvgPool2d(bins)(x))
    image, scale = scene(width + 30, height + 30), [0.5, 0.707, 0.23, 1.5][seed % 4]
    expected = rescaled(image, scale)
    for scales in ([scale], [scale, 0.3, 2]):
        assert np.abs(rescale(torch.tensor(image), scales).int().numpy() - expected).max() <= 1


@pytest.mark.parametrize("seed", range(5))
def test_the_graph_chooses_a_scale_by_the_rule_of_a_test(seed):
    random = np.random.default_rng(seed)
    choices = [dict(scale=n, sizes=random.integers(1, 4000, (n + 1, 2)).tolist()) for n in range(3)]
    choices.append({**choices[1], "scale": 3})  # a tie
    own = [size for each in choices for size in each["sizes"]]
    for width, height in [*own, *random.integers(1, 5000, (30, 2)).tolist()]:
        chosen = closest_source(choices, torch.tensor([height, width]))
        assert chosen == scale_for(choices, width, height)


def test_one_file_gives_pytorchs_outputs_at_any_size(exported, checkpoint):
    assert [path.name for path in exported.parent.iterdir()] == ["model.onnx"]
    assert_agree(exported, checkpoint, [(97, 61), (333, 250), (40, 400), (17, 9)])
    metadata = metadata_of(exported)
    assert (metadata["classes"]["det"], metadata["scale"]) == (["person"], 1)
    with pytest.raises(InputError, match="export again with --scale"):
        MultiTaskInferencer(exported, scale=0.3)


def test_run_whole_a_large_image_has_room_for_more_boxes_as_in_a_test(exported):
    assert len(OnnxRuntime(exported).whole(scene(2100, 1100), ["det"]).boxes) == 2 * 20


def test_a_file_of_the_first_release_still_runs(exported, checkpoint, tmp_path):
    model = onnx.load(exported)
    kept = ("classes", "palettes", "scale", "mmxconn_version")
    onnx.helper.set_model_props(
        model, {e.key: e.value for e in model.metadata_props if e.key in kept}
    )
    onnx.save(model, tmp_path / "old.onnx")
    assert_agree(tmp_path / "old.onnx", checkpoint, [(97, 61)])


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="ONNX Runtime is not installed")
@pytest.mark.parametrize("device", ["cuda:99", "mps", "gpu"])
def test_a_device_that_the_runtime_lacks_is_an_error(exported, device):
    with pytest.raises(InputError, match=f"device '{device}'"):
        MultiTaskInferencer(exported, device=device)


def test_each_task_and_image_size_has_its_own_scale(checkpoint, tmp_path):
    content = open_checkpoint(checkpoint)
    small, large = (
        dict(source="", scale=scale, sizes=[size])
        for scale, size in ((2, [60, 40]), (0.25, [640, 480]))
    )
    scales = dict(det=[small, large], seg=only_scale(0.5))
    content["meta"].update(image_scales=scales, pixel_range=(100, 1123))
    torch.save(content, path := tmp_path / "model.pth")
    export(path, out := tmp_path / "model.onnx")
    assert metadata_of(out)["scale"] == dict(det=[0.25, 2], seg=[0.5])
    exported, stored = (MultiTaskInferencer(each, precision="fp32") for each in (out, path))
    # Blocks of four pixels, and values that are multiples of 16, resize without rounding.
    for size, scale in (((20, 15), 2), ((150, 100), 0.25)):
        image = (scene(*size) & 0xF0).repeat(4, axis=0).repeat(4, axis=1)
        boxes, labels = (
            MultiTaskInferencer(path, scale=own, precision="fp32").predict(image, task)
            for task, own in (("det", scale), ("seg", 0.5))
        )
        expected = replace(boxes, label_map=labels.label_map)
        for run in (exported, stored):
            assert_same(run.predict(image), expected)
            assert_same(run.predict(image.astype(np.uint16) * 4 + 100), expected)
            alone = run.predict(image, "det"), run.predict(image, "seg")
            assert_same(replace(alone[0], label_map=alone[1].label_map), expected)


@pytest.mark.parametrize("scale", [0.45, 1.5])
def test_the_scale_is_part_of_the_file(checkpoint, tmp_path, scale):
    export(checkpoint, tmp_path / "model.onnx", scale=scale)
    found = MultiTaskInferencer(tmp_path / "model.onnx").predict(scene(251, 130))
    expected = MultiTaskInferencer(checkpoint, scale=scale, precision="fp32").predict(
        scene(251, 130)
    )
    assert np.mean(found.label_map == expected.label_map) > 0.98


@pytest.mark.parametrize("threshold", [0, None, 1])
def test_the_cascade_head_exports_with_its_rejection(checkpoint, tmp_path, threshold):
    content = torch.load(checkpoint, weights_only=True)
    meta = content["meta"]
    meta["model"]["roi_head"] = dict(
        type="ChainedCascadeRoIHead",
        num_classes=2,
        in_channels=8,
        featmap_strides=[16],
        tower=dict(type="LightTower", channels=4, out_channels=8),
        stages=[dict(roi_size=3), dict(roi_size=(5, 2), context=1.7), dict(roi_size=None)],
    )
    meta["classes"]["det"], meta["palettes"]["det"] = ["a", "b"], [[255, 0, 0], [0, 0, 255]]
    torch.manual_seed(0)
    for name, weight in MODELS.build(meta["model"]["roi_head"]).state_dict().items():
        content["state_dict"][f"roi_head.{name}"] = torch.randn_like(weight) * 0.3
    if threshold == 0:  # also with the RPN that has a score for each class, and with padding
        meta["model"].update(partly_labelled_classes=True, size_divisor=64)
        for key in ("rpn_head.rpn_cls.weight", "rpn_head.rpn_cls.bias"):
            scores = content["state_dict"][key]
            content["state_dict"][key] = torch.cat([scores, -scores])
    thresholds = content["state_dict"]["roi_head.thresholds"].fill_(threshold or 0)
    torch.save(content, tmp_path / "cascade.pth")
    if threshold is None:  # such that the first stage rejects about half of the detections
        model, _ = load_model(tmp_path / "cascade.pth", precision="fp32", trust=False)
        image = torch.tensor(scene(260, 170)).permute(2, 0, 1)
        (result,) = model.test_step(batch((image, sample(size=(170, 260))[1])))
        thresholds[0] = result.pred_instances.stage_scores[:, 0].median().item() - 1e-4
        torch.save(content, tmp_path / "cascade.pth")
    export(tmp_path / "cascade.pth", tmp_path / "cascade.onnx", scale=1)
    pairs = assert_agree(
        tmp_path / "cascade.onnx", tmp_path / "cascade.pth", [(260, 170), (90, 99)]
    )
    assert (len(pairs[0][0].boxes) > 0) == (threshold != 1)


@pytest.fixture(scope="module")
def pyramid(checkpoint):
    """A checkpoint's content, with ResNets of random weights and five levels for the detector."""
    content = torch.load(checkpoint, weights_only=True)
    model = content["meta"]["model"]
    network = dict(type="mmdet.ResNet", depth=18, stem_channels=4, base_channels=4)
    model["backbone"] = dict(
        type="CrossConnectedResNet",
        pretrained=None,
        det=dict(network=network, out_blocks=["layer1", "layer2", "layer3", "layer4"]),
        seg=dict(network=network, out_blocks=["layer2"]),
    )
    model["neck"] = dict(type="mmdet.FPN", in_channels=[4, 8, 16, 32], out_channels=8, num_outs=5)
    model["rpn_head"]["anchor_generator"] = dict(
        type="mmdet.AnchorGenerator", strides=[4, 8, 16, 32, 64], ratios=[1, 2.4], scales=[4]
    )
    # So few that each limit cuts, and that every level has boxes among them.
    model["test_cfg"]["rpn"].update(nms_pre=25, max_per_img=60)
    torch.manual_seed(0)
    return {**content, "state_dict": MODELS.build(model).state_dict()}


def test_an_fpn_exports_for_any_size(pyramid, streets, tmp_path):
    torch.save(pyramid, path := tmp_path / "fpn.pth")
    export(path, tmp_path / "fpn.onnx", scale=1)
    pairs = assert_agree(tmp_path / "fpn.onnx", path, [(333, 250), (129, 400), (640, 65), (17, 9)])
    assert len(pairs[0][1].boxes) == 60
    export(path, tmp_path / "int8.onnx", int8_images=[streets / "cityscapes/leftImg8bit/val"])
    weights = onnx.load(tmp_path / "int8.onnx").graph.initializer
    kernels = [w.name for w in weights if w.data_type == onnx.TensorProto.INT8 and len(w.dims) == 4]
    assert sum("/neck/" in name for name in kernels) == 8


def test_an_export_that_differs_is_not_saved(checkpoint, tmp_path, monkeypatch):
    def fixed_kernel(pool, x):
        return torch.nn.functional.avg_pool2d(x, 4)

    monkeypatch.setattr(MatrixAdaptivePool, "forward", fixed_kernel)
    (tmp_path / "model.onnx").write_bytes(b"an earlier export")
    with pytest.raises(InputError, match="differs from PyTorch"):
        export(checkpoint, tmp_path / "model.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"an earlier export"]


def test_int8_quantises_the_convolutions(checkpoint, streets, tmp_path):
    out = tmp_path / "int8.onnx"
    report = export(checkpoint, out, int8_images=[streets / "cityscapes/leftImg8bit/val"])
    assert "int8 against PyTorch" in report
    graph = onnx.load(out).graph
    makers = {output: node.op_type for node in graph.node for output in node.output}
    is_int8 = [
        makers.get(n.input[1]) == "DequantizeLinear" for n in graph.node if n.op_type == "Conv"
    ]
    # The tasks differ in scale, so each has a pass. The three last layers stay fp32.
    assert is_int8.count(False) == 3 and is_int8.count(True) > 2 * 26
    assert MultiTaskInferencer(out).predict(scene(70, 50)).label_map.shape == (50, 70)


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="ONNX Runtime is not installed")
def test_the_manuals_example_runs_without_openmmlab(exported, checkpoint):
    manual = (REPO / "docs/inference.md").read_text(encoding="utf-8")
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "ort" in code.split()
    ]
    Image.fromarray(scene(120, 80)[..., ::-1]).save(exported.with_name("street.png"))
    blocked = "import sys; sys.modules.update(torch=None, mmengine=None, mmxconn=None)"
    blocked += "; import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'"
    code = f"{blocked}\n{example}\nnp.save('labels.npy', label_map)"
    subprocess.run([sys.executable, "-c", code], cwd=exported.parent, check=True)
    expected = MultiTaskInferencer(checkpoint, scale=1, precision="fp32").predict(scene(120, 80))
    assert np.mean(np.load(exported.with_name("labels.npy")) == expected.label_map) > 0.999
    for name in ("street.png", "labels.npy"):
        exported.with_name(name).unlink()


def test_an_exported_file_pads_to_the_size_divisor(checkpoint, tmp_path):
    content = open_checkpoint(checkpoint)
    content["meta"]["model"]["size_divisor"] = 32
    torch.save(content, tmp_path / "padding.pth")
    export(tmp_path / "padding.pth", tmp_path / "padding.onnx", scale=1)
    assert_agree(tmp_path / "padding.onnx", tmp_path / "padding.pth", [(97, 75), (128, 64)])


def random_checkpoint(checkpoint, path, *parts, boxes=("person",), **changes):
    classes = dict(seg=CLASSES["seg"]) | (dict(det=list(boxes)) if boxes else {})
    settings = settings_with(*parts, classes=classes, **changes)
    meta = {**open_checkpoint(checkpoint)["meta"], "model": settings, "classes": classes}
    torch.manual_seed(0)
    torch.save(dict(meta=meta, state_dict=MODELS.build(settings).state_dict()), path)
    return path


@pytest.mark.parametrize(
    ("detector", "segmenter"),
    [
        *zip(DENSE, cycle(["FPNHead", "SegformerHead"])),
        ("ChainedCascadeRoIHead", "FCNHead"),
    ],
)
def test_heads_on_several_maps_export_for_any_size(detector, segmenter, checkpoint, tmp_path):
    parts = DETECTORS[detector], SEGMENTERS[segmenter]
    path = random_checkpoint(checkpoint, tmp_path / "model.pth", *parts, boxes=CLASSES["det"])
    export(path, tmp_path / "model.onnx", scale=1)
    ((found, _),) = assert_agree(tmp_path / "model.onnx", path, [(211, 123)])
    assert len(np.unique(found.label_map)) > 1 and len(found.boxes)


def test_an_exported_file_tiles_as_its_checkpoint_does(checkpoint, tmp_path, monkeypatch):
    tiling = dict(max_pixels=128**2, size=256, overlap=128)
    parts = RPN_ALONE, SEGMENTERS["PSPHead"]  # whose labels depend on where the tiles lie
    path = random_checkpoint(checkpoint, tmp_path / "a.pth", *parts, tiling=tiling, size_divisor=32)
    export(path, out := tmp_path / "a.onnx", scale=0.75)
    monkeypatch.setattr(Tiling, "regions", lambda _, size: Tiling(size=512).tiles(size))
    monkeypatch.setattr("mmxconn.inference.staged_file._VALUES_AT_ONCE", 10**5)
    image = scene(910, 130)
    expected = MultiTaskInferencer(path, scale=0.75).predict(image)
    assert len(expected.boxes) > 40
    assert_same(MultiTaskInferencer(out).predict(image), expected)
    assert_same(MultiTaskInferencer(out, engine=reference_engine()).predict(image), expected)


def test_openvino_runs_the_whole_file_and_reports_to_no_one(exported, checkpoint):
    if not find_spec("openvino"):
        pytest.skip("OpenVINO is not installed")
    assert OnnxRuntime(exported).engine == "openvino"
    session, image = open_session("openvino", exported.read_bytes()), scene(120, 80)
    values = session({"image": image[..., ::-1].copy()})
    found = Prediction(**dict(zip(("boxes", "scores", "labels", "label_map"), values, strict=True)))
    assert_same(found, MultiTaskInferencer(checkpoint, scale=1, precision="fp32").predict(image))
    assert sys.modules["openvino_telemetry"] is None and os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
def test_openvino_alone_exports_and_predicts(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    export(checkpoint, tmp_path / "a.onnx", scale=1)
    assert_agree(tmp_path / "a.onnx", checkpoint, [(97, 61)])


def test_a_setting_that_would_do_nothing_is_refused(exported, checkpoint):
    with pytest.raises(InputError, match="only those have an engine"):
        MultiTaskInferencer(checkpoint, engine="openvino")
    with pytest.raises(InputError, match="not in bf16"):
        MultiTaskInferencer(exported, engine="onnxruntime", precision="bf16")


def test_int8_keeps_a_channel_beside_a_far_larger_one(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=8)),
        *(nn.Conv2d(8, 4, 1), nn.ReLU(), nn.Conv2d(4, 2, 1)),
    ).requires_grad_(False)
    network[0].weight[0] *= 300
    network[2].weight[0] /= 300
    *images, other = torch.rand(9, 1, 3, 24, 24).mul(2).sub(1).numpy()
    older = dict(dynamo=False) if "dynamo" in signature(torch.onnx.export).parameters else {}
    file = str(tmp_path / "a.onnx")
    torch.onnx.export(
        network, torch.tensor(other), file, input_names=["x"], opset_version=17, **older
    )
    quantised = Quantiser(onnx.load(file), images).network().SerializeToString()
    (found,) = open_session(reference_engine(), quantised)(dict(x=other))
    expected = network(torch.tensor(other)).numpy()
    assert 0 < (found - expected).std() < 0.06 * expected.std(axis=(2, 3)).mean()


def test_rounding_errors_cancel_on_inputs_that_go_together():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(32, 3)) @ random.normal(size=(3, 200))
    weight = random.normal(size=(1, 5, 32, 1, 1)).astype(np.float32)
    conv = Convolution(None, weight, np.zeros(5), (inputs @ inputs.T)[None])
    fitted, nearest = (
        np.std((each.reshape(5, 32) / 10 - weight.reshape(5, 32)) @ inputs)
        for each in (rounded(conv, np.full(5, 0.1, np.float32), 63), (weight * 10).round())
    )
    assert fitted < nearest / 2


def test_the_expected_loss_is_of_sure_outputs_and_not_of_near_ties(checkpoint):
    info = load_model(checkpoint, precision=None, trust=False)[1]
    corners = np.arange(40.0)[:, None] * 20 + [0, 0, 10, 10]
    scores, labels = np.append(np.linspace(0.9, 0.8, 20), [0.1] * 20), np.zeros(40, int)
    logits = np.zeros((len(info.classes["seg"]), 40, 40))
    logits[:2, :20], logits[2, 20:] = 20, 20  # two classes tie in the upper half

    def points(boxes, other_logits):
        loss = ExpectedLoss(info)
        exact = Prediction(boxes=corners, scores=scores, labels=labels)
        loss.add_boxes(exact, replace(exact, boxes=boxes))
        loss.add_logits(logits + 1e-3 * (np.arange(len(logits)) == 1)[:, None, None], other_logits)
        return loss.points()

    other = logits.copy()
    other[1, :20] += 0.1
    other[0, :1] += 0.2
    doubtful, sure = (corners + 500.5 * (np.arange(40) == n)[:, None] for n in (39, 19))
    assert max(points(doubtful, other).values()) < 1
    other[1, 38:] = 30
    assert min(points(sure, other).values()) > 2


def test_an_int8_file_that_would_lose_points_is_not_saved(
    checkpoint, streets, tmp_path, monkeypatch
):
    original, tries = Quantiser.network, []

    def with_wrong_signs(quantiser, spared):
        network = original(quantiser, spared)
        tries.append(sum(node.op_type == "QuantizeLinear" for node in network.graph.node))
        last = [node for node in network.graph.node if node.op_type == "Conv"][-1]
        (weight,) = (each for each in network.graph.initializer if each.name == last.input[1])
        weight.raw_data = (-onnx.numpy_helper.to_array(weight)).tobytes()
        return network

    monkeypatch.setattr(Quantiser, "network", with_wrong_signs)
    path = random_checkpoint(checkpoint, tmp_path / "a.pth", SEGMENTERS["FCNHead"], boxes=())
    content = open_checkpoint(path)
    content["state_dict"]["decode_head.conv_seg.weight"] *= 30  # so that it is sure of its labels
    torch.save(content, path)
    with pytest.raises(InputError, match=r"would lose over 1 point.* of mIoU"):
        export(path, tmp_path / "a.onnx", int8_images=[streets / "cityscapes/leftImg8bit/val"])
    assert not (tmp_path / "a.onnx").exists() and tries[0] > tries[-1] > 0
