"""The metrics in upstream's own configs, with narrow untrained models."""

import importlib.metadata
import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope
from PIL import Image

from mmxconn.apis import test as testing
from mmxconn.apis.score_results import score_results
from mmxconn.apis.train import train
from tests.evaluation.scenes import coco_content, ground_truth_of, write_json
from tests.report.pages import Page

DETECTION_CONFIG = """
_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
model = dict(
    backbone=dict(stem_channels=4, base_channels=4, init_cfg=None),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=4),
    bbox_head=dict(num_classes=1, in_channels=4, feat_channels=4, stacked_convs=1),
)
test_dataloader = dict(
    batch_size=2,
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        data_root="",
        ann_file="gt.json",
        data_prefix=dict(img=""),
        metainfo=dict(classes=["person"]),
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(96, 96), keep_ratio=True),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="PackDetInputs"),
        ],
    ),
)
test_evaluator = [
    dict(type="mmxconn.MissRate", fppi_range=(0.01, 100), outfile_prefix="found"),
    dict(type="mmxconn.MissRate", ann_file="gt.json", fppi_range=(0.01, 100), prefix="../file"),
]
"""
TRAINING_CONFIG = """
model["test_cfg"] = dict(score_thr=0)
val_dataloader = test_dataloader
train_dataloader = dict(test_dataloader, batch_size=1, batch_sampler=None)
val_evaluator = test_evaluator = dict(type="CocoMetric", ann_file="gt.json")
train_cfg = dict(max_epochs=3, val_interval=3)
default_hooks = dict(logger=dict(interval=4))
"""
EXTRA_CONFIG = {
    "mmxconn": "",
    "mmdet": """
custom_imports = dict(imports=["mmxconn.apis.report_hook"])
custom_hooks = [dict(type="mmxconn.MissRateReportHook")]
""",
}
SEGMENTATION_CONFIG = """
_base_ = "mmseg::fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024.py"
model = dict(
    pretrained=None,
    backbone=dict(stem_channels=4, base_channels=4),
    decode_head=dict(in_channels=32, channels=4),
    auxiliary_head=None,
)
test_dataloader = dict(
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        data_root="",
        pipeline=[
            dict(type="LoadImageFromFile"),
            dict(type="Resize", scale=(64, 32), keep_ratio=True),
            dict(type="LoadAnnotations"),
            dict(type="PackSegInputs"),
        ],
    ),
)
test_evaluator = [dict(type="IoUMetric"), dict(type="mmxconn.DetectionRate", classes=["person"])]
"""
PERSON_TRAIN_ID = 11
HAS_COMPILED_MMCV = any(importlib.metadata.distributions(name="mmcv"))


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def build_model(config_path):
    config = Config.fromfile(config_path)
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope(config.default_scope):
        return config, MODELS.build(config.model)


def write_coco(folder):
    boxes = [[8, 8, 24, 24], [30, 24, 24, 30], [4, 10, 50, 50], [20, 20, 22, 22]]
    truth = ground_truth_of(boxes, images=[0, 0, 1, 1], image_count=3)
    write_json(folder / "gt.json", coco_content(truth))
    for seed, name in enumerate(truth.image_names):
        pixels = np.random.default_rng(seed).integers(256, size=(64, 64, 3), dtype=np.uint8)
        save_image(folder / name, pixels)


def test_the_console_of_a_run_in_short_epochs(tmp_path, monkeypatch, capsys):
    write_coco(tmp_path)
    (tmp_path / "retinanet.py").write_text(DETECTION_CONFIG + TRAINING_CONFIG)
    monkeypatch.chdir(tmp_path)
    with DefaultScope.overwrite_default_scope("mmdet"):
        train("retinanet.py")
        shown = capsys.readouterr().out
        order = ["CocoDataset, train: 2 images", "person", "parameters", "step 1 of 1: 4/6"]
        order += [r"6/6  in \S+  loss \d", "Validation scores", "bbox_mAP", "epoch_3.pth", "Next"]
        assert re.search(".*".join(order), shown, re.DOTALL), shown
        *_, saved, _, checkpoint = shlex.split(shown.splitlines()[-1])
        assert "coco/bbox_mAP" in testing.test(saved, checkpoint)


