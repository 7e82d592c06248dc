import math

import pytest
import torch
from mmengine.structures import InstanceData
from torch import nn

from mmxconn.errors import InputError
from mmxconn.models import ChainedCascadeRoIHead
from mmxconn.models.roi_heads.pooling import RoIPooler
from mmxconn.registry import MODELS
from tests.cascade_parts import STAGES, boxes, random_proposals, sample, small_head


@MODELS.register_module(force=True)
class GainTower(nn.Module):
    def __init__(self, *, in_channels, roi_size, gain):
        super().__init__()
        self.out_channels, self.gain = in_channels, gain

    def forward(self, x):
        return x * self.gain


def plain_head(**changes):
    """Stage t's `o_t` is t times the map, and each classifier is the identity."""
    stages = [dict(roi_size=1, tower=dict(gain=gain)) for gain in (1, 2, 3)]
    settings = dict(num_classes=1, in_channels=2, featmap_strides=[8], precision="fp32")
    head = ChainedCascadeRoIHead(tower=dict(type="GainTower"), stages=stages, **settings, **changes)
    for layer in head.modules():
        if isinstance(layer, nn.Linear):
            nn.init.zeros_(layer.bias)
            nn.init.eye_(layer.weight)
    nn.init.zeros_(head.bbox_head.fc_reg.weight)
    return head


def flat_maps(*values):
    """One image for each pair of channel values."""
    return [torch.tensor(values, dtype=torch.float)[:, :, None, None].expand(-1, -1, 8, 10)]


ROI = torch.tensor([[0.0, 16, 16, 32, 32]])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        # o = (1, 2), (2, 4), (3, 6), so f = (1, 2), (2, 10), (8, 4)
        ({}, [[2, 2], [4, 7], [-4, 19]]),
        (dict(chain_scores=False), [[2, 2], [2, 5], [-8, 12]]),
        (dict(chain_features="none"), [[2, 2], [4, 4], [1, 22]]),
        # f = (1, 2), (3, 6), (6, 12)
        (dict(scales="fixed"), [[1, 2], [4, 8], [10, 20]]),
    ],
)
def test_chaining_equals_values_worked_by_hand(changes, expected):
    head = plain_head(**changes)
    a, b = [None, (0.5, 2), (2, -1)], [(2, 1), (1, 0.5), (-1, 3)]
    for name, parameter in head.named_parameters():
        if name.endswith("learned_chain_scale"):
            assert parameter.tolist() == [1, 1]
            values = a if "feature_scale" in name else b
            parameter.data = torch.tensor(values[int(name.split(".")[1])], dtype=torch.float)
    scores = head.run_stages(flat_maps((1, 2)), ROI).scores
    assert torch.cat(scores).tolist() == expected


def test_a_matrix_scale_starts_as_the_identity_and_mixes_channels():
    head = plain_head(scales="matrix")
    assert head.run_stages(flat_maps((1, 2)), ROI).scores[1].tolist() == [[4, 8]]
    head.stages[1].feature_scale.learned_chain_scale.data = torch.tensor([[0.0, 1], [0, 0]])
    assert head.run_stages(flat_maps((1, 2)), ROI).scores[1].tolist() == [[1 + 5, 2 + 2]]


def test_concatenation_feeds_every_context_to_one_classifier():
    stages = [{**stage, "classifier": stage is STAGES[-1]} for stage in STAGES]
    head, maps = small_head(stages=stages, chain_features="concat"), [torch.randn(1, 4, 8, 10)]
    pool = RoIPooler(maps=maps, strides=[8], image_shapes=[(64, 80)])
    parts = [each.tower(pool(ROI, each.roi_size, each.context)).flatten(1) for each in head.stages]
    (scores,) = head.run_stages(maps, ROI).scores
    torch.testing.assert_close(scores, head.stages[-1].classifier(torch.cat(parts, dim=1)))
    assert not len(head.thresholds)


def test_extra_classifiers_share_one_tower():
    head = small_head(stages=[dict(roi_size=2), dict(roi_size=None), dict(roi_size=None)])
    output = head.run_stages([torch.randn(1, 4, 8, 10)], ROI)
    expected = sum(stage.classifier(output.first_features) for stage in head.stages)
    torch.testing.assert_close(output.scores[-1], expected)
    assert [stage.tower is None for stage in head.stages] == [False, True, True]


