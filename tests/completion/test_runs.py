import io
import json
import re
import shutil
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from mmxconn.ablation.equal_updates import updates_by_task
from mmxconn.ablation.planning import plan_study
from mmxconn.ablation.variant_files import read_variants
from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.completion import writing
from mmxconn.config.completion import Made, Options, can_fetch_sam, can_run_sam
from mmxconn.config.resolving import read_launch
from mmxconn.engine.checkpoints import read_meta
from mmxconn.errors import InputError
from mmxconn.training.fingerprint import fingerprint
from mmxconn.training.resuming import plan_run
from mmxconn.training.steps import steps_of
from tests.engine.test_distributed import two_ranks
from tests.plans import plan_of
from tests.processes import assert_same_weights


def step_names(config, **options):
    run = plan_run(read_launch(load_config(config, options, config.parent / "unused")))
    return [step.name for step in steps_of(run)]


def made_for(work_dir, source, step="teacher_labels"):
    (folder,) = work_dir.glob(f"completion/{step}-*/{source}")
    return folder


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def console():
    """What `finished` printed."""
    return io.StringIO()


@pytest.fixture(scope="module")
def finished(fields, console, tmp_path_factory):
    before = contents(fields.parent)
    with redirect_stdout(console):
        work_dir = train(load_config(fields, {}, tmp_path_factory.mktemp("runs") / "run"))
    assert contents(fields.parent) == before
    return work_dir


def test_the_console_numbers_the_label_steps_and_says_what_they_made(finished, console):
    order = ["Step 1 of 5: labels for masked", r"masked: \d+ boxes", "Step 4 of 5: labels"]
    order += [r"plain: .* masks, model-labelled", "step 5 of 5: 6/6", "Thresholds", "Next"]
    assert re.search(".*".join(order), console.getvalue(), re.DOTALL)


def test_each_step_gets_the_labels_that_exist_by_then(fields):
    plan = plan_of(load_config(fields))
    assert step_names(fields) == ["labels", "seg", "det", "teacher_labels", "joined"]
    assert plan.single_task["det"].made == dict(masked=Made("labels", ("det",)))
    assert plan.single_task["seg"].made == {}  # without SAM, boxes alone would teach no ball
    assert plan.network.made == dict(
        boxed=Made("teacher_labels", ("seg",)),
        masked=Made("teacher_labels", ("det",)),
        plain=Made("teacher_labels", ("det", "seg")),
    )


def test_masks_give_boxes_in_an_ordinary_coco_file(fields, finished):
    folder = made_for(finished, "masked", "labels")
    coco = COCO(folder / "labels.json")
    assert coco.dataset["info"]["description"].startswith("Model-labelled")
    trained = plan_of(load_config(fields)).sources[1].frames("train")
    assert [each["name"] for each in coco.imgs.values()] == [f["img_id"] for f in trained.frames()]
    assert len(coco.imgs) < 8
    for number, image in coco.imgs.items():
        left = 10 + "abcdefgh".index(image["file_name"][-5])
        found = [(each["bbox"], each["iscrowd"]) for each in coco.imgToAnns[number]]
        assert found == [([left, 20, 21, 21], 0), ([50, 30, 40, 21], 1)]
    assert Image.open(folder / "contact_sheet.jpg").width > 0


def test_training_patches_carry_true_and_made_labels(fields, finished):
    plan = plan_of(
        load_config(fields, {"source_defaults.patches": None, "source_defaults.augment": []})
    )
    network = plan.network
    network.label_folders["teacher_labels"] = made_for(finished, "boxed").parent
    boxed, masked, plain = (
        source.frames(**network.training_dataset(source))[0]["data_samples"]
        for source in plan.sources
    )
    mask = boxed.gt_sem_seg.data[0]
    assert len(boxed.gt_instances) == 3 and boxed.label_groups == ((0, 1),)
    assert set(mask[:15].unique().tolist()) <= {0, 1, 3}  # no box is there, so no ball
    assert len(masked.gt_instances) >= 1 and masked.gt_sem_seg.data.unique().tolist() == [0, 1, 2]
    assert len(plain.gt_instances) and (plain.gt_sem_seg.data < 3).any()
    assert len(read_meta(finished / "final.pth")["trained_on"]) == sum(
        len(source.frames("train")) for source in plan.sources
    )


