import torch

from mmxconn.models.roi_heads.rejection import goes_on_in_test, goes_on_in_training


def logits(*rows):
    return torch.tensor(rows).log()


def test_a_roi_goes_on_by_its_likeliest_class_and_not_by_their_sum():
    scores = logits([0.3, 0.1, 0.6], [0.2, 0.2, 0.6], [0.01, 0.26, 0.73])
    assert goes_on_in_test(scores, 0.25).tolist() == [True, False, True]


def test_a_threshold_of_zero_keeps_a_probability_that_rounds_to_zero():
    assert goes_on_in_test(torch.tensor([[-200.0, 200.0]]), 0).item()


def test_easy_rois_leave_in_training_positives_too():
    scores = logits([0.995, 0.005], [0.98, 0.02], [0.005, 0.995], [0.02, 0.98], [0.995, 0.005])
    labels = torch.tensor([0, 0, 1, 1, 1])
    stays = goes_on_in_training(scores, labels, leave_at=0.99, hardest=0)
    assert stays.tolist() == [False, True, False, True, True]


def test_the_hardest_of_each_kind_stay_even_where_probabilities_round_to_one():
    scores = torch.tensor([[40.0, 0], [30, 0], [50, 0], [0, 60], [0, 70], [0, 25]])
    stays = goes_on_in_training(scores, torch.tensor([0, 0, 0, 1, 1, 1]), leave_at=0.99, hardest=1)
    assert stays.tolist() == [False, True, False, False, False, True]
