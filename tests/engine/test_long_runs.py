"""Each test injects its fault into a real tools/train.py process."""

import shutil
import signal
import statistics

import pytest
import torch

from tests.processes import Tool, assert_same_weights, notes, weights

JOINT_ONLY = "single_task=None"


@pytest.fixture
def work_dir(tmp_path):
    return tmp_path / "runs" / "run"


@pytest.fixture
def train(faulty_config, work_dir):
    def start(*options, resume=False, work_dir=work_dir, **environment):
        flags = ["--work-dir", work_dir, *["--resume"] * resume]
        flags += ["--cfg-options", *options] if options else []
        return Tool("train", faulty_config, *flags, **environment)

    return start


@pytest.fixture(scope="module")
def undisturbed(faulty_config, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("undisturbed") / "run"
    Tool("train", faulty_config, "--work-dir", work_dir).wait()
    return work_dir


def assert_same_outcome(work_dir, undisturbed):
    for name in ("final.pth", "best_det.pth", "best_seg.pth"):
        assert_same_weights(work_dir / name, undisturbed / name)


@pytest.mark.parametrize("workers", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_a_run_killed_in_every_step_resumes_bit_for_bit(train, work_dir, undisturbed, workers):
    option = f"num_workers={workers}"
    for fault in ("kill:det:4", "kill:seg:val", "kill:joint:5"):
        train(option, resume=True, FAULT=fault).wait(-signal.SIGKILL)
    train(option, resume=True, FAULT="kill_in_write:joint:7").wait(-signal.SIGXFSZ)
    assert len(list(work_dir.glob("iter_8.pth.*.partial"))) == 1
    assert "Resuming after iteration 6" in train(option, resume=True).wait()
    assert_same_outcome(work_dir, undisturbed)
    assert not list(work_dir.glob("*.partial"))


def test_signals_save_a_checkpoint_at_the_next_step(train, work_dir, undisturbed):
    for fault, code, saved in (
        ("sigterm:det:1", 143, "single_task/det-*/iter_1.pth"),
        ("sigterm:det:end", 143, "single_task/det-*/final.pth"),
        ("ctrl_c:joint:3", 130, "iter_3.pth"),
        ("sigterm:joint:val", 143, "iter_5.pth"),
    ):
        output = train("num_workers=2", resume=True, FAULT=fault).wait(code)
        assert list(work_dir.glob(saved)) and "Traceback" not in output
    train(resume=True).wait()
    assert_same_outcome(work_dir, undisturbed)


def test_resuming_late_decodes_no_skipped_image(train, work_dir, undisturbed, tmp_path):
    checkpoint = torch.load(undisturbed / "iter_8.pth", weights_only=True)
    checkpoint["meta"]["iter"] = 80000
    checkpoint["meta"]["settings"]["train_cfg.max_iters"] = "80002"
    work_dir.mkdir(parents=True)
    torch.save(checkpoint, work_dir / "iter_80000.pth")
    train("train_cfg.max_iters=80002", resume=True, NOTES=tmp_path).wait()
    assert notes(tmp_path, "decoded").count("train") == 2


def test_a_full_disk_and_a_damaged_checkpoint_lose_nothing(train, work_dir, undisturbed):
    output = train(FAULT="disk_full:joint:7").wait(1)
    assert f"error: {work_dir / 'iter_8.pth'}: could not write the checkpoint" in output
    assert "File too large" in output and "Traceback" not in output
    assert sorted(path.name for path in work_dir.glob("iter_*")) == ["iter_4.pth", "iter_6.pth"]

    newest = work_dir / "iter_6.pth"
    newest.write_bytes(newest.read_bytes()[:5000])
    output = train(resume=True).wait()
    assert f"Passing over {newest}" in output and "Resuming after iteration 4" in output
    assert_same_outcome(work_dir, undisturbed)


def test_starting_again_keeps_the_earlier_runs_checkpoints(train, work_dir, undisturbed):
    shutil.copytree(undisturbed, work_dir)
    train("train_cfg.max_iters=20", FAULT="kill:joint:3").wait(-signal.SIGKILL)
    (earlier,) = work_dir.glob("earlier_*")
    for path in undisturbed.glob("*.pth"):
        assert (earlier / path.name).read_bytes() == path.read_bytes()
    assert "Resuming after iteration 2" in train("train_cfg.max_iters=3", resume=True).wait()


def test_resume_refuses_another_runs_checkpoint(train, work_dir, undisturbed):
    shutil.copytree(undisturbed, work_dir)
    output = train("single_task.det.train_cfg.max_iters=99", resume=True).wait(1)
    assert "single_task.det.train_cfg.max_iters was 6 and is 99" in output
    assert "past the run's last" in train("train_cfg.max_iters=3", resume=True).wait(1)
    assert "weights only" in train(f"resume_from={work_dir / 'final.pth'}", resume=True).wait(1)
    assert "no such checkpoint" in train("load_from=absent.pth").wait(1)
    assert_same_outcome(work_dir, undisturbed)


def test_a_run_that_is_made_longer_follows_the_longer_schedule(tiny_config, work_dir, tmp_path):
    (config := tmp_path / "stepped.py").write_text(
        f"_base_ = {str(tiny_config)!r}\nsingle_task = None\n"
        "param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[2, 7])]\n"
    )
    Tool("train", config, "--work-dir", tmp_path / "whole").wait()
    for length in (5, 10):
        Tool("train", config, "--work-dir", work_dir, "--resume", "--max-iters", length).wait()
    assert_same_weights(work_dir / "final.pth", tmp_path / "whole" / "final.pth")


def test_a_named_checkpoint_rewinds_and_keeps_the_later_ones(faulty_config, work_dir, undisturbed):
    shutil.copytree(undisturbed, work_dir)
    arguments = [
        "--resume",
        work_dir / "iter_8.pth",
        "--cfg-options",
        "optim_wrapper.optimizer.lr=0",
    ]
    Tool("train", faulty_config, "--work-dir", work_dir, *arguments).wait()
    assert_same_weights(work_dir / "final.pth", undisturbed / "iter_8.pth")
    assert_same_outcome(*work_dir.glob("earlier_*"), undisturbed)


def test_another_optimisers_moments_are_not_taken(train, undisturbed):
    options = (f"resume_from={undisturbed / 'iter_8.pth'}", "optim_wrapper.optimizer.type=SGD")
    assert "these start at zero" in train(*options, resume=True).wait()


def test_a_drawn_seed_resumes_exactly(train, work_dir, tmp_path):
    train("randomness.seed=None", FAULT="kill:det:4").wait(-signal.SIGKILL)
    assert "Resuming after iteration 2" in train("randomness.seed=None", resume=True).wait()
    Tool("train", work_dir / "faulty.py", "--work-dir", tmp_path / "a/b").wait()
    assert_same_outcome(work_dir, tmp_path / "a/b")


def test_runs_at_the_same_time_dont_corrupt_their_steps(train, work_dir, undisturbed):
    other = work_dir.with_name("other")
    runs = [train(), train(), train(work_dir=other)]
    outputs = [run.wait(0, 1) for run in runs]
    assert sum("another run is training here" in output for output in outputs) == 1
    assert_same_outcome(work_dir, undisturbed)
    assert_same_outcome(other, undisturbed)


def test_a_non_finite_loss_stops_before_the_update(train, work_dir):
    output = train(JOINT_ONLY, "default_hooks.checkpoint.interval=1", FAULT="nan:joint:4").wait(1)
    assert "error: iteration 4: seg/loss_ce is nan" in output and "_leftImg8bit.png" in output
    assert not (work_dir / "iter_4.pth").exists()
    assert all(weight.isfinite().all() for weight in weights(work_dir / "iter_3.pth").values())


def test_weights_that_are_not_finite_are_never_saved(train, work_dir):
    assert "iter_4.pth not saved" in train(JOINT_ONLY, FAULT="nan_gradient:joint:4").wait(1)
    assert [path.name for path in work_dir.glob("*.pth")] == ["iter_2.pth"]


def test_accumulation_resumes_exactly_across_a_switch(train, work_dir, tmp_path):
    options = (JOINT_ONLY, "optim_wrapper.accumulative_counts=4")
    train(*options, work_dir=tmp_path / "whole").wait()
    train(*options, FAULT="sigterm:joint:2").wait(143)
    assert [path.name for path in work_dir.glob("iter_*")] == ["iter_4.pth"]
    train(*options, resume=True).wait()
    assert_same_weights(work_dir / "final.pth", tmp_path / "whole" / "final.pth")


@pytest.mark.slow
def test_memory_stays_flat(train, tmp_path):
    options = ("train_cfg.max_iters=3000", "train_cfg.val_interval=250")
    options += ("default_hooks.checkpoint.interval=250", "default_hooks.logger.interval=50")
    train(JOINT_ONLY, *options, NOTES=tmp_path).wait()
    pages = [step["pages"] for step in notes(tmp_path, "steps")]
    assert statistics.median(pages[-300:]) < 1.02 * statistics.median(pages[600:900])
