import pytest
import torch
from mmengine.structures import InstanceData

from mmxconn.engine.cascade.thresholds import Calibration, choose_thresholds, true_detections
from mmxconn.errors import InputError
from tests.cascade_parts import boxes


def test_each_object_takes_its_best_scoring_match_of_its_own_class():
    objects = InstanceData(
        bboxes=boxes([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]]),
        labels=torch.tensor([0, 1, 0]),
    )
    found = InstanceData(
        bboxes=boxes([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10], [45, 0, 55, 10]]),
        scores=torch.tensor([0.5, 0.9, 0.9, 0.9]),
        labels=torch.tensor([0, 0, 0, 0]),
    )
    assert true_detections(found, objects).tolist() == [1, -1, -1]
    assert true_detections(found[:0], objects).tolist() == [-1] * 3
    assert true_detections(found, objects[:0]).tolist() == []


@pytest.mark.parametrize(("count", "keep"), [(1, 0.99), (50, 0.99), (1000, 0.99), (1000, 0.9)])
@pytest.mark.parametrize("stages_agree", [False, True])
def test_the_share_is_kept_over_all_stages_together_and_little_more(count, keep, stages_agree):
    torch.manual_seed(0)
    scores = torch.rand(count, 1).expand(-1, 3) if stages_agree else torch.rand(count, 3)
    kept = (scores > choose_thresholds(scores, keep=keep, margin=0)).all(dim=1).sum()
    assert keep * count <= kept < keep * count + 3


def test_the_margin_is_in_standard_deviations_of_the_log_odds():
    scores = torch.tensor([[0.0, -4], [2, 4]]).sigmoid()
    thresholds = choose_thresholds(scores, keep=1, margin=0.5)
    torch.testing.assert_close(thresholds.logit(), torch.tensor([-0.5, -6]))


def test_scores_that_round_to_one_or_zero_still_pass():
    thresholds = choose_thresholds(torch.tensor([[1.0, 0], [1, 1]]), keep=1, margin=0.5)
    assert thresholds[0] < 1 and thresholds[1] == 0


@pytest.mark.parametrize("settings", [dict(keep=99), dict(margin=-1), dict(kept=0.9)])
def test_wrong_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Calibration.from_config(settings)
