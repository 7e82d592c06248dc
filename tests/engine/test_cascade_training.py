"""Calibration inside ordinary training runs, under stock detectors and `MultiTaskDetector`."""

import json
import os
import socket
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from torchvision.ops import box_iou

from mmxconn.apis.config_files import load_config
from mmxconn.apis.runners import build_training_runner
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.engine import CascadeCalibrationHook
from mmxconn.engine.cascade import setup as cascade_setup
from mmxconn.engine.cascade.holdout import calibration_split, is_held_out
from mmxconn.engine.cascade.views import VIEWS, load_view
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS
from tests.cascade_parts import STAGES, rescale_pipelines, write_voc
from tests.processes import Tool, assert_same_weights, weights
from tests.tiny_model import REPO

THRESHOLDS = "roi_head.thresholds"
CALIBRATION = "model.train_cfg.rcnn.calibration"
SMALL_HEAD = dict(
    type="mmxconn.ChainedCascadeRoIHead",
    tower=dict(type="LightTower", channels=4, out_channels=8),
    stages=STAGES,
    precision="fp32",
)


@pytest.fixture(scope="module")
def stock_config(tmp_path_factory):
    """The shipped recipe for precomputed proposals, on a network that needs no weights."""
    root = tmp_path_factory.mktemp("voc")
    write_voc(root / "VOCdevkit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMXCONN_DATA", str(root))
        cfg = load_config(REPO / "configs/ccnet/ccnet_bninception_voc_proposals.py")
    rescale_pipelines(cfg._cfg_dict, (100, 80))
    cfg.model.data_preprocessor.std = [60, 60, 60]
    cfg.model.backbone = dict(
        type="mmxconn.VGGStream", widths=(4,) * 5, out_blocks=["conv3_1"], pretrained=None
    )
    cfg.model.roi_head.update(SMALL_HEAD, in_channels=4, featmap_strides=[4])
    del cfg.model.roi_head.tower["pretrained"]
    cfg.model.train_cfg.rcnn.calibration = dict(held_out_share=0.25, min_objects=2, max_images=9)
    cfg.model.train_cfg.rcnn.sampler.num = 6  # fewer than there are, so that sampling is random
    cfg.train_cfg.max_iters, cfg.default_hooks.checkpoint.interval = 5, 3
    cfg.dump(root / "stock.py")
    return root / "stock.py"


@pytest.fixture(scope="module")
def stock_run(stock_config):
    runner = build_training_runner(
        load_config(stock_config, work_dir=stock_config.with_name("run"))
    )
    runner.train()
    return runner


def hook_of(runner):
    (hook,) = (each for each in runner.hooks if isinstance(each, CascadeCalibrationHook))
    return hook


def image_names(*datasets):
    return {Path(d.get_data_info(row)["img_path"]).stem for d in datasets for row in range(len(d))}


def test_every_stock_checkpoint_is_calibrated_for_its_own_weights(stock_run):
    early, last = (weights(Path(stock_run.work_dir, f"iter_{n}.pth"))[THRESHOLDS] for n in (3, 5))
    assert early.all() and last.all() and not torch.equal(early, last)
    assert torch.equal(last, stock_run.model.roi_head.thresholds)


def test_held_out_images_are_training_images_that_are_not_trained_on(stock_run):
    held_out = image_names(*hook_of(stock_run)._datasets)
    trained_on = image_names(stock_run.train_dataloader.dataset)
    assert held_out and held_out.isdisjoint(trained_on)
    assert len(held_out | trained_on) == 24 and all("trainval" in name for name in held_out)


def test_a_test_reports_the_rois_that_enter_each_stage(stock_config, stock_run, tmp_path):
    checkpoint = Path(stock_run.work_dir, "iter_5.pth")
    options = {"model.test_cfg.rcnn.reject_thresholds": [0, 1]}
    scores = run_test(load_config(stock_config, options, tmp_path), checkpoint)
    assert [scores[f"cascade/rois_stage{t}"] for t in (1, 2, 3)] == [8, 8, 0]
    assert scores["pascal_voc/mAP"] == 0
    assert "enter each cascade stage: 8.0, 8.0, 0.0" in next(tmp_path.glob("*/*.log")).read_text()


def test_calibrating_changes_nothing_else_of_a_run(stock_config, stock_run, tmp_path):
    train(load_config(stock_config, {"default_hooks.checkpoint.interval": 1}, tmp_path / "often"))
    assert_same_weights(tmp_path / "often/iter_5.pth", Path(stock_run.work_dir, "iter_5.pth"))


