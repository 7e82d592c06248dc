"""The VOC recipe on real photos, with ImageNet ResNet-18, small images and a short schedule."""

import pytest

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from tests.cascade_parts import rescale_pipelines
from tests.tiny_model import REPO

# An aeroplane, a monitor, trains, a dog on a chair, a bird, and a sheep.
PHOTOS = ["2007_000243", "2007_000039", "2007_000042", "2007_000063", "2007_000068", "2007_000175"]
STEPS = 240


@pytest.mark.slow
def test_overfits_six_photos_of_several_classes(real_data, tmp_path):
    weights = dict(depth=18, pretrained="timm/resnet18.a1_in1k")
    options = {
        "model.backbone": weights,
        "model.rpn_head": dict(in_channels=256, feat_channels=128),
        "model.rpn_head.anchor_generator.scales": [2, 4, 8],
        "model.roi_head": dict(in_channels=256, tower=weights),
        "model.train_cfg.rcnn": dict(sampler=dict(num=16, pos_fraction=0.5), calibration=None),
        "model.train_cfg.rpn.sampler.num": 32,
        "model.test_cfg.rpn.max_per_img": 100,
        "optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=3e-4),
        "param_scheduler": [dict(type="CosineAnnealingLR", by_epoch=False)],
        "train_cfg.max_iters": STEPS,
        "default_hooks.checkpoint.save_optimizer": False,
    }
    cfg = load_config(REPO / "configs/ccnet/ccnet_r50_voc.py", options, tmp_path / "run")
    rescale_pipelines(cfg._cfg_dict, (192, 144))
    for stage, size in zip(cfg.model.roi_head.stages, (6, 6, 4, 4), strict=True):
        stage.roi_size = size
    (tmp_path / "photos.txt").write_text("\n".join(PHOTOS))
    del cfg.train_dataloader.dataset.datasets[0]
    for dataset in (*cfg.train_dataloader.dataset.datasets, cfg.test_dataloader.dataset):
        dataset.update(data_root=str(real_data), ann_file=str(tmp_path / "photos.txt"))
        dataset.data_prefix.sub_data_root = "VOC2012/"
    train(cfg)
    # The mean is over the classes that the photos hold.
    assert run_test(cfg, tmp_path / f"run/iter_{STEPS}.pth")["pascal_voc/mAP"] > 0.9