@pytest.mark.parametrize("package", ["mmxconn", "mmdet"])
def test_miss_rate_through_mim(package, tmp_path):
    if package == "mmdet" and not HAS_COMPILED_MMCV:
        pytest.skip("mmdet's own tools need the compiled mmcv")
    write_coco(tmp_path)
    (tmp_path / "retinanet.py").write_text(DETECTION_CONFIG + EXTRA_CONFIG[package])
    _, model = build_model(tmp_path / "retinanet.py")
    torch.save({"state_dict": model.state_dict(), "meta": {}}, tmp_path / "model.pth")

    mim = shutil.which("mim", path=sys.prefix + "/bin")
    command = [mim, "test", package, "retinanet.py", "--checkpoint", "model.pth"]
    run = subprocess.run(
        [*command, "--work-dir", "out"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    comparison = score_results(
        tmp_path / "gt.json", [tmp_path / "found.json"], fppi_range=(0.01, 100)
    )
    expected = comparison.miss_rates["found"]["All"]
    assert expected < 100
    log = next(tmp_path.glob("out/*/*.log")).read_text()
    assert f" miss_rate: {expected:.4f}" in log and f"../file/miss_rate: {expected:.4f}" in log
    if package == "mmxconn":
        assert len(re.findall(rf"\n  miss_rate +{expected:.2f}", run.stdout)) == 2
    for stem, source in (("", "the dataset's samples"), ("___file_", "gt.json")):
        assert (tmp_path / f"out/{stem}miss_rate.png").read_bytes().startswith(b"\x89PNG")
        (record,) = json.loads((tmp_path / f"out/{stem}miss_rate.json").read_text())["retinanet"]
        assert (record["annotations"], record["miss_rate"]) == (source, expected)
        assert (record["protocol"], record["images"], record["boxes"]) == ("plain", 3, 4)
    if package == "mmxconn":
        page = Page(tmp_path / "out/report.html")
        assert page.row("Test set", "Miss rate")["Miss rate"] == f"{expected:.1f}"
        assert page.tags.count("image") > 1 and page.row("person", "F1")["Boxes"] == "4"


def test_detection_rate_in_a_stock_cityscapes_config(tmp_path, monkeypatch):
    ids = np.full((64, 128), 7, dtype=np.uint16)
    ids[:32, :16], ids[:32, 16:32], ids[:32, 96:] = 24000, 24001, 24
    train_ids = np.where(ids == 7, 0, PERSON_TRAIN_ID).astype(np.uint8)
    save_image(tmp_path / "leftImg8bit/val/ulm/a_leftImg8bit.png", np.zeros((64, 128, 3), np.uint8))
    save_image(tmp_path / "gtFine/val/ulm/a_gtFine_labelTrainIds.png", train_ids)
    save_image(tmp_path / "gtFine/val/ulm/a_gtFine_instanceIds.png", ids)
    (tmp_path / "fcn.py").write_text(SEGMENTATION_CONFIG)
    config, model = build_model(tmp_path / "fcn.py")
    model.decode_head.conv_seg.bias.data[PERSON_TRAIN_ID] = 1e6
    torch.save({"state_dict": model.state_dict(), "meta": {}}, tmp_path / "model.pth")

    monkeypatch.chdir(tmp_path)
    config.work_dir = "out"
    with DefaultScope.overwrite_default_scope(config.default_scope):
        metrics = testing.test(config, "model.pth")
    # Calling everything a person finds both, and only the IoU shows what that is worth.
    assert (metrics["person_instances"], metrics["person_detection_rate"]) == (2, 100)
    assert metrics["person_IoU"] == 25
    assert Page(tmp_path / "out/report.html").row("person", "IoU")["IoU"] == "25.0"