def test_losses_equal_values_worked_by_hand():
    """The object's log-odds at the stages are 1, 4 and 10 times the difference of the channels."""
    sampler = dict(type="RandomSampler", num=4, pos_fraction=0.5, add_gt_as_proposals=False)
    head = plain_head(train_cfg=dict(sampler=sampler, hardest_kept=0))
    # An object that leaves at stage 1; background that leaves at 2; an object that stays.
    maps = flat_maps((5, 0), (0, 2), (0.1, 0))
    samples = [sample([[17, 16, 33, 32]]), sample(), sample([[16, 16, 32, 32]])]
    losses = head.loss(maps, [InstanceData(bboxes=ROI[:, 1:])] * 3, samples)

    def entropy(*log_odds):
        return sum(math.log1p(math.exp(-each)) for each in log_odds) / len(log_odds)

    assert {name: value.item() for name, value in losses.items()} == pytest.approx(
        {
            "s1.loss_cls": 0.02 / 3 * entropy(5, 2, 0.1),
            "s2.loss_cls": 0.02 / 3 * entropy(8, 0.4),
            "s3.loss_cls": entropy(1.0),
            # The object that left is still regressed: 1/16 of its width, in units of 0.1.
            "loss_bbox": 0.5 * (1 / 16 / 0.1) ** 2 / 3,
            **{"s1.rois": 3, "s2.rois": 2, "s3.rois": 1},
        },
        rel=1e-4,
    )


def test_the_papers_settings_are_the_defaults():
    tower = dict(type="LightTower", channels=1, out_channels=1)
    head = ChainedCascadeRoIHead(num_classes=1, in_channels=1, featmap_strides=[16], tower=tower)
    assert [(s.roi_size, s.context, s.loss_weight) for s in head.classifier_settings] == [
        (14, 0, 0.005),
        (22, 0.5, 0.005),
        (16, 0.8, 0.005),
        (14, 1.7, 1),
    ]
    assert [each.leave_at for each in head.classifier_settings[:3]] == [0.992, 0.99, 0.99]


@pytest.fixture
def batch():
    torch.manual_seed(1)
    proposals = [random_proposals(count) for count in (30, 0, 20)]
    samples = [sample([[8, 8, 30, 30], [30, 20, 50, 44]], [0, 1]), sample(), sample()]
    return [torch.randn(3, 4, 8, 10)], proposals, samples


def unsuppressed_head(**changes):
    keep_all = dict(score_thr=-1, nms=dict(type="nms", iou_threshold=1.0), max_per_img=-1)
    return small_head(test_cfg=keep_all, **changes).eval().requires_grad_(False)


def test_with_thresholds_at_zero_the_rejecting_path_equals_the_full_one(batch):
    head = unsuppressed_head()
    found = head.predict(*batch)
    scores, deltas = head(*batch)
    for rows, image in ((slice(0, 30), 0), (slice(30, 50), 2)):
        expected, order = scores[rows].softmax(1)[:, :-1].flatten().sort(descending=True)
        proposals = batch[1][image].bboxes
        decoded = head.bbox_head.bbox_coder.decode(proposals, deltas[rows], (64, 80)).view(-1, 4)
        assert torch.equal(found[image].scores, expected)
        assert torch.equal(found[image].labels, order % 2)
        assert torch.equal(found[image].bboxes, decoded[order])
    assert len(found[1]) == 0 and head.rois_seen == [50, 50, 50]


def test_rejected_rois_reach_no_later_pooling_or_tower_and_survivors_score_the_same(
    batch, monkeypatch
):
    head = unsuppressed_head()
    full = head.predict(*batch)
    stage_scores = torch.cat([each.stage_scores for each in full]).unique(dim=0)
    head.thresholds.copy_(stage_scores.quantile(0.41, dim=0))
    passed = (stage_scores > head.thresholds).cumprod(dim=1).sum(dim=0).tolist()
    assert 50 > passed[0] > passed[1] > 0

    pooled, towered, pool = [], [], RoIPooler.__call__
    monkeypatch.setattr(
        RoIPooler, "__call__", lambda s, rois, *r: pooled.append(len(rois)) or pool(s, rois, *r)
    )
    for stage in head.stages:
        stage.tower.register_forward_pre_hook(lambda _, inputs: towered.append(len(inputs[0])))
    head.reset_counts()
    found = head.predict(*batch)
    assert pooled == towered == head.rois_seen == [50, *passed]
    for kept, everything in zip(found, full, strict=True):
        expected = everything[(everything.stage_scores > head.thresholds).all(dim=1)]
        torch.testing.assert_close(kept.to_dict(), expected.to_dict(), atol=1e-4, rtol=1e-4)