def test_an_interrupted_step_goes_on_and_gives_the_same_weights(
    fields, finished, tmp_path, monkeypatch
):
    calls, write_frame = [], writing._write_frame

    def failing(maker, index, folder):
        calls.append((folder, index))
        if len(calls) in (3, 12):
            calls[-1] = len(calls)
            raise InputError("interrupted")
        write_frame(maker, index, folder)

    monkeypatch.setattr(writing, "_write_frame", failing)
    cfg = load_config(fields, dict(resume=True), tmp_path / "run")
    for _ in range(2):
        with pytest.raises(InputError, match="interrupted"):
            train(cfg)
    assert_same_weights(train(cfg) / "final.pth", finished / "final.pth")
    assert len(set(calls)) == len(calls)

    # The last step needs its labels, but not the networks that made them.
    shutil.rmtree(tmp_path / "run/single_task")
    for name in ("final.pth", "iter_6.pth"):
        (tmp_path / "run" / name).unlink(missing_ok=True)
    count = len(calls)
    assert_same_weights(train(cfg) / "final.pth", finished / "final.pth")
    assert not (tmp_path / "run/single_task").exists()
    # A run beside it copies them.
    train(load_config(fields, {"train_cfg.max_iters": 1}, finished.with_name("beside")))
    assert len(calls) == count
    assert contents(made_for(finished.with_name("beside"), "plain")) == contents(
        made_for(finished, "plain")
    )


def test_a_run_resumes_after_an_image_was_added(own_fields, tmp_path):
    cfg = load_config(own_fields, dict(resume=True), tmp_path / "run")
    train(cfg)
    Image.new("RGB", (96, 64), "red").save(own_fields.parent / "plain/images/new.png")
    cfg.train_cfg.max_iters = 8
    train(cfg)
    newest = json.loads((tmp_path / "run/run.json").read_text())["steps"]["teacher_labels"][
        "result"
    ]
    assert len(COCO(tmp_path / "run" / newest / "plain/labels.json").imgs) == 9


def test_two_processes_share_the_frames_and_make_the_same_labels(fields, finished, tmp_path):
    two_ranks("train", fields, "--work-dir", tmp_path / "run")
    own, expected = (
        contents(made_for(each, "masked", "labels")) for each in (tmp_path / "run", finished)
    )
    assert own == expected
    assert len(list(made_for(tmp_path / "run", "plain").glob("masks/*.png"))) == 8


def test_another_sources_test_images_are_neither_completed_nor_trained_on(own_fields):
    root = own_fields.parent
    for path in root.glob("boxed/images/*"):
        shutil.copy(path, root / "plain/images" / f"copy of {path.name}")
    plan = plan_of(load_config(own_fields))
    boxed, _, plain = plan.sources
    used = plain.frames(**plan.network.training_dataset(plain)).image_digests()
    assert len(used) == 8 + len(boxed.frames("train")) < 16
    assert not np.isin(boxed.frames("test").image_digests(), used).any()


def test_one_kind_of_label_and_unlabelled_images_make_a_teacher_and_a_last_step(fields, tmp_path):
    options = {"sources.masked": None}
    assert step_names(fields, **options) == ["det", "teacher_labels", "joined"]
    first = train(load_config(fields, options, tmp_path / "run")) / "final.pth"
    options["load_from"] = str(first)
    assert step_names(fields, **options) == ["teacher_labels", "joined"]
    assert made_for(train(load_config(fields, options, tmp_path / "on")), "plain").exists()


def test_with_nothing_to_add_the_run_is_that_without_completion(fields):
    options = {"sources.masked": None, "sources.plain": None}
    on, off = (plan_of(load_config(fields, options | each)) for each in ({}, dict(completion=None)))
    assert fingerprint(on.network) == fingerprint(off.network) and not on.single_task


def test_without_transformers_the_plan_does_without_sam(fields, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    completion = plan_of(load_config(fields, {"completion.sam": "some/model"})).completion
    assert completion.lacks_sam and completion.options.sam is None


@pytest.mark.skipif(not can_run_sam(), reason="needs the extra `sam`")
def test_offline_the_plan_does_without_the_default_sam(fields, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("mmxconn.config.completion.can_fetch_sam", can_fetch_sam.__wrapped__)
    default, named = (
        plan_of(load_config(fields, {"completion.sam": name})).completion
        for name in (Options.sam, "some/model")
    )
    assert default.lacks_sam and default.options.sam is None
    assert not named.lacks_sam and named.options.sam == "some/model"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(completion=None), "sources.plain has no labels, so it needs `completion`"),
        ({"completion.teachers": False}, "sources.plain has no labels"),
        ({"completion.score": 0.5}, "expected None, or a dict of"),
        ({"completion.doubt_score": 0.5}, "no more than box_score"),
    ],
)
def test_wrong_settings_are_refused(fields, options, message):
    with pytest.raises(InputError, match=message):
        plan_of(load_config(fields, options))


def test_a_study_has_four_arms_at_the_configs_own_updates(fields, tmp_path):
    cfg = load_config(fields, {"sources.plain": None}, tmp_path)
    variants = read_variants(["cross_connected", "single_task_completed", "completed"])
    (arms,) = plan_study(
        read_launch(cfg), variants, optional=(), seeds=1, folds=None
    ).repeats.values()
    assert all(updates_by_task(each.network) == dict(det=6, seg=6) for each in arms.values())
    assert [bool(each.network.made) for each in arms.values()] == [False, False, True, True]
    assert [each.network.model["backbone"].get("connect") for each in arms.values()] == [
        [],
        None,
    ] * 2
    assert fingerprint(arms["completed"].network) == fingerprint(plan_of(cfg).network)
