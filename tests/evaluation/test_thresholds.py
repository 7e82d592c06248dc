import numpy as np
import pytest

from mmxconn.evaluation.curves import Curve
from mmxconn.evaluation.thresholds import best_threshold, choose_thresholds, scores_at


def curve(found=(), false=(), boxes=None):
    scores = np.array([*found, *false], float)
    order = np.argsort(-scores)
    return Curve(
        hits=order < len(found),
        scores=scores[order],
        images=np.zeros(len(scores), int),
        boxes_per_image=np.array([len(found) if boxes is None else boxes]),
    )


@pytest.mark.parametrize("seed", range(30))
def test_no_threshold_has_a_better_f1(seed):
    random = np.random.default_rng(seed)
    step = np.float32([0.1, 2**-24][seed % 2])  # the second gives neighbouring floats
    found, false = (
        np.float32(0.5) + step * random.integers(-4, 5, random.integers(1, 20)).astype(np.float32)
        for _ in range(2)
    )
    boxes = len(found) + int(random.integers(5))

    def f1(threshold):
        hits = (found >= threshold).sum()
        return 200 * hits / (hits + (false >= threshold).sum() + boxes)

    chosen = best_threshold([curve(found, boxes=boxes), curve(false=false)])
    assert f1(chosen) == max(map(f1, [*found, *false]))
    assert scores_at(curve(found, false, boxes), chosen)["box_F1"] == pytest.approx(f1(chosen))


def test_rare_classes_share_the_threshold_of_all_boxes():
    first = dict(cat=curve([0.9] * 6, [0.7] * 9), dog=curve([0.4] * 30, [0.2] * 30))
    second = dict(cat=curve([0.9] * 4), owl=curve([0.99] * 9), bat=curve(false=[0.1], boxes=20))
    chosen = choose_thresholds([first, second], ["cat", "dog", "owl", "bat", "unseen"])
    expected = dict(cat=0.8, dog=0.3, owl=0.3, bat=0.3, unseen=0.3)
    assert chosen["thresholds"] == pytest.approx(expected)
    assert chosen["rare_classes"] == ["owl", "bat", "unseen"]


@pytest.mark.parametrize("curves", [[], [{}], [dict(cat=curve(false=[0.9], boxes=30))]])
def test_without_a_found_box_there_are_none(curves):
    assert choose_thresholds(curves, ["cat"]) == dict(thresholds={}, rare_classes=[])


def test_scores_at_a_threshold():
    scores = scores_at(curve([0.9, 0.5, 0.2], [0.6, 0.1], boxes=4), 0.5)
    assert (scores["box_precision"], scores["box_recall"]) == pytest.approx((200 / 3, 50))
    assert (scores["found_boxes"], scores["false_boxes"], scores["counted_boxes"]) == (2, 1, 4)
    assert scores_at(curve([0.2]), 0.5)["box_precision"] == 0
    assert "box_recall" not in scores_at(curve(false=[0.9]), 0.5)
