"""A sample whose `known_classes` lacks a class never teaches that the class is absent."""

import math

import pytest
import torch
from mmdet.models import RPNHead

from mmxconn.errors import InputError
from mmxconn.export.boxes import propose
from mmxconn.models.losses.unknown_classes import without_unknown
from tests.heads import DENSE, DETECTORS, TWO_STAGES, model_with
from tests.tiny_model import boxes, losses_of, sample

ANT, BEE, COW = (True, False, False), (False, True, False), (False, False, True)
LOGITS = torch.tensor([-1.0, 0.5, -2.0])
SOFTMAX = torch.tensor([0.1, 0.2, 0.3, 0.4])


def labelled(known, label=None):
    """A 64x64 image with one box of `label`, or with none."""
    torch.manual_seed(0)
    image, data = sample(size=(64, 64))
    data.gt_instances = boxes(*[[12, 12, 38, 38]] * (label is not None))
    data.gt_instances.labels += label or 0
    if known is not None:
        data.set_metainfo(dict(known_classes=known))
    return image, data


def partly(head, **changes):
    return model_with(DETECTORS[head], partly_labelled_classes=True, **changes)


def classifier_of(head):
    names = ("rpn_cls", "retina_cls", "conv_cls", "atss_cls", "gfl_cls")
    return next(getattr(head, name) for name in names if hasattr(head, name))


def roi_classifiers(head):
    return [m for name, m in head.named_modules() if name.endswith(("fc_cls", ".classifier"))]


