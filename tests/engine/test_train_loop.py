import json

import pytest
import torch
from mmengine.hooks import Hook

from mmxconn.apis.config_files import load_config
from tests.plans import joined_runner
from tests.processes import assert_same_weights

SGD = dict(_delete_=True, type="SGD", lr=0.01, momentum=0.9, weight_decay=0.01)


class Recorder(Hook):
    priority = "LOWEST"

    def __init__(self):
        self.weights, self.losses = [], []

    def before_train(self, runner):
        self._record(runner)

    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        self._record(runner)
        self.losses.append(dict(outputs))

    def _record(self, runner):
        self.weights.append({k: v.clone() for k, v in runner.model.state_dict().items()})

    def moved(self, prefix):
        """Whether each iteration changed a weight whose name starts so."""
        return [
            any(not torch.equal(old[k], new[k]) for k in old if k.startswith(prefix))
            for old, new in zip(self.weights, self.weights[1:], strict=False)
        ]


@pytest.fixture
def run(tiny_config, tmp_path):
    def train(options, name="run"):
        runner = joined_runner(load_config(tiny_config, options, tmp_path / name))
        recorder = Recorder()
        runner.register_hook(recorder)
        runner.train()
        return recorder

    return train


@pytest.mark.parametrize("options", [{}, {"optim_wrapper.optimizer": SGD}], ids=["AdamW", "SGD"])
def test_the_idle_head_stays_bit_identical(run, options):
    recorder = run(options)
    det_turn = [True] * 3 + [False] * 3 + [True] * 3 + [False]
    assert recorder.moved("rpn_head") == det_turn
    assert recorder.moved("decode_head") == [not turn for turn in det_turn]
    assert recorder.moved("backbone.streams.det.features.28") == det_turn
    assert all(recorder.moved("backbone.streams.det.features.0"))


def test_logs_average_each_loss_over_its_own_steps(run, tmp_path):
    recorder = run({"default_hooks.logger.interval": 2})
    (log,) = (tmp_path / "run").glob("*/vis_data/scalars.json")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    logged = {line["step"]: line for line in lines if "lr" in line}
    losses = recorder.losses
    assert logged[2]["det/loss"] == pytest.approx(
        (losses[0]["det/loss"] + losses[1]["det/loss"]) / 2
    )
    assert logged[4]["det/loss"] == pytest.approx(losses[2]["det/loss"])
    assert logged[4]["seg/loss"] == pytest.approx(losses[3]["seg/loss_ce"])
    assert "seg/loss" not in logged[2] and "det/loss" not in logged[6]


def test_best_checkpoints_follow_each_tasks_own_score(tiny_config, tmp_path):
    runner = joined_runner(load_config(tiny_config, work_dir=tmp_path))
    runner.train()
    hook = runner.hooks[-1]
    hook._best_scores.clear()
    for runner.train_loop._iter, miss_rate, iou in (
        (1, 50, 10),
        (2, 20, 5),
        (3, 30, 40),
        (4, 60, 9),
    ):
        hook.after_val_epoch(runner, {"caltech/miss_rate": miss_rate, "cityscapes/mIoU": iou})
    best = [torch.load(tmp_path / f"best_{t}.pth", weights_only=True) for t in ("det", "seg")]
    assert [checkpoint["meta"]["iter"] for checkpoint in best] == [2, 3]


def test_accumulating_over_a_switch_equals_summing_both_losses(run, tmp_path):
    common = {
        "param_scheduler": None,
        "optim_wrapper.clip_grad": None,
        # Without dropout and anchor sampling, a loss doesn't depend on the iteration's number.
        "model.decode_head.dropout_ratio": 0,
        "model.train_cfg.rpn.sampler": None,
    }
    summed = {"train_cfg": dict(interval=None, max_iters=2)}
    summed["optim_wrapper.optimizer"] = dict(_delete_=True, type="SGD", lr=0.5)
    in_turns = {"train_cfg": dict(interval=1, max_iters=4), "optim_wrapper.accumulative_counts": 2}
    in_turns["optim_wrapper.optimizer"] = dict(_delete_=True, type="SGD", lr=1.0)
    run(common | summed, "summed")
    assert run(common | in_turns, "in_turns").moved("") == [False, True, False, True]
    assert_same_weights(tmp_path / "summed/final.pth", tmp_path / "in_turns/final.pth")


def test_gradient_clipping_bounds_the_update(run):
    recorder = run(
        {
            "param_scheduler": None,
            "train_cfg.max_iters": 1,
            "optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=1.0),
            "optim_wrapper.clip_grad.max_norm": 0.01,
        }
    )
    old, new = recorder.weights
    update = torch.cat([(new[key] - old[key]).flatten() for key in old])
    assert update.norm().item() == pytest.approx(0.01, rel=0.01)


def test_tensorboard_gets_each_tasks_losses_and_scores(run, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    runner_options = {"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]}
    run(runner_options)
    (folder,) = (tmp_path / "run").glob("*/vis_data")
    tags = events.EventAccumulator(str(folder)).Reload().Tags()["scalars"]
    assert {"det/loss", "seg/loss", "caltech/miss_rate", "cityscapes/mIoU"} <= set(tags)


@pytest.mark.skipif(
    not torch.cuda.is_available() and torch.__version__ < "2.3", reason="no fp16 on this CPU build"
)
def test_fp16_scales_the_loss(run, tmp_path):
    recorder = run({"model.precision": "fp16"})
    scaler = torch.load(tmp_path / "run/iter_10.pth", weights_only=True)["optimizer"]["loss_scaler"]
    assert scaler["scale"] > 1 and any(recorder.moved("rpn_head"))