def test_when_stage_one_rejects_everything_no_later_tower_runs(batch):
    head = small_head(test_cfg=dict(reject_thresholds=1)).eval()
    for stage in head.stages[1:]:
        stage.tower.register_forward_pre_hook(lambda *_: pytest.fail("a later tower ran"))
    found = head.predict(*batch, rescale=True)
    assert [tuple(each.bboxes.shape) for each in found] == [(0, 4)] * 3
    assert found[0].labels.dtype == torch.long and head.rois_seen == [50, 0, 0]
    with head.without_rejection():
        assert head.active_thresholds() == [0, 0]
    assert head.active_thresholds() == [1, 1]


def test_an_image_scores_the_same_alone_in_a_batch_and_in_parts(batch, monkeypatch):
    (maps,), proposals, samples = batch
    head = unsuppressed_head()
    together = head.predict(*batch)[2]
    monkeypatch.setattr("mmxconn.models.roi_heads.stage._MAX_POOLED_VALUES", 100)
    (alone,) = head.predict([maps[2:]], proposals[2:], samples[2:])
    torch.testing.assert_close(alone.to_dict(), together.to_dict(), atol=1e-4, rtol=1e-4)


def test_rescale_gives_the_original_images_coordinates(batch):
    batch[2][0].set_metainfo(dict(scale_factor=(2.0, 4.0)))
    head = unsuppressed_head()
    plain, rescaled = (head.predict(*batch, rescale=each)[0].bboxes for each in (False, True))
    torch.testing.assert_close(rescaled, plain / torch.tensor([2, 4, 2, 4]))


@pytest.mark.parametrize(
    ("count", "objects", "rois"),
    [(0, [], 0), (0, [[8, 8, 30, 30]], 2), (5, [], 10)],
    ids=["nothing", "no proposals", "no boxes"],
)
def test_empty_batches_train_with_the_usual_losses(batch, count, objects, rois):
    head, maps = small_head(), torch.randn(2, 4, 8, 10, requires_grad=True)
    inputs = [maps], [random_proposals(count)] * 2, [sample(objects)] * 2
    losses = head.loss(*inputs)
    assert losses.keys() == head.loss(*batch).keys() and losses["s1.rois"] == rois
    sum(value for name, value in losses.items() if "loss" in name).backward()
    assert all(each.grad.isfinite().all() for each in (maps, *head.parameters()))
    assert count or [len(each) for each in head.eval().predict(*inputs)] == [0, 0]


@pytest.mark.parametrize("hardest", [0, 2])
def test_when_every_roi_is_easy_only_the_hardest_stay(batch, hardest):
    stages = [{**stage, "leave_at": 0} for stage in STAGES]
    losses = small_head(stages=stages, train_cfg=dict(hardest_kept=hardest)).loss(*batch)
    assert losses["s3.rois"] == 2 * hardest
    assert (losses["s3.loss_cls"] > 0) == bool(hardest) and losses["s3.loss_cls"].isfinite()


@pytest.mark.parametrize("objects", [[], [[60, 40, 76, 60]]])
def test_ignore_regions_enter_no_stage_even_with_a_stock_assigner(objects):
    stock = dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, ignore_iof_thr=-1)
    stock["match_low_quality"] = False
    head = small_head(train_cfg=dict(assigner=stock))
    proposals = InstanceData(bboxes=boxes([[2, 2, 12, 12], [10, 5, 25, 25], [40, 2, 56, 20]]))
    maps = torch.randn(1, 4, 8, 10)
    losses = head.loss([maps], [proposals], [sample(objects, ignored=[[0, 0, 30, 30]])])
    assert [losses[f"s{t}.rois"] for t in (1, 2, 3)] == [1 + len(objects)] * 3


def test_ohem_trains_on_the_rois_with_the_highest_loss():
    sampler = dict(type="OHEMSampler", num=2, pos_fraction=0)
    head = small_head(stages=STAGES[:1], train_cfg=dict(sampler=sampler))
    inputs = [torch.randn(1, 4, 8, 10)], [random_proposals(20)], [sample()]
    entropies = -head(*inputs)[0].log_softmax(dim=1)[:, -1]
    torch.testing.assert_close(head.loss(*inputs)["s1.loss_cls"], entropies.topk(2).values.mean())


