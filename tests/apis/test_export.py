import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.export import export
from mmxconn.datasets.synthetic.streets import StreetScene
from mmxconn.datasets.transforms import Rescale
from mmxconn.errors import InputError
from mmxconn.export import parity
from mmxconn.export.resampling import MatrixAdaptivePool, rescale
from mmxconn.inference.stored_model import load_model
from mmxconn.registry import MODELS
from tests.processes import Tool
from tests.tiny_model import REPO, batch, sample

onnx = pytest.importorskip("onnx")


def scene(width, height):
    return StreetScene(width, height, np.random.default_rng(width)).image


def assert_agree(exported, checkpoint, sizes):
    runs = [MultiTaskInferencer(path, scale=1, precision="fp32") for path in (exported, checkpoint)]
    pairs = [tuple(run.predict(scene(*size)) for run in runs) for size in sizes]
    agrees, findings = parity.compare(pairs, parity.FP32)
    assert agrees, findings
    return pairs


@pytest.fixture(scope="module")
def exported(checkpoint, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert "fp32 against PyTorch" in Tool("export", checkpoint, "--out", out).wait()
    return out


@pytest.mark.parametrize("seed", range(12))
def test_resampling_equals_torchs_pooling_and_opencvs_resizing(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 70, 2).tolist()
    x = torch.randn(1, 2, height, width)
    for bins in (1, 2, 3, 6):
        torch.testing.assert_close(MatrixAdaptivePool(bins)(x), torch.nn.AdaptiveAvgPool2d(bins)(x))
    image, scale = scene(width + 30, height + 30), [0.5, 0.707, 0.23, 1.5][seed % 4]
    expected = Rescale(scale=scale)(dict(img=image))["img"]
    resized = rescale(torch.tensor(image).permute(2, 0, 1)[None].float(), scale)[0].permute(1, 2, 0)
    assert np.abs(resized.numpy() - expected).max() <= 1


def test_one_file_gives_pytorchs_outputs_at_any_size(exported, checkpoint):
    assert [path.name for path in exported.parent.iterdir()] == ["model.onnx"]
    assert_agree(exported, checkpoint, [(97, 61), (333, 250), (40, 400), (17, 9)])
    metadata = {entry.key: entry.value for entry in onnx.load(exported).metadata_props}
    assert json.loads(metadata["classes"])["det"] == ["person"]
    with pytest.raises(InputError, match="export again with --scale"):
        MultiTaskInferencer(exported, scale=0.3)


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
    thresholds = content["state_dict"]["roi_head.thresholds"].fill_(threshold or 0)
    torch.save(content, tmp_path / "cascade.pth")
    if threshold is None:  # such that the first stage rejects about half of the detections
        model, _ = load_model(tmp_path / "cascade.pth", precision="fp32", trust=False)
        image = torch.tensor(scene(260, 170)).permute(2, 0, 1)
        (result,) = model.test_step(batch((image, sample(size=(170, 260))[1])))
        thresholds[0] = result.pred_instances.stage_scores[:, 0].median().item() - 1e-4
        torch.save(content, tmp_path / "cascade.pth")
    export(tmp_path / "cascade.pth", tmp_path / "cascade.onnx")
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
    export(path, tmp_path / "fpn.onnx")
    pairs = assert_agree(tmp_path / "fpn.onnx", path, [(333, 250), (129, 400), (640, 65), (17, 9)])
    assert len(pairs[0][1].boxes) == 60
    export(path, tmp_path / "int8.onnx", int8_images=[streets / "cityscapes/leftImg8bit/val"])
    weights = onnx.load(tmp_path / "int8.onnx").graph.initializer
    kernels = [w.name for w in weights if w.data_type == onnx.TensorProto.INT8 and len(w.dims) == 4]
    assert sum(name.startswith("neck.") for name in kernels) == 8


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
    weights = onnx.load(out).graph.initializer
    assert (
        sum(w.data_type == onnx.TensorProto.INT8 and len(w.dims) == 4 for w in weights)
        == 26 + 20 + 2
    )
    assert MultiTaskInferencer(out).predict(scene(70, 50)).label_map.shape == (50, 70)


def test_the_manuals_example_runs_without_openmmlab(exported, checkpoint):
    manual = (REPO / "docs/inference.md").read_text(encoding="utf-8")
    (example,) = [
        code for code in re.findall(r"```python\n(.*?)```", manual, re.S) if "ort" in code.split()
    ]
    Image.fromarray(scene(120, 80)[..., ::-1]).save(exported.with_name("street.png"))
    blocked = "import sys; sys.modules.update(torch=None, mmengine=None, mmxconn=None)"
    code = f"{blocked}\n{example}\nnp.save('labels.npy', label_map)"
    subprocess.run([sys.executable, "-c", code], cwd=exported.parent, check=True)
    expected = MultiTaskInferencer(checkpoint, precision="fp32").predict(scene(120, 80))
    assert np.mean(np.load(exported.with_name("labels.npy")) == expected.label_map) > 0.999
    for name in ("street.png", "labels.npy"):
        exported.with_name(name).unlink()
