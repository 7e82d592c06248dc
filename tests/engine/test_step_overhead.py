"""A training step's short cuts give what upstream's long ways give, and seldom wait for a GPU."""

import copy

import pytest
import torch
from mmdet.models import DetDataPreprocessor
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.hooks import Hook

from mmxconn.apis.runners import build_training_runner
from mmxconn.compat.optimisers import like_groups_merged
from mmxconn.models.data_preprocessors.multi_task import MultiTaskDataPreprocessor
from mmxconn.models.heads.overlaps import generalised_iou, iou
from tests.configs.test_presets import NARROW, SHORT, preset
from tests.own_data import box_source, mask_source
from tests.pretend_gpus import pretend_gpus


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
def test_an_iteration_of_the_fast_preset_waits_once(tmp_path):
    sources = dict(
        cats=box_source(tmp_path / "cats", ["cat"], count=4, splits=["train"]),
        lawns=mask_source(tmp_path / "lawns", ["lawn", "path"], splits=["train"]),
        dogs=box_source(tmp_path / "dogs", ["dog"], count=4, splits=["train"]),
    )
    options = {"completion": None, "train_cfg.max_iters": 3, "default_hooks.checkpoint.interval": 9}
    short = {key: value for key, value in SHORT.items() if "completion" not in key}
    waits, logged = [], []

    class Counting(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch):
            gpus.waits.clear(), gpus.uploads.clear()

        def after_train_iter(self, runner, batch_idx, data_batch, outputs):
            # torch's clipping asks C++ for the gradients' device, which pretending can't reach.
            lines = (gpus.waits + gpus.uploads).elements()
            waits.append([line for line in lines if "compat/optimisers" not in line])
            logged.append(outputs)

    with pretend_gpus() as gpus:
        runner = build_training_runner(preset("fast", tmp_path, sources, NARROW | short | options))
        runner.register_hook(Counting())
        runner.train()
    assert [len(each) for each in waits] == [1, 1, 1], waits
    assert {"det/loss", "seg/loss"} <= {name for each in logged for name in each}
    assert logged[-1]["grad_norm"] > 0


@pytest.mark.parametrize("kind, options", [("AdamW", {}), ("SGD", dict(momentum=0.9))])
def test_merged_groups_give_the_same_weights(kind, options):
    torch.manual_seed(0)
    start = [torch.randn(5, requires_grad=True) for _ in range(6)]
    sets = [start, copy.deepcopy(start)]
    groups = [[dict(params=[w], lr=0.1 + n % 2) for n, w in enumerate(each)] for each in sets]
    plain, merged = (getattr(torch.optim, kind)(each, lr=1, **options) for each in groups)
    for step in range(3):
        for number, (one, other) in enumerate(zip(*sets, strict=True)):
            one.grad = other.grad = None if number == step else torch.randn(5)
        plain.step()
        with like_groups_merged(merged):
            assert len(merged.param_groups) == 2
            merged.step()
    assert len(merged.param_groups) == 6 and all(map(torch.equal, *sets))


def test_a_training_batch_is_mmdets():
    torch.manual_seed(0)
    images = [torch.randint(256, (3, *size), dtype=torch.uint8) for size in ((9, 20), (17, 11))]
    settings = dict(mean=(1, 2, 3), std=(4, 5, 7), bgr_to_rgb=True, pad_size_divisor=8, pad_value=2)
    ours, theirs = (
        kind(**settings)(dict(inputs=images, data_samples=[DetDataSample() for _ in images]), True)
        for kind in (MultiTaskDataPreprocessor, DetDataPreprocessor)
    )
    assert torch.equal(ours["inputs"], theirs["inputs"])
    assert ours["data_samples"][1].metainfo == theirs["data_samples"][1].metainfo


def test_overlaps_are_mmdets():
    torch.manual_seed(0)
    one, other = torch.rand(2, 50, 2, 2).sort(dim=2).values.flatten(2)
    one[0] = other[0] = 0
    for own, mode in ((iou, "iou"), (generalised_iou, "giou")):
        torch.testing.assert_close(own(one[:, None], other), bbox_overlaps(one, other, mode))
