from collections import Counter

import numpy as np
import pytest
from mmengine.config import Config

from mmxconn.ablation.equal_updates import updates_by_task, with_updates_of
from mmxconn.apis.config_files import load_config
from mmxconn.config.expanding import overlaid
from mmxconn.datasets import IntervalSwitchSampler, MultiSourceDataset
from mmxconn.errors import InputError
from tests.plans import plan_of
from tests.tiny_model import REPO


def shortened(cfg, baseline):
    return Config(with_updates_of(plan_of(cfg), baseline))


@pytest.fixture(scope="module")
def cfg(streets):
    return load_config(REPO / "configs/xconn/caltech_cityscapes.py", {"data_root": str(streets)})


@pytest.mark.parametrize("seed", range(8))
def test_counts_are_the_samplers_and_the_length_is_the_longest_fair_one(seed, cfg):
    random = np.random.default_rng(seed)
    det, seg, length = (int(random.integers(1, top)) for top in (9, 9, 60))
    interval = None if seed == 0 else dict(det=det, seg=seg)
    run = overlaid(cfg, dict(train_cfg=dict(interval=interval, max_iters=length)))
    dataset = MultiSourceDataset(datasets={s.name: s.frames("train") for s in plan_of(run).sources})
    sampler = IntervalSwitchSampler(dataset=dataset, batch_sizes=1, interval=interval)

    def drawn(iterations):
        counts = Counter(name for i in range(iterations) for name in sampler.turns.at(i))
        return dict(det=counts["caltech"], seg=counts["cityscapes"])

    assert updates_by_task(plan_of(run).network) == drawn(length)
    fair = shortened(run, dict(det=20, seg=20)).train_cfg.max_iters
    assert max(drawn(fair).values()) == 20 < max(drawn(fair + 1).values())


@pytest.mark.parametrize("change", [dict(tasks=["det"]), dict(tasks=["seg"]), dict(interval=None)])
def test_a_shorter_run_keeps_its_schedules_shape_and_its_single_task_steps(change, cfg):
    run = shortened(overlaid(cfg, dict(train_cfg=change)), updates_by_task(plan_of(cfg).network))
    assert set(updates_by_task(plan_of(run).network).values()) == {40000}
    assert (run.train_cfg.max_iters, run.param_scheduler[0].milestones) == (40000, [30000])
    for task in ("det", "seg"):
        own, parents = (plan_of(each).single_task[task].settings for each in (run, cfg))
        assert own == parents


def test_a_turn_longer_than_the_run_is_refused(cfg):
    with pytest.raises(InputError, match="never train on seg"):
        shortened(overlaid(cfg, dict(train_cfg=dict(interval=1000))), dict(det=600, seg=600))