@torch.no_grad()
def always_answering(layer, logits):
    layer.weight.zero_()
    layer.bias.copy_(logits.repeat(len(layer.bias) // len(logits)))


def total(losses, name):
    return sum(losses[name]) if isinstance(losses[name], list) else losses[name]


def test_a_softmax_takes_background_for_any_unknown_class_too():
    labels, unknown = (
        torch.tensor([3, 3, 3, 0, 1]),
        ~torch.tensor([ANT, BEE, (True,) * 3, ANT, ANT]),
    )
    merged = without_unknown(SOFTMAX.log().expand(5, 4), labels, unknown).softmax(dim=1)
    expected = [0.2 + 0.3 + 0.4, 0.1 + 0.3 + 0.4, 0.4, 0.1, 0.2]
    assert merged[range(5), labels].tolist() == pytest.approx(expected)


def test_sources_of_one_class_each_still_teach_the_background():
    logits = torch.zeros(1, 4, requires_grad=True)
    labels, optimizer = torch.full((1,), 3), torch.optim.SGD([logits], lr=3)
    for known in [ANT, BEE, COW] * 40:
        merged = without_unknown(logits, labels, ~torch.tensor([known]))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(merged, labels).backward()
        optimizer.step()
    assert logits.softmax(dim=1)[0, 3] > 0.97


@pytest.mark.parametrize("head", [*DENSE, "ChainedCascadeRoIHead"])
def test_a_dense_loss_on_empty_images_sums_their_known_classes_alone(head):
    model = partly(head)
    always_answering(classifier_of(model.rpn_head), LOGITS)
    losses = losses_of(model, labelled(ANT), labelled((False, True, True)), labelled(BEE))
    priors = (8 * 8 + 4 * 4 + 2 * 2) * model.rpn_head.num_base_priors
    p = LOGITS.sigmoid()
    entropies = -(1 - p).log()
    # The loss of one prior for each class, and what the head divides the sum by.
    each, divisor = dict(
        RetinaHead=(0.75 * p**2 * entropies, 3),
        FCOSHead=(0.75 * p**2 * entropies, 1),
        ATSSHead=(0.75 * p**2 * entropies, 3),
        GFLHead=(p**2 * entropies, 3),
        ChainedCascadeRoIHead=(entropies, 3),
    )[head]
    actual = total(losses, "det/loss_cls" if head in DENSE else "det/loss_rpn_cls")
    torch.testing.assert_close(actual, priors * each[[0, 1, 2, 1]].sum() / divisor)


@pytest.mark.parametrize("head", [*DENSE, "StandardRoIHead"])
def test_an_unknown_class_gets_gradient_only_on_its_own_boxes(head):
    model, scores = partly(head), []
    layer = classifier_of(model.rpn_head)
    always_answering(layer, torch.tensor([-9.0]))  # below any quality that GFL may ask for
    layer.register_forward_hook(lambda _, __, output: scores.append(output))
    samples = labelled(ANT, 0), labelled(BEE, 2), labelled(None, 1)
    loss, _ = model.parse_losses(losses_of(model, *samples))
    levels = torch.autograd.grad(loss, scores)
    gradients = torch.cat([each.movedim(1, -1).reshape(3, -1, 3) for each in levels], dim=1)
    lowered, raised = (gradients > 0).any(dim=1), (gradients < 0).any(dim=1)
    assert lowered.tolist() == [list(ANT), list(BEE), [True] * 3]
    assert raised.tolist() == [list(ANT), list(COW), list(BEE)]


@pytest.mark.parametrize("head", TWO_STAGES)
def test_an_unmatched_roi_is_background_or_any_unknown_class(head):
    model = partly(head)
    layers = roi_classifiers(model.roi_head)
    is_chained = head == "ChainedCascadeRoIHead"
    for layer in layers:
        adds_to_first = is_chained and layer is not layers[0]
        always_answering(layer, torch.zeros(4) if adds_to_first else SOFTMAX.log())
    losses = losses_of(model, labelled(ANT), labelled(COW))
    entropy = -(math.log(1 - 0.1) + math.log(1 - 0.3)) / 2  # each image has 16 RoIs
    weights = dict(
        StandardRoIHead={"": 1},
        CascadeRoIHead={"s0.": 1, "s1.": 0.5},
        ChainedCascadeRoIHead={"s1.": 0.01, "s2.": 1},
    )[head]
    for stage, weight in weights.items():
        assert losses[f"det/{stage}loss_cls"].item() == pytest.approx(weight * entropy, rel=1e-5)
    model.parse_losses(losses_of(model, labelled(ANT)))[0].backward()
    for layer in layers:
        assert (layer.bias.grad > 0).tolist() == [True, False, False, False]


def test_a_roi_that_is_surely_of_an_unknown_class_is_easy_and_leaves():
    model = partly("ChainedCascadeRoIHead")
    always_answering(model.roi_head.stages[0].classifier, torch.tensor([0.0, 9, 0, 0]))
    assert losses_of(model, labelled(ANT))["det/s2.rois"] == 4  # the hardest always stay
    assert losses_of(model, labelled(BEE))["det/s2.rois"] == 16


def test_hard_mining_passes_over_the_objects_of_unknown_classes():
    model = partly("ChainedCascadeRoIHead")
    head, ranked = model.roi_head, []
    head.train_cfg.sampler = dict(type="OHEMSampler", num=4, pos_fraction=0.25)
    head.init_assigner_sampler()
    always_answering(head.stages[0].classifier, SOFTMAX.log())
    always_answering(head.stages[1].classifier, torch.zeros(4))
    head.bbox_head.loss_cls.register_forward_hook(lambda _, __, loss: ranked.append(loss[0]))
    losses_of(model, labelled(ANT), labelled(COW))
    torch.testing.assert_close(torch.stack(ranked), -torch.tensor([0.9, 0.7]).log())


@pytest.mark.parametrize("head", DETECTORS)
def test_knowing_every_class_changes_no_bit(head):
    model = model_with(DETECTORS[head])
    stated, unstated = (losses_of(model, labelled(known, 1)) for known in ((True,) * 3, None))
    torch.testing.assert_close(stated, unstated, rtol=0, atol=0)


def test_a_plain_rpn_learns_no_background_where_a_class_is_unknown():
    model = model_with(TWO_STAGES["StandardRoIHead"])
    assert type(model.rpn_head) is RPNHead
    assert total(losses_of(model, labelled(ANT)), "det/loss_rpn_cls") == 0
    assert total(losses_of(model, labelled(ANT, 0)), "det/loss_rpn_cls") > 0


@torch.no_grad()
def test_the_highest_class_score_proposes_in_torch_and_in_an_export():
    head = partly("ChainedCascadeRoIHead").rpn_head
    maps = [torch.randn(1, 8, side, side) for side in (8, 4, 2)]
    scores, deltas = head(maps)
    (found,) = head.predict_by_feat(scores, deltas, batch_img_metas=[dict(img_shape=(64, 64))])
    assert not found.labels.any()
    torch.testing.assert_close(found.scores[0], max(each.max() for each in scores).sigmoid())
    exported = propose(
        head, (scores, deltas), torch.full((4,), 64.0), torch.ones(4), torch.tensor(1)
    )
    torch.testing.assert_close(exported, (found.bboxes, found.scores))


def test_a_dense_head_that_proposes_gets_the_classes_too():
    model = partly("StandardRoIHead", rpn_head=DENSE["RetinaHead"]["rpn_head"])
    model.branches["det"]._proposal_cfg.score_thr = 0
    model.parse_losses(losses_of(model, labelled(BEE, 1)))[0].backward()
    assert model.rpn_head.retina_cls.bias.grad.bool().tolist() == list(BEE) * 2


def test_a_head_that_would_teach_absence_is_refused():
    head = dict(DENSE["RetinaHead"]["rpn_head"], type="mmdet.FreeAnchorRetinaHead")
    with pytest.raises(InputError, match="FreeAnchorRetinaHead would learn"):
        partly("RetinaHead", rpn_head=head)
    with pytest.raises(InputError, match="FreeAnchorRetinaHead would learn"):
        losses_of(model_with(DENSE["RetinaHead"], rpn_head=head), labelled(ANT))
    with pytest.raises(InputError, match="the detector has 3 classes"):
        losses_of(partly("RetinaHead"), labelled((True, False)))
