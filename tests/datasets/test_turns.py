import random
from collections import Counter

import pytest

from mmxconn.datasets.sampling.turns import Turns


@pytest.mark.parametrize("seed", range(10))
def test_turns_follow_the_weights_and_number_each_batch_once(seed):
    rng = random.Random(seed)
    weights = {name: rng.uniform(0.1, 3) for name in "abcd"[: rng.randint(1, 4)]}
    lengths = {name: 1 if seed < 2 else rng.randint(1, 5) for name in weights}
    turns = Turns(dict.fromkeys(weights, range(3)), None if seed < 2 else lengths, weights)
    drawn = Counter()
    for iteration in range(600):
        sources = turns.at(iteration)
        assert len(sources) == 1 or (seed < 2 and sources)
        assert sources == {name: drawn[name] for name in sources}
        drawn.update(list(sources))
    heaviest = max(weights, key=weights.get)
    rounds = drawn[heaviest] / lengths[heaviest]
    for name, weight in weights.items():
        assert drawn[name] / lengths[name] == pytest.approx(
            rounds * weight / weights[heaviest], abs=2
        )
