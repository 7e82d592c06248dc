"""Two gloo processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmengine.dataset import pseudo_collate

from mmxconn.apis.config_files import load_config
from mmxconn.apis.test import test as run_test
from mmxconn.datasets.sampling.seeding import derive_seed, seed_generators
from tests.plans import joined_runner
from tests.processes import Tool, assert_same_weights, notes, weights
from tests.report.pages import Page
from tests.tiny_model import REPO


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def two_ranks(tool, *arguments, codes=(0,), **environment):
    environment.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port(), WORLD_SIZE=2)
    arguments = (*arguments, "--launcher", "pytorch")
    ranks = [Tool(tool, *arguments, RANK=n, LOCAL_RANK=n, **environment) for n in range(2)]
    return [rank.wait(*codes) for rank in ranks]


@pytest.fixture(scope="module")
def undisturbed(faulty_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_ranks")
    two_ranks("train", faulty_config, "--work-dir", folder / "run", NOTES=folder)
    return folder / "run"


def assert_ranks_agree(folder, step_count):
    steps = [notes(folder, "steps", rank) for rank in range(2)]
    assert len(steps[0]) == step_count
    for one, other in zip(*steps, strict=True):
        assert one["weights"] == other["weights"]
        assert one["frames"].keys() == other["frames"].keys()
        assert all(set(ids).isdisjoint(other["frames"][s]) for s, ids in one["frames"].items())
    assert steps[0][0]["weights"] != steps[0][-1]["weights"]


def test_ranks_stay_identical_on_one_task_with_disjoint_frames(undisturbed):
    assert_ranks_agree(undisturbed.parent, 6 + 6 + 10)


@pytest.mark.parametrize(
    "options",
    [
        ["model.backbone.connection.type=CrossStitch", "model.backbone.connection._delete_=1"],
        ["model.backbone.connect=[]", "model.backbone.shared_blocks=4"],
        ["model.backbone.connect_into=[det]", "train_cfg.interval=None"],
    ],
    ids=["stitch", "share", "one-way"],
)
def test_every_connection_type_trains(faulty_config, tmp_path, options):
    options = ["--work-dir", tmp_path / "run", "--cfg-options", "single_task=None", *options]
    two_ranks("train", faulty_config, *options, NOTES=tmp_path)
    assert_ranks_agree(tmp_path, 10)


def test_ranks_validate_with_the_same_batch_norm_statistics(faulty_config, tmp_path):
    config = tmp_path / "one_trunk.py"
    model = load_config(REPO / "configs/xconn/own_data_fast.py").to_dict()["model"]
    model["backbone"].update(name="test_resnet", pretrained=None)
    config.write_text(
        f"_base_ = {str(faulty_config)!r}\nmodel = dict(_delete_=True, **{model})\n"
        "single_task = None\n"
        "train_cfg = dict(max_iters=2, val_interval=1, interval=None, mixed=True)\n"
    )
    two_ranks("train", config, "--work-dir", tmp_path / "run", NOTES=tmp_path)
    assert_ranks_agree(tmp_path, 2)
    main, other = (notes(tmp_path, "buffers", rank) for rank in range(2))
    assert main == other and main[0] != main[1]


@pytest.mark.slow
def test_the_cascade_head_trains_and_calibrates_in_all_steps(faulty_config, tmp_path):
    config = tmp_path / "with_cascade.py"
    config.write_text(
        f"_base_ = {str(faulty_config)!r}\nmodel = _base_.multi_class.model\n"
        "model['roi_head'].update(in_channels=8, featmap_strides=[16])\n"
    )
    arguments = ("train", config, "--resume", "--work-dir")
    two_ranks(*arguments, tmp_path / "whole" / "run", NOTES=tmp_path)
    assert_ranks_agree(tmp_path, 6 + 6 + 10)
    two_ranks(*arguments, tmp_path / "run", FAULT="sigterm:joint:7", codes=(143,))
    two_ranks(*arguments, tmp_path / "run")
    assert "roi_head.thresholds" in weights(tmp_path / "run" / "final.pth")
    assert_same_weights(tmp_path / "run" / "final.pth", tmp_path / "whole" / "run" / "final.pth")


@pytest.mark.parametrize(("interval", "iterations"), [(1, 1), (1, 2), (2, 4), (None, 1)])
def test_gradients_are_the_mean_of_the_ranks_batches(tiny_config, tmp_path, interval, iterations):
    """One SGD update at rate 1 shows the gradient; two iterations accumulate across a switch."""
    config = tmp_path / "one_update.py"
    config.write_text(
        f"_base_ = {str(tiny_config)!r}\nsingle_task = param_scheduler = None\n"
        f"train_cfg = dict(max_iters={iterations}, interval={interval})\n"
        "optim_wrapper = dict(_delete_=True, optimizer=dict(type='SGD', lr=1.0), "
        f"accumulative_counts={iterations})\n"
    )
    two_ranks("train", config, "--work-dir", tmp_path / "run")

    runner = joined_runner(load_config(config, work_dir=tmp_path / "single"))
    model, sampler = runner.model, runner.train_loop.sampler
    model.init_weights()
    sampler.world_size = 2
    sampler.orders = {s: sampler._order(s, 0.5 if s == "caltech" else None) for s in sampler.orders}
    for sampler.rank in range(2):
        for iteration in range(iterations):
            batches = [sampler.dataset[draw][1] for draw in sampler.draws(iteration)]
            seed_generators(derive_seed(0, iteration, sampler.rank))
            for samples in batches:
                data = model.data_preprocessor(pseudo_collate(samples), training=True)
                (model.parse_losses(model(**data, mode="loss"))[0] / (2 * iterations)).backward()
    trained = weights(tmp_path / "run" / "final.pth")
    for name, weight in model.named_parameters():
        expected = weight if weight.grad is None else weight - weight.grad
        torch.testing.assert_close(trained[name], expected, atol=1e-6, rtol=1e-5)


def test_a_signal_to_one_rank_stops_both_and_resume_is_exact(faulty_config, undisturbed, tmp_path):
    arguments = ("train", faulty_config, "--work-dir", tmp_path / "run", "--resume")
    two_ranks(*arguments, FAULT="sigterm:seg:3", codes=(143,))
    two_ranks(*arguments, FAULT="kill:joint:6", codes=(1, -signal.SIGKILL, -signal.SIGABRT))
    assert "Resuming after iteration 4" in two_ranks(*arguments)[0]
    assert_same_weights(tmp_path / "run" / "final.pth", undisturbed / "final.pth")


def test_scores_equal_one_process_when_the_sets_dont_divide(tiny_config, undisturbed, tmp_path):
    checkpoint = undisturbed / "final.pth"
    two_ranks("test", tiny_config, checkpoint, "--work-dir", tmp_path / "two")
    run_test(load_config(tiny_config, work_dir=tmp_path / "one"), checkpoint)
    two, one = (json.loads((tmp_path / n / "scores.json").read_text()) for n in ("two", "one"))
    assert two == one
    assert (one["caltech/images"], one["cityscapes/segmented_images"]) == (5, 3)
    two, one = (Page(tmp_path / n / "report.html") for n in ("two", "one"))
    assert two.rows[3:] == one.rows[3:] != []  # the first three have the latency
    assert two.attributes == one.attributes  # the pictures and the curves


@pytest.mark.slow
def test_under_mim_a_rank_that_dies_ends_the_job(faulty_config, tmp_path):
    command = [Path(sys.executable).with_name("mim"), "train", "mmxconn", faulty_config]
    command += ["--launcher", "pytorch", "--gpus", "2", "--port", str(free_port())]
    environment = dict(os.environ, FAULT="kill_self:joint:4", PYTHONPATH=str(REPO))
    job = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=300)
    assert job.returncode != 0
    saved = [path.name for path in (tmp_path / "work_dirs" / "faulty").glob("*.pth")]
    assert saved == ["iter_2.pth"], job.stderr.decode()