def test_too_few_objects_leave_rejection_off_and_say_so(stock_config, tmp_path):
    options = {f"{CALIBRATION}.min_objects": 100, "train_cfg.max_iters": 1}
    train(load_config(stock_config, options, tmp_path / "run"))
    assert not weights(tmp_path / "run/iter_1.pth")[THRESHOLDS].any()
    assert "calibration needs 100" in next(tmp_path.glob("run/*/*.log")).read_text()
    run_test(load_config(stock_config, work_dir=tmp_path / "test"), tmp_path / "run/iter_1.pth")
    assert "is not calibrated" in next(tmp_path.glob("test/*/*.log")).read_text()


def test_the_scales_have_no_weight_decay_and_keep_the_heads_rate(stock_config, tmp_path):
    options = {"optim_wrapper.paramwise_cfg.custom_keys.roi_head.lr_mult": 2}
    options["optim_wrapper.optimizer"] = dict(_delete_=True, type="AdamW", lr=5e-4)
    runner = build_training_runner(load_config(stock_config, options, tmp_path))
    groups = runner.build_optim_wrapper(runner.optim_wrapper).optimizer.param_groups
    names = {parameter: name for name, parameter in runner.model.roi_head.named_parameters()}
    own = {names[g["params"][0]]: g for g in groups if g["params"] and g["params"][0] in names}
    spared = [name for name, group in own.items() if group["weight_decay"] == 0]
    assert len(spared) == 2 + 3 and all("_scale." in name for name in spared)
    assert {group["lr"] for group in own.values()} == {1e-3}


@pytest.mark.parametrize("view", VIEWS)
def test_a_views_pixels_proposals_and_objects_agree(stock_run, view):
    dataset = max(hook_of(stock_run)._datasets, key=len)
    batch, objects = load_view(dataset, 0, *view)
    (image,), (sample,) = batch.values()
    in_view = objects.bboxes * torch.tensor(sample.scale_factor * 2)
    assert image.shape[1:] == sample.img_shape == (round(80 * view[0]), round(100 * view[0]))
    assert box_iou(sample.proposals.bboxes[:2], in_view).diag().min() > 0.99
    for (left, top, right, bottom), label in zip(in_view.long(), objects.labels, strict=True):
        channel = {2: 0, 7: 1, 11: 2}[label.item()]  # VOC's bird, cat and dog
        assert image[channel, top:bottom, left:right].float().mean() > 200


def test_images_that_a_wrapper_mixes_in_are_not_held_out_ones(stock_config, stock_run):
    cfg = load_config(stock_config)
    inner = cfg.train_dataloader.dataset
    cfg.train_dataloader.dataset = dict(type="MultiImageMixDataset", dataset=inner, pipeline=[])
    cascade_setup.prepare_training(cfg, None)
    with DefaultScope.overwrite_default_scope("mmdet"):
        mixed = DATASETS.build(cfg.train_dataloader.dataset)
    assert image_names(mixed.dataset) == image_names(stock_run.train_dataloader.dataset)


def test_a_users_own_calibration_set_may_be_neither_the_test_set_nor_trained_on(stock_config):
    cfg = load_config(stock_config)
    trained, tested = cfg.train_dataloader.dataset.datasets[1], cfg.test_dataloader.dataset
    for split, dataset in (("train", trained), ("test", tested)):
        cfg.model.train_cfg.rcnn.calibration = dict(dataset=dataset)
        with pytest.raises(InputError, match=f"is the {split}_dataloader's"):
            cascade_setup.prepare_training(cfg, None)
    for dataset, message in (
        (dict(type="RepeatDataset", dataset=tested), "is the test_dataloader's"),
        (dict(type="PennFudanDataset", data_root="photos"), "split='train'"),
    ):
        cfg.model.train_cfg.rcnn.calibration = dict(dataset=dataset)
        with pytest.raises(InputError, match=message):
            cascade_setup.prepare_training(cfg, None)
    cfg.model.train_cfg.rcnn.calibration = dict(dataset={**tested, "ann_file": "own.txt"})
    cascade_setup.prepare_training(cfg, None)
    assert [each["ann_file"] for each in cfg.custom_hooks[0]["datasets"]] == ["own.txt"]
    assert cfg.train_dataloader == load_config(stock_config).train_dataloader


def test_calibration_none_holds_nothing_out(stock_config):
    cfg = load_config(stock_config, {CALIBRATION: None})
    cascade_setup.prepare_training(cfg, None)
    assert cfg.train_dataloader == load_config(stock_config).train_dataloader
    assert "custom_hooks" not in cfg


