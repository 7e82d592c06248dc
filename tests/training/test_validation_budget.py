"""The photos are only said to be large: the budget reads nothing but their sizes."""

import numpy as np
import pytest

from mmxconn.apis.runners import build_training_runner
from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.datasets import FolderDataset
from mmxconn.errors import InputError
from mmxconn.training.validation_budget import plan_validation
from tests.cascade_parts import STAGES
from tests.own_data import box_source, mask_source, own_config

CASCADE = {"model.roi_head": dict(type="ChainedCascadeRoIHead", stages=STAGES)}
HELD_OUT = 20


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    boxes = box_source(root / "boxes", ["a"], count=2 * HELD_OUT, scale=1)
    boxes["dataset"].update(val_share=0.5, test_share=0)
    return dict(boxes=boxes, masks=mask_source(root / "masks", ["no", "b"], scale=1))


@pytest.fixture
def config(sources, tmp_path, monkeypatch):
    def make(size, iterations, options=None):
        monkeypatch.setattr(
            FolderDataset, "image_sizes", lambda self: np.tile(size, (len(self), 1))
        )
        own = {"train_cfg.max_iters": iterations, "completion": None, "single_task": None}
        own["source_defaults.patches"] = dict(size=(256, 256), count=2)
        return own_config(tmp_path, sources, own | (options or {}))

    return make


def validation_of(cfg):
    return plan_validation(plan_training(read_launch(cfg)).network)


@pytest.mark.parametrize("options", [{}, CASCADE], ids=["rpn", "cascade"])
@pytest.mark.parametrize("size", [(640, 480), (2048, 1371)])
@pytest.mark.parametrize("iterations", [500, 3001, 80000])
def test_no_more_than_a_tenth_of_the_pixels_are_held_out_ones(config, options, size, iterations):
    validation = validation_of(config(size, iterations, options))
    images = len(validation.rows.get("boxes", range(HELD_OUT))) + validation.views
    pixels = -(-iterations // validation.interval) * images * np.prod(size)
    assert 0 < pixels <= 2 * iterations * 4 * 256**2 / 9 and validation.share <= 0.1
    assert (validation.views > 0) == bool(options)
    # Whole validations come before frequent ones.
    assert not validation.rows or validation.interval == iterations


def test_a_long_run_on_small_images_validates_often_and_in_full(config):
    validation = validation_of(config((640, 480), 80000, CASCADE))
    assert (validation.interval, validation.rows) == (4000, {})
    assert validation.views >= 6 * (HELD_OUT - 5)


def test_numbers_that_the_user_gives_hold(config):
    options = {**CASCADE, "train_cfg.val_interval": 50}
    validation = validation_of(config((2048, 1371), 500, options))
    assert (validation.interval, validation.rows) == (50, {}) and validation.share > 0.5
    options = {**CASCADE, "model.train_cfg.rcnn.calibration": dict(max_images=77)}
    assert validation_of(config((2048, 1371), 500, options)).views == 77
    with pytest.raises(InputError, match=r"val_interval.*'often'"):
        validation_of(config((640, 480), 500, {"train_cfg.val_interval": "often"}))


def test_all_steps_score_the_same_images(config):
    steps = dict(det=dict(train_cfg=dict(max_iters=9000)), seg=dict(train_cfg=dict(max_iters=9000)))
    plan = plan_training(read_launch(config((2048, 1371), 500, {"single_task": steps})))
    det, _, joined = (plan_validation(network, plan.networks) for network in plan.networks)
    assert det.rows["boxes"] == joined.rows["boxes"] and det.interval < 9000


def test_the_runner_follows_the_budget(config):
    cfg = config((2048, 1371), 500, {**CASCADE, "model.roi_head.tower": dict(type="LightTower")})
    validation, runner = validation_of(cfg), build_training_runner(cfg)
    assert len(runner.val_loop.dataloader["boxes"]) == len(validation.rows["boxes"]) < HELD_OUT
    assert runner.train_loop.val_interval == 500
    assert runner.cfg.custom_hooks[-1]["views"] == validation.views < HELD_OUT
