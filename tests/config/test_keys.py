"""No setting is dropped in silence."""

import pytest

from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.config.resolving import read_launch
from mmxconn.errors import InputError
from mmxconn.training.resuming import plan_run
from tests.own_data import box_source, own_config
from tests.plans import step_hashes
from tests.tiny_model import REPO


@pytest.fixture
def child(tiny_config, tmp_path):
    def load(text):
        (tmp_path / "mine.py").write_text(f"_base_ = {str(tiny_config)!r}\n{text}\n")
        return load_config(tmp_path / "mine.py", work_dir=tmp_path / "run")

    return load


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("train_dataloader.batch_size", "set sources.NAME.batch_size"),
        ("val_evaluator.type", "set sources.NAME.metrics"),
        ("trian_cfg.max_iters", "set train_cfg"),
        ("lr", "set optim_wrapper.optimizer.lr"),
        ("anything", "nothing reads it"),
    ],
)
def test_an_option_without_effect_names_the_key_to_use(tiny_config, option, message):
    with pytest.raises(InputError, match=f"{option} would have no effect.*{message}"):
        load_config(tiny_config, {option: 16})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train_dataloader = dict(batch_size=16)", "set sources.NAME.batch_size"),
        ("val_evaluator = dict(type='X')\ntest_evaluator = val_evaluator", "sources.NAME.metrics"),
        ("auto_scale_lr = dict(enable=True)", "set optim_wrapper.optimizer.lr"),
        ("optim_wraper = dict(optimizer=dict(lr=1))", "set optim_wrapper"),
        ("modle = dict(seg_weight=2)  # the modle", "set model"),
        ("model = dict(test_cfg=dict(rpn=dict(max_per_image=5)))", "has `max_per_image`"),
        ("model = dict(test_cfg=dict(max_per_img=5))", "has `max_per_img`; it takes"),
        ("param_scheduler = [dict(type='MultiStepLR', milestones=[8])]", "set by_epoch=False"),
        ("pixel_range = (4095, 0)", "the lower value first"),
        (
            "sources = dict(cityscapes=dict(patches=dict(focus_classes=['preson'])))",
            r"patches.focus_classes is \['preson'\]",
        ),
        ("env_cfg = dict(cudnn=True)", "env_cfg has `cudnn`"),
        ("default_hooks = dict(checkpoint=dict(save_best='mIoU'))", "checkpoint.best=dict"),
        ("default_hooks = dict(checkpoint=dict(best='mIoU'))", "a score for det, seg or both"),
        ("sources = dict(caltech=dict(splits=['trian']))", "sources.caltech.splits is"),
        ("sources = dict(caltech=dict(dataset=dict(pipeline=[])))", "pipeline is set for you"),
        ("sources = dict(cityscapes=dict(metrics=[dict(type='MissRate')]))", "scores det, which"),
        ("single_task = dict(det=dict(train_dataloader=dict()))", "set sources.NAME.batch_size"),
        (
            "optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbne=dict(lr_mult=0))))",
            "'backbne', which is in no weight's name",
        ),
        ("model = dict(rpn_head=dict(in_channels=9))", "in_channels"),
        ("single_task = dict(seg=dict(model=dict(backbone=dict(pretrained='x.pth'))))", r"x\.pth"),
        (
            "model = dict(decode_head=dict(norm_cfg=dict(_delete_=True, type='BN')))\n"
            "sources = dict(cityscapes=dict(patches=dict(count=1)))",
            "cannot train on one patch",
        ),
    ],
)
def test_a_mistake_in_a_file_is_named_before_training(child, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        train(child(text))
    assert not (tmp_path / "run").exists()


def test_a_users_variables_are_legal_and_dont_change_a_step(child, tiny_config, logged):
    cfg = child("source = dict(batch_size=1)\nsources = dict(caltech=source)\nmax_iters = 5")
    assert step_hashes(cfg) == step_hashes(load_config(tiny_config))
    output = logged()
    assert "`max_iters` would have no effect; set train_cfg.max_iters" in output
    assert "`source`" not in output


def test_a_stock_config_keeps_its_own_keys():
    path = REPO / "tests/cascade_fpn_config.py"
    launch = read_launch(load_config(path, {"train_dataloader.batch_size": 3}))
    assert launch.config["train_dataloader"]["batch_size"] == 3
    with pytest.raises(InputError, match="num_workers would have no effect"):
        load_config(path, {"num_workers": 3})


def test_a_stock_configs_idle_name_is_only_pointed_out(tmp_path, logged):
    base = str(REPO / "tests/cascade_fpn_config.py")
    (tmp_path / "stock.py").write_text(f"_base_ = {base!r}\nconv_cfg = dict(type='ConvWS')\n")
    assert "conv_cfg" in read_launch(load_config(tmp_path / "stock.py")).config
    assert "`conv_cfg` would have no effect" in logged()


def test_a_value_that_the_base_replaces_is_named(tmp_path, logged):
    sources = dict(pets=box_source(tmp_path / "pets", ["cat", "dog"]))
    options = {"train_cfg.max_iters": 300, "model.test_cfg.rpn.max_per_img": 900}
    plan_run(read_launch(own_config(tmp_path, sources, options)))
    output = logged()
    assert "is 2, not 300: with this data, single_task.det.train_cfg.max_iters counts" in output
    assert "is 30, not 900: with this data, multi_class.model.test_cfg.rpn.max_per_img" in output
    assert "single_task.seg" not in output


def test_diff_rank_seed_is_no_other_step(tiny_config):
    cfg = load_config(tiny_config, {"randomness.diff_rank_seed": True})
    assert step_hashes(cfg) == step_hashes(load_config(tiny_config))
