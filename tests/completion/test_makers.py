"""What untrained teachers may add, with thresholds so low that they are sure of everything."""

import numpy as np
import torch

from mmxconn.apis.config_files import load_config
from mmxconn.completion.makers import FromLabels, FromTeachers
from mmxconn.config.resolving import read_launch
from mmxconn.registry import MODELS, build_in_own_scope
from mmxconn.training.resuming import plan_run
from mmxconn.training.steps.labels import label_steps
from tests.own_data import box_source, mask_source, own_config, write_squares
from tests.plans import plan_of


def maker_of(cfg, source, likeliest=0):
    plan = plan_of(cfg)
    torch.manual_seed(0)
    teachers = {
        task: build_in_own_scope(MODELS, model).eval()
        for task, model in plan.teacher_models.items()
    }
    teachers["seg"].decode_head.conv_seg.bias.data[likeliest] = 100
    completion = plan.completion
    return FromTeachers(plan.network, completion.gaps[source], teachers, completion.options, None)


def test_a_teacher_gives_no_pixel_a_class_that_the_source_states_to_be_absent(fields):
    for absent, expected in (([], [True, False, False]), (["sky"], [False, True, True])):
        maker = maker_of(load_config(fields, {"sources.plain.absent": absent}), "plain")
        allows = maker.values.allows[maker.make(maker.frame(0))[1]]
        assert (allows == expected).all()


def test_what_a_true_mask_leaves_unlabelled_gets_no_class(tmp_path):
    both = box_source(tmp_path / "both", ["cat", "dog"])
    both["dataset"].update(masks="masks", mask_classes=["background", "tree", "bush"])
    sources = dict(both=both, other=mask_source(tmp_path / "other", ["background", "cat", "sky"]))
    maker = maker_of(own_config(tmp_path, sources, dict(completion=dict(sam=None))), "both")
    frame = maker.frame(0)
    frame["gt_seg_map"][:, -8:] = 255
    mask = maker.make(frame)[1]
    assert (mask[:, -16:-8] == 0).all() and (mask[:, -8:] >= maker.values.class_count).all()


def test_a_crowd_is_not_cut_off_at_the_teachers_limit(fields):
    limits = dict(max_per_img=20, nms=dict(iou_threshold=0.3))
    maker = maker_of(load_config(fields, {"model.test_cfg.rpn": limits}), "plain")
    boxes, _ = maker.make(dict(maker.frame(0), img=np.zeros((256, 256, 3), np.uint8)))
    assert len(boxes.labels) > 80
    assert maker._teachers["det"].rpn_head.test_cfg.max_per_img == 20


def test_labels_are_made_anew_when_a_class_is_stated_to_be_absent(tmp_path):
    sources = dict(
        boxed=box_source(tmp_path / "boxed", ["cat", "dog"]),
        masked=mask_source(tmp_path / "masked", ["grass", "cat"]),
    )
    hashes = set()
    for absent in ([], ["dog"]):
        options = {"sources.masked.absent": absent, "completion.sam": None}
        run = plan_run(read_launch(own_config(tmp_path, sources, options)))
        hashes.add(label_steps(run)[0]._hash(run))
    assert len(hashes) == 2


def test_boxes_from_masks_fit_into_a_patch(tmp_path):
    large = write_squares(tmp_path / "masked", ["cat"], size=(480, 320))  # squares of 96 to 160
    sources = dict(
        boxed=box_source(tmp_path / "boxed", ["cat"]),
        masked=dict(dataset=dict(large, masks="masks", mask_classes=["grass", "cat"])),
    )
    on, off = (
        plan_of(own_config(tmp_path, sources, dict(completion=each))).network.source_scales
        for each in (dict(sam=None), None)
    )
    assert off == dict(boxed=1, masked=1) and on["boxed"] == 1
    assert 0.9 * 64 / 160 <= on["masked"] <= 0.9 * 64 / 96


def test_the_pixels_around_boxes_are_none_of_the_absent_classes(fields):
    plan = plan_of(load_config(fields, {"sources.boxed.absent": ["sky"]}))
    maker = FromLabels(plan.network, plan.completion.gaps["boxed"], None)
    allows = maker.values.allows[maker._narrowed(maker.frame(0))]
    assert allows[0, 0].tolist() == [False, True, False]  # sky, grass and ball
    assert allows[40, 60].tolist() == [False, True, True]
