import random

import pytest
from mmengine.config import Config

from mmxconn.config.text import as_text

NAMES = ["men's room", 'a "b"', "x\ny", "C:\\new", "{{ fileDirname }}", "{{$HOME:x}}", "ﬁ", "class"]
NAMES += ["zebra", "apple", "{{_base_.model}}"]
VALUES = [*NAMES, None, True, 3, 1e-7, float("inf"), range(1, 20)]


def drawn(rng, depth):
    kind = rng.choice([dict, list, tuple, None] if depth else [None])
    if kind is None:
        return rng.choice(VALUES)
    keys = rng.sample([*NAMES, 7], rng.randrange(5))
    items = [drawn(rng, depth - 1) for _ in keys]
    return dict(zip(keys, items, strict=True)) if kind is dict else kind(items)


@pytest.mark.parametrize("seed", range(10))
def test_mmengine_reads_back_every_value_in_its_order(seed, tmp_path):
    rng = random.Random(seed)
    settings = {name: drawn(rng, 3) for name in "zyxabc"}
    (tmp_path / "saved.py").write_text(as_text(settings), encoding="utf-8")
    assert repr(Config.fromfile(tmp_path / "saved.py").to_dict()) == repr(settings)