def test_the_head_drops_into_mmdets_own_fpn_config_that_validates_on_its_test_set(
    stock_config, tmp_path
):
    cfg = Config.fromfile(REPO / "tests/cascade_fpn_config.py")
    rescale_pipelines(cfg._cfg_dict, (80, 64))
    root = str(stock_config.with_name("VOCdevkit"))
    tested = [cfg.val_dataloader.dataset, cfg.test_dataloader.dataset]
    for dataset in [*cfg.train_dataloader.dataset.dataset.datasets, *tested]:
        dataset.update(data_root=root, filter_cfg=None)
    cfg.work_dir = str(tmp_path)
    runner = build_training_runner(cfg)
    runner.train()
    assert all("trainval" in name for name in image_names(*hook_of(runner)._datasets))
    last, best = (weights(next(tmp_path.glob(f"{n}*.pth"))) for n in ("epoch_1", "best_"))
    assert last[THRESHOLDS].all() and torch.equal(last[THRESHOLDS], best[THRESHOLDS])


@pytest.mark.slow
def test_two_ranks_calibrate_alike_and_as_one_process_would(stock_config, stock_run, tmp_path):
    def two_ranks(tool, *arguments):
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = listener.getsockname()[1]
        group = dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=port, WORLD_SIZE=2)
        arguments = (tool, stock_config, *arguments, "--launcher", "pytorch")
        ranks = [Tool(*arguments, RANK=n, LOCAL_RANK=n, **group) for n in range(2)]
        return [rank.wait() for rank in ranks]

    options = ["log_level=DEBUG", "env_cfg.dist_cfg.backend=gloo", "train_cfg.max_iters=2"]
    two_ranks("train", "--work-dir", tmp_path, "--cfg-options", *options)
    lines = [
        line.partition("Cascade thresholds")[2]
        for log in tmp_path.glob("*/*.log")
        for line in log.read_text().splitlines()
        if "Cascade thresholds" in line
    ]
    assert len(lines) == 2 and lines[0] == lines[1]

    saved = weights(tmp_path / "iter_2.pth")
    runner = build_training_runner(load_config(stock_config, work_dir=tmp_path / "one"))
    runner.model.load_state_dict({**saved, THRESHOLDS: torch.zeros(2)})
    hook_of(runner).before_train(runner)
    hook_of(runner).calibrate(runner)
    torch.testing.assert_close(runner.model.roi_head.thresholds, saved[THRESHOLDS])

    two_ranks("test", tmp_path / "iter_2.pth", "--work-dir", tmp_path / "test")
    assert json.loads((tmp_path / "test/scores.json").read_text())["cascade/rois_stage1"] == 8


def joint_config(tiny_config, work_dir):
    head = {**SMALL_HEAD, "in_channels": 8, "featmap_strides": [16]}
    del head["precision"]
    options = {
        "model.roi_head": head,
        CALIBRATION: dict(min_objects=1, max_images=8),
        # Untrained, the model finds people only by trying everywhere.
        "model.test_cfg.rcnn": dict(nms=dict(type="nms", iou_threshold=0.9), max_per_img=1000),
        "model.test_cfg.rpn": dict(nms=dict(iou_threshold=0.9), max_per_img=1000),
        "sources.caltech.dataset.val_share": 0.3,
        "sources.caltech.scale": 0.4,
        "single_task": None,
        "train_cfg": dict(max_iters=4, interval=1, val_interval=4),
    }
    return load_config(tiny_config, options, work_dir)


def test_a_joint_run_calibrates_on_its_val_split_and_resumes_exactly(tiny_config, tmp_path):
    runner = build_training_runner(joint_config(tiny_config, tmp_path / "whole"))
    runner.train()
    assert [each.split for each in hook_of(runner)._datasets] == ["val"]
    assert runner.model.roi_head.precision == runner.model.precision == "fp32"
    final, best = (weights(tmp_path / f"whole/{n}.pth")[THRESHOLDS] for n in ("final", "best_det"))
    assert final.all() and torch.equal(final, best)
    assert not weights(tmp_path / "whole/iter_2.pth")[THRESHOLDS].any()

    resumed = joint_config(tiny_config, tmp_path / "resumed")
    resumed.update(dict(resume=True, resume_from=os.fspath(tmp_path / "whole/iter_2.pth")))
    train(resumed)
    assert_same_weights(tmp_path / "resumed/final.pth", tmp_path / "whole/final.pth")


def test_the_projects_datasets_in_a_stock_config_give_their_own_val_split(streets):
    dataset = dict(type="mmxconn.CaltechDataset", data_root=str(streets / "caltech"), val_share=0.3)
    parts = [calibration_split(dataset=dataset, share=0.5, held_out=each) for each in (False, True)]
    assert [each.split for each in parts] == ["train", "val"] and all(map(len, parts))


def test_a_videos_frames_are_held_out_together():
    sides = [
        {is_held_out(dict(video_id=video, img_path=f"{frame}.jpg"), 0.5) for frame in range(9)}
        for video in range(9)
    ]
    assert {True} in sides and {False} in sides and {True, False} not in sides
