"""`own_data_fast.py` and `own_data_r18.py`, on drawn squares."""

import numpy as np
import pytest
import torch

from mmxconn.apis import MultiTaskInferencer
from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.config import sizing
from mmxconn.config.resolving import plan_training, read_launch
from mmxconn.engine.checkpoints import open_checkpoint
from mmxconn.errors import InputError
from mmxconn.training.checks import checked_model
from tests.own_data import box_source, mask_source, write_squares
from tests.plans import plan_of
from tests.processes import assert_same_weights

# timm's smallest, with all of MobileNet's kinds of layer
NARROW = {"model.backbone.name": "mobilenetv3_small_050", "model.backbone.pretrained": None}
SHORT = {
    "train_cfg.max_iters": 2,
    "source_defaults.batch_size": 1,
    "source_defaults.patches.size": (64, 64),
    "default_hooks.checkpoint.interval": 1,
    "default_hooks.curves": None,
    "completion.sam": None,
    "num_workers": 0,
}


def preset(name, folder, sources, options=None):
    text = f'_base_ = "mmxconn::xconn/own_data_{name}.py"\nsources = {sources!r}\n'
    (folder / "mine.py").write_text(text, encoding="utf-8")
    return load_config(folder / "mine.py", options, folder / "runs/mine")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Two class lists for boxes, masks that give boxes, and images without labels."""
    root = tmp_path_factory.mktemp("squares")
    return dict(
        cats=box_source(root / "cats", ["cat"], count=6),
        dogs=box_source(root / "dogs", ["dog", "bird"], count=6),
        lawns=mask_source(root / "lawns", ["lawn", "dog"]),
        plain=dict(dataset=write_squares(root / "plain", ["cat"], count=2)),
    )


@pytest.fixture(scope="module")
def fast_run(sources, tmp_path_factory):
    cfg = preset("fast", tmp_path_factory.mktemp("fast"), sources, NARROW | SHORT)
    return cfg, train(cfg)


def test_one_trunk_is_its_own_teacher_for_a_source_without_labels(fast_run):
    cfg, work_dir = fast_run
    plan = plan_of(cfg)
    assert plan.network.model["partly_labelled_classes"]
    assert "plain" not in [source.name for source in plan.teacher.sources]
    assert plan.network.made["plain"].tasks == ("det", "seg")
    (teacher,) = work_dir.glob("single_task/teacher-*/final.pth")
    first, last = (open_checkpoint(p)["state_dict"] for p in (teacher, work_dir / "final.pth"))
    # Two iterations of the warm-up move no weight far, so the last step began at the teacher's.
    keys = [key for key in first if key.endswith(("weight", "bias"))]
    keys = [key for key in keys if "conv_seg" not in key]  # which learns 15 times as fast
    assert all(torch.allclose(first[key], last[key], atol=1e-3) for key in keys)
    assert not all(torch.equal(first[key], last[key]) for key in keys)


def test_it_resumes_to_the_same_weights(fast_run, tmp_path):
    cfg, work_dir = fast_run
    cfg = cfg.copy()
    cfg.update(work_dir=str(work_dir.with_name("again")), resume_from=str(work_dir / "iter_1.pth"))
    assert_same_weights(work_dir / "final.pth", train(cfg) / "final.pth")


def test_it_predicts_a_large_image_in_tiles(fast_run):
    image = np.zeros((70, 33_000, 3), np.uint8)
    found = MultiTaskInferencer(fast_run[1] / "final.pth", scale=1.0).predict(image)
    assert found.label_map.shape == image.shape[:2]


def test_two_streams_train_with_the_same_sources(sources, tmp_path):
    work_dir = train(preset("r18", tmp_path, sources, NARROW | SHORT))
    weights = open_checkpoint(work_dir / "final.pth")["state_dict"]
    assert any(key.startswith("backbone.connections.stride16_into_seg") for key in weights)


def test_boxes_alone_and_images_without_labels_make_a_detector(sources, tmp_path):
    plan = plan_of(preset("fast", tmp_path, {k: sources[k] for k in ("cats", "plain")}, NARROW))
    assert plan.teacher.tasks == plan.network.tasks == ["det"]


def test_one_trunk_gives_both_tasks_of_an_image_one_scale(sources, tmp_path):
    unlike = dict(cats={**sources["cats"], "scale": 0.5}, lawns={**sources["lawns"], "scale": 2})
    plan = plan_of(preset("fast", tmp_path, unlike, NARROW | {"completion": None}))
    assert plan.network.image_scales["det"] == plan.network.image_scales["seg"]
    assert plan.teacher is None


def test_one_trunk_refuses_single_task_steps(sources, tmp_path):
    cfg = preset("fast", tmp_path, sources, NARROW)
    cfg.single_task = dict(det=dict(checkpoint=None))
    with pytest.raises(InputError, match="one trunk"):
        plan_of(cfg)


def test_mixed_batches_refuse_turns(sources, tmp_path):
    turns = NARROW | {"train_cfg.interval": 10, "completion.sam": None}
    with pytest.raises(InputError, match=r"mixed=True.*interval=10"):
        plan_of(preset("fast", tmp_path, sources, turns))
    plan = plan_of(preset("fast", tmp_path, sources, turns | {"train_cfg.mixed": False}))
    assert plan.network.loop["interval"] == 10


def test_automatic_settings_become_numbers_that_resolve_to_the_same_plan(sources, tmp_path):
    plan = plan_of(preset("r18", tmp_path, sources, {"completion.sam": None}))
    assert [network.loop["max_iters"] for network in plan.networks] == [1000, 1000, 250]
    assert {source.patches["size"] for source in plan.sources} == {(256, 256)}
    again = plan_training(read_launch(type(cfg := load_config(plan.origin))(plan.config)))
    assert cfg.train_cfg.max_iters == "auto"
    assert [each.settings for each in again.networks] == [each.settings for each in plan.networks]


@pytest.mark.parametrize(
    ("small", "large", "scale", "side"),
    [
        (30, 100, 1.0, 256),  # all fit as they are
        (300, 2880, 0.1, 320),  # the large ones decide
        (80, 1440, 0.3, 480),  # the small ones need a larger patch
        (10, 1440, 0.4, 640),  # which has a limit
    ],
)
def test_scale_and_patch_suit_small_and_large_boxes(
    small, large, scale, side, sources, tmp_path, monkeypatch
):
    monkeypatch.setattr(sizing, "box_sizes", lambda _: np.repeat([[small] * 2, [large] * 2], 9, 0))
    (source,) = plan_of(preset("fast", tmp_path, dict(cats=sources["cats"]), NARROW)).sources
    assert (source.scale, source.patches["size"]) == (scale, (side, side))


def test_more_data_gets_more_iterations_and_fewer_passes(sources, tmp_path, monkeypatch):
    cfg, lengths = preset("fast", tmp_path, dict(cats=sources["cats"]), NARROW), []
    for count in (1_000, 10_000):
        monkeypatch.setattr(sizing, "_image_sizes", lambda _, n=count: np.full((n, 2), 256.0))
        lengths.append(plan_of(cfg).network.loop["max_iters"])
    assert 2 * lengths[0] < lengths[1] < 10 * lengths[0]


@pytest.mark.parametrize(("source", "task"), [("cats", "det"), ("lawns", "seg")])
def test_one_kind_of_label_keeps_only_its_own_rates(sources, source, task, tmp_path):
    network = plan_of(preset("fast", tmp_path, {source: sources[source]}, NARROW | SHORT)).network
    assert list(checked_model(network, "mine.py").tasks) == [task]
    rates = network.runner["optim_wrapper"]["paramwise_cfg"]["custom_keys"]
    assert ("decode_head.conv_seg" in rates) == (task == "seg")
