"""Which RoIs go on from one stage to the next. Scores are logits, the background's last."""

import torch
from torch import Tensor


def foreground_probability(scores: Tensor) -> Tensor:
    """Of each RoI's likeliest class of object."""
    return scores.softmax(dim=1)[:, :-1].amax(dim=1)


def goes_on_in_test(scores: Tensor, threshold: float) -> Tensor:
    # A probability can round to zero, and a threshold of zero is to reject nothing.
    return foreground_probability(scores) > (threshold or -1)


def goes_on_in_training(scores: Tensor, labels: Tensor, leave_at: float, hardest: int) -> Tensor:
    """Easy RoIs leave, objects too, except for the `hardest` few objects and background RoIs."""
    # Probabilities near 1 round to 1, which would leave the order of easy RoIs to chance.
    true_scores = scores.gather(1, labels[:, None])[:, 0]
    other_scores = scores.scatter(1, labels[:, None], -torch.inf).logsumexp(dim=1)
    log_odds = true_scores - other_scores
    stays = ~(log_odds >= torch.tensor(leave_at).logit().item())
    is_background = labels == scores.shape[1] - 1
    for kind in (is_background, ~is_background):
        rows = kind.nonzero()[:, 0]
        stays[rows[log_odds[rows].argsort(stable=True)[:hardest]]] = True
    return stays