def test_ohem_in_bf16_still_trains_the_tower(batch):
    sampler = dict(type="OHEMSampler", num=4, pos_fraction=0.5)
    head = small_head(precision="bf16", train_cfg=dict(sampler=sampler))
    head.loss(*batch)["s3.loss_cls"].backward()
    assert head.stages[0].tower.reduce.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("outer_autocast", [False, True])
def test_in_bf16_only_the_towers_lose_precision(batch, outer_autocast):
    (maps,), proposals, samples = batch
    head, seen = small_head(precision="bf16"), []
    for layer in (head.stages[1].tower, head.stages[1].classifier):
        layer.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    inputs = [maps.bfloat16() if outer_autocast else maps], proposals, samples
    with torch.autocast("cpu", torch.bfloat16, enabled=outer_autocast):
        losses, scores, found = head.loss(*inputs), head(*inputs)[0], head.predict(*inputs)[0]
    assert seen[:2] == [torch.bfloat16, torch.float32]
    outputs = (*losses.values(), scores, found.bboxes, found.scores)
    assert {each.dtype for each in outputs} == {torch.float32}
    torch.testing.assert_close(scores, small_head()(*batch)[0], atol=0.2, rtol=0.05)
    losses["s3.loss_cls"].backward()
    assert head.stages[0].tower.reduce.weight.grad.abs().sum() > 0


def test_rois_that_left_training_early_are_still_scored_rightly_at_the_end():
    head = small_head(train_cfg=dict(hardest_kept=1))
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    for stage in head.stages:
        nn.init.normal_(stage.classifier.weight, std=0.01)
    objects = [[8, 8, 32, 32], [48, 32, 72, 56]]
    proposals = InstanceData(bboxes=boxes([*objects, [48, 0, 72, 24], [8, 40, 32, 64]]))

    def scenes(count):
        maps = torch.randn(count, 4, 8, 10) * 0.3
        maps[:, 0, 1:4, 1:4] += 1
        maps[:, 1, 4:7, 6:9] += 1
        return [maps], [proposals] * count, [sample(objects, [0, 1])] * count

    for _ in range(60):
        losses = head.loss(*scenes(2))
        optimizer.zero_grad()
        sum(value for name, value in losses.items() if "loss" in name).backward()
        optimizer.step()
    assert losses["s3.rois"] <= losses["s1.rois"] / 2
    assert head.eval()(*scenes(10))[0].argmax(dim=1).tolist() == [0, 1, 2, 2] * 10


def test_training_discards_thresholds_that_were_meant_for_other_weights(batch):
    head = small_head()
    head.thresholds.fill_(0.25)
    head.eval().loss(*batch)
    assert head.state_dict()["thresholds"].tolist() == [0.25, 0.25]
    head.train().loss(*batch)
    assert head.thresholds.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(stages=[]), "first stage needs a roi_size"),
        (dict(stages=[dict(roi_size=None)]), "first stage needs a roi_size"),
        (dict(stages=[dict(roi_size=2, classifier=False)]), "last a classifier"),
        (dict(stages=[dict(roi_size=2, contxt=1)]), r"stages\[0\] has \['contxt'"),
        (dict(stages=[dict(roi_size=0)]), "roi_size is 0"),
        (dict(stages=[dict(roi_size=2, leave_at=99)]), "leave_at from 0 to 1"),
        (dict(stages=[*STAGES, dict(roi_size=2, tower=dict(out_channels=3))]), "needs 8.*got 3"),
        (dict(chain_features=True), "chain_features is True"),
        (dict(scales="scalar"), "scales is 'scalar'"),
        (dict(precision="half"), "precision is 'half'"),
        (dict(test_cfg=dict(reject_thresholds=[0.1])), "or 2 of them"),
        (dict(test_cfg=dict(reject_thresholds=5)), "reject_thresholds is 5"),
        (dict(in_channels=5), r"maps of \[4\] channels.*expected \[5\]"),
        (dict(featmap_strides=[8, 16]), r"expected \[4, 4\]"),
    ],
)
def test_wrong_settings_are_named(batch, changes, message):
    with pytest.raises(InputError, match=message):
        small_head(**changes).predict(*batch)
