import pytest
import torch
from mmengine.config import Config

from mmxconn.compat.assigner import IgnoreAwareAssigner
from mmxconn.errors import InputError
from mmxconn.models.branches.detection import is_classless
from mmxconn.models.detectors.trial import check_heads
from mmxconn.registry import MODELS
from tests.heads import CLASSES, DETECTORS, PAIRS, RPN_ALONE, SEGMENTERS, model_with, settings_with
from tests.tiny_model import batch, build_model, losses_of, sample


def changed(*parts, **changes):
    cfg = Config(dict(model=settings_with(*parts)))
    cfg.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    return MODELS.build(cfg.model)


@pytest.mark.parametrize(("det", "seg"), PAIRS)
def test_one_trunk_trains_both_losses_and_predicts_with_any_heads(det, seg):
    model = model_with(DETECTORS[det], SEGMENTERS[seg])
    for task in ("det", "seg"):
        loss, _ = model.parse_losses(losses_of(model, sample(task), sample(task)))
        assert torch.autograd.grad(loss, model.backbone.layers[0].weight)[0].abs().sum() > 0
    with torch.no_grad():
        (result,) = model.eval().test_step(batch(sample()))
    assert len(result.pred_instances) and result.pred_sem_seg.shape == (96, 80)
    assert model.decode_head.num_classes == 4
    assert model.classes == {task: tuple(names) for task, names in CLASSES.items()}


def test_channels_strides_and_classes_follow_from_the_backbone_and_the_neck():
    settings = settings_with(DETECTORS["CascadeRoIHead"], SEGMENTERS["UPerHead"])
    model = MODELS.build(settings)
    assert settings == settings_with(DETECTORS["CascadeRoIHead"], SEGMENTERS["UPerHead"])
    assert model.neck.in_channels == [6, 8] and model.decode_head.in_channels == [4, 6, 8]
    assert model.rpn_head.prior_generator.strides == [(8, 8), (16, 16), (32, 32)]
    assert model.roi_head.bbox_roi_extractor[1].featmap_strides == [8, 16]
    assert [head.num_classes for head in (model.rpn_head, *model.roi_head.bbox_head)] == [1, 3, 3]
    assigners = [model.rpn_head.assigner, *model.roi_head.bbox_assigner]
    assert {type(each) for each in assigners} == {IgnoreAwareAssigner}
    assert model_with(DETECTORS["ChainedCascadeRoIHead"]).roi_head.precision == "fp32"
    fcos = model_with(DETECTORS["FCOSHead"]).rpn_head
    assert fcos.regress_ranges == [(-1, 64), (64, 128), (128, 1e8)]


@pytest.mark.parametrize(
    ("heads", "key", "value", "message"),
    [
        ("FCOSHead", "neck.in_channels", [6, 9], r"neck.in_channels is \[6, 9\], .* \[6, 8\]"),
        ("FCOSHead", "rpn_head.in_channels", 9, r"model\.rpn_head\.in_channels is 9, .* it 8;"),
        ("FCOSHead", "rpn_head.strides", [8, 16], r"strides is \[8, 16\], .* \[8, 16, 32\]"),
        ("GFLHead", "rpn_head.anchor_generator.strides", [8], r"is \[8\], .* \[8, 16, 32\]"),
        ("FCOSHead", "neck", None, r"rpn_head needs maps of one width, but they have \[6, 8\]"),
        ("GFLHead", "rpn_head.num_classes", 2, "num_classes=2, but the data has 3: ant, bee, cow"),
        ("GFLHead", "rpn_head.type", "GFLHead", "not a registered class"),
        ("StandardRoIHead", "roi_head", None, "finds one class, but the data has 3"),
        ("StandardRoIHead", "rpn_head.num_classes", 3, "under a RoI head it has 1"),
        ("StandardRoIHead", "roi_head.bbox_head.in_channels", 9, r"bbox_head\.in_channels is 9"),
        ("StandardRoIHead", "roi_head.bbox_roi_extractor.out_channels", 9, "out_channels is 9"),
        ("CascadeRoIHead", "roi_head.bbox_head.1.num_classes", 2, r"bbox_head\[1\] has num_cl"),
        ("ChainedCascadeRoIHead", "roi_head.featmap_strides", [16], r"is \[16\], .* \[8\]"),
        ("PSPHead", "decode_head.in_channels", 9, r"decode_head\.in_channels is 9, .* it 8;"),
        ("PSPHead", "decode_head.in_index", 3, "in_index is 3, but the backbone gives it 3"),
        ("UPerHead", "decode_head.in_channels", [4, 6], r"is \[4, 6\], .* \[4, 6, 8\]"),
        ("DepthwiseSeparableASPPHead", "decode_head.c1_in_channels", 9, "is 9, .* it 4;"),
    ],
)
def test_a_wrong_setting_is_named_with_the_right_value(heads, key, value, message):
    with pytest.raises(InputError, match=message):
        changed((DETECTORS | SEGMENTERS)[heads], **{key: value})


def test_only_an_rpn_alone_is_classless():
    for parts in (RPN_ALONE, DETECTORS["RetinaHead"], DETECTORS["StandardRoIHead"]):
        branch = model_with(parts, classes=dict(det=["ant"])).branches["det"]
        assert branch.is_classless == is_classless(parts) == (parts is RPN_ALONE)


@pytest.mark.parametrize("head", ["PSPHead", "DepthwiseSeparableASPPHead", "FCNHead"])
def test_batchnorm_is_refused_just_where_one_patch_would_fail(head):
    model = changed(SEGMENTERS[head], **{"decode_head.norm_cfg": dict(_delete_=True, type="BN")})
    check_heads(model, dict(seg=2), (64, 64))
    if head == "FCNHead":
        check_heads(model, dict(seg=1), (64, 64))
        assert losses_of(model.train(), sample("seg"))
        return
    with pytest.raises(InputError, match=r"model\.decode_head\..* one patch"):
        check_heads(model, dict(seg=1), (64, 64))
    with pytest.raises(ValueError, match="more than 1 value per channel"):
        losses_of(model.train(), sample("seg"))


def test_weights_are_named_after_their_config_keys_in_mmdets_order():
    names = [name.partition(".")[0] for name, _ in build_model().named_parameters()]
    assert list(dict.fromkeys(names)) == ["backbone", "rpn_head", "decode_head"]
    model = model_with(SEGMENTERS["PSPHead"], DETECTORS["StandardRoIHead"])
    parts = dict.fromkeys(name.partition(".")[0] for name in model.state_dict())
    assert list(parts) == ["backbone", "neck", "rpn_head", "roi_head", "decode_head"]
