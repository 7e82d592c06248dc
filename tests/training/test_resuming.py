"""Runs on a user's own folders, whose files and config change under them."""

import re
import shutil

import pytest
import torch

from mmxconn.apis.config_files import load_config
from mmxconn.apis.print_config import resolved_config
from mmxconn.apis.test import test as run_test
from mmxconn.apis.train import train
from mmxconn.config.resolving import read_launch
from mmxconn.errors import InputError
from mmxconn.training.resuming import plan_run
from mmxconn.training.steps.one_task import single_task_steps
from tests.own_data import box_source, mask_source, own_config
from tests.plans import plan_of
from tests.processes import assert_same_weights


@pytest.fixture
def sources(tmp_path):
    masks = mask_source(tmp_path / "rooms", ["wall", "men's room", "door"])
    masks["dataset"]["mask_classes"] = {"wall": 0, "men's room": 1, "door": 2}
    return dict(pets=box_source(tmp_path / "pets", ["cat"], count=20), rooms=masks)


def cut_short(cfg, source, split, count=1):
    frames = next(each for each in plan_of(cfg).sources if each.name == source).frames(split)
    paths = [frame["img_path"] for frame in frames.frames()][:count]
    for path in paths:
        with open(path, "r+b") as file:
            file.truncate(200)
    return paths


def remove(tmp_path, image):
    for path in tmp_path.glob(f"*/*/{image.rpartition('/')[2][:-4]}.*"):
        path.unlink()


def meta_of(path):
    return torch.load(path, weights_only=True)["meta"]


def test_the_saved_config_is_the_runs(sources, tmp_path):
    cfg = own_config(tmp_path, sources, {"default_hooks.checkpoint.interval": 2})
    work_dir = train(cfg)
    saved = work_dir / "mine.py"
    assert resolved_config(cfg).endswith(saved.read_text(encoding="utf-8"))
    again = train(load_config(saved, work_dir=tmp_path / "elsewhere" / "run"))
    assert_same_weights(again / "final.pth", work_dir / "final.pth")
    assert meta_of(again / "final.pth")["classes"]["seg"] == ("wall", "men's room", "door")
    assert run_test(load_config(saved), again / "final.pth") == run_test(cfg, again / "final.pth")
    for name in ("final.pth", "iter_4.pth"):
        (work_dir / name).unlink()
    train(load_config(saved, {"resume": True}))
    assert_same_weights(again / "final.pth", work_dir / "final.pth")


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_bad_image_costs_no_finished_work(sources, tmp_path, logged, split):
    options = {"single_task.seg.train_cfg.max_iters": 8, "resume": True}
    cfg = own_config(tmp_path, sources, options)
    (image,) = cut_short(cfg, "rooms", split)
    with pytest.raises(InputError, match=f"(?s){image}.*--resume"):
        train(cfg)
    work_dir = tmp_path / "runs" / "mine"
    (detector,) = work_dir.glob("single_task/det-*/final.pth")
    (stopped,) = work_dir.glob("single_task/seg-*/iter_*.pth")
    iterations, anchors = meta_of(stopped)["iter"], meta_of(detector)["model"]["rpn_head"]

    remove(tmp_path, image)
    for frame in list(plan_of(cfg).sources[0].frames("train").frames())[:3]:
        remove(tmp_path, frame["img_path"])
    assert plan_of(cfg).network.model["rpn_head"] != anchors  # measured anew, they would differ
    logged()
    train(own_config(tmp_path, sources, {**options, "model.precision": "bf16"}))
    output = logged()
    assert f"Reusing the det step: {detector}" in output
    assert f"Resuming after iteration {iterations}" in output
    assert re.search(f"images of rooms differ.*1 removed \\({image[-12:-4]}\\)", output)
    assert meta_of(work_dir / "final.pth")["model"]["rpn_head"] == anchors
    # No later run may take it for the step of either set of files.
    assert [path.name[-8:] for path in work_dir.glob("single_task/seg-*")] == ["-resumed"]


def test_resume_refuses_what_is_other_data(sources, tmp_path):
    cfg = own_config(tmp_path, sources, {"resume": True, "single_task": None})
    train(cfg)
    shutil.rmtree(tmp_path / "pets")
    box_source(tmp_path / "others", ["cat"], count=20)
    (tmp_path / "others").rename(tmp_path / "pets")
    with pytest.raises(InputError, match=r"images of pets differ.*more than a few"):
        train(cfg)


def begun_run(cfg, tasks):
    """As if it had been killed in these steps. Returns the last one's folder."""
    run = plan_run(read_launch(cfg))
    run.record.seed = run.plan.network.seed
    run.plan.work_dir.mkdir(parents=True, exist_ok=True)
    for step in single_task_steps(run.plan):
        if step.name in tasks:
            folder = step._place(run, step._folder())[0].parent
            folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.mark.parametrize(
    "change",
    [{"sources.rooms.dataset.merge": dict(door="wall")}, {"sources.pets.scale": 0.5}],
    ids=["class weights", "anchors"],
)
def test_a_step_with_new_settings_is_measured_anew(sources, tmp_path, change):
    options = {"resume": True, "completion": None}
    begun_run(own_config(tmp_path, sources, options), ["det", "seg"])
    cfg = own_config(tmp_path, sources, options | change)
    run = plan_run(read_launch(cfg))
    assert len(run.record.steps) == 2
    assert run.plan.network.model == plan_of(cfg).network.model


def test_a_step_that_went_on_elsewhere_keeps_its_folder(sources, tmp_path):
    begun_run(own_config(tmp_path, sources), ["det"])
    cfg = own_config(tmp_path, sources, {"resume": True, "model.precision": "bf16"})
    folder = begun_run(cfg, ["det"])
    assert folder.name.endswith("-resumed")
    assert begun_run(cfg, ["det"]) == folder


def test_a_run_of_format_1_resumes_more_than_once(sources, tmp_path):
    sources["pets"]["dataset"]["merge"] = dict(cat="door")  # which completion would add to
    options = {"single_task": None, "train_cfg.max_iters": 1, "source_defaults.splits": ["train"]}
    path = train(own_config(tmp_path, sources, {**options, "completion": None})) / "iter_1.pth"
    content = torch.load(path, weights_only=True)
    del content["meta"]["trained_on"]
    content["meta"]["format_version"] = 1
    torch.save(content, path)
    for length in (2, 3):
        longer = {"resume": True, "train_cfg.max_iters": length}
        final = train(own_config(tmp_path, sources, options | longer)) / "final.pth"
        assert meta_of(final)["iter"] == length
