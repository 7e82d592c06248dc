import csv
import json
import re
import shutil
import signal

import pytest
import torch
from PIL import Image

from mmxconn.ablation.findings import compare
from mmxconn.ablation.planning import plan_study
from mmxconn.ablation.variant_files import read_variants
from mmxconn.apis.ablate import ablate
from mmxconn.apis.command_line import limit_iterations
from mmxconn.apis.config_files import load_config
from mmxconn.apis.train import train
from mmxconn.config.resolving import read_launch
from mmxconn.errors import InputError
from tests.processes import Tool, assert_same_weights, weights
from tests.report.pages import Page

VARIANTS = ["single_task_xconn_det", "share2", "cross_connected"]


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return {(row["variant"], row["source"], row["score"]): row for row in csv.DictReader(file)}


def run_dir(study, variant, seed=0):
    (folder,) = study.glob(f"seed_{seed}/{variant}-*")
    return folder


def times(study):
    return {path: path.stat().st_mtime_ns for path in study.glob("seed_*/*/*.*") if path.is_file()}


@pytest.fixture(scope="module")
def study(tiny_config, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("work_dirs") / "study"
    train(load_config(tiny_config, work_dir=work_dir.with_name("earlier")))
    arguments = ["--variants", *VARIANTS, "--seeds", 2, "--work-dir", work_dir]
    assert "# Did joint training help?" in Tool("ablate", tiny_config, *arguments).wait()
    return work_dir


@pytest.fixture
def copy_of_study(study, tmp_path):
    return shutil.copytree(study.parent, tmp_path / "work_dirs") / study.name


def test_the_tables_hold_what_each_test_scored(study):
    table = rows(study / "ablation.csv")
    keys = {
        ("caltech", "miss rate"): "caltech/miss_rate",
        ("cityscapes", "mIoU"): "cityscapes/mIoU",
        ("cityscapes", "person IoU"): "cityscapes/person_IoU",
        ("cityscapes", "person Detection Rate"): "cityscapes/person_detection_rate",
    }
    # A network tuned on boxes alone is not judged on masks.
    assert len(table) == 3 * len(keys) + 1
    markdown = (study / "ablation.md").read_text(encoding="utf-8")
    for (variant, *score), row in table.items():
        for seed in (0, 1):
            scores = json.loads((run_dir(study, variant, seed) / "scores.json").read_text())
            assert float(row[f"seed_{seed}"]) == pytest.approx(
                scores[keys[tuple(score)]], abs=0.006
            )
        assert f"{float(row['mean']):.1f} ± " in markdown
        if variant != "single_task":
            gap = float(row["mean"]) - float(table[("single_task", *score)]["mean"])
            assert float(row["low"]) <= float(row["difference"]) <= float(row["high"])
            assert float(row["difference"]) == pytest.approx(gap, abs=1e-3)
            assert (row["verdict"] == "within noise") == (
                float(row["low"]) <= 0 <= float(row["high"])
            )
        stored = weights(run_dir(study, variant) / "final.pth")
        assert int(row["parameters"]) == sum(map(torch.numel, stored.values()))
        assert int(row["updates"]) == (6 if score[0] == "caltech" else 4)
        assert float(row["latency_ms"]) > 0
    assert Image.open(study / "ablation_caltech.png").width > 500
    page = Page(study / "ablation.html")
    assert page.row("share2", "caltech miss rate")["caltech miss rate"] in markdown
    assert page.tags.count("polyline") == page.tags.count("polygon") == 4
    links = [study / value for name, value in page.attributes if name == "href"]
    assert len(links) == 8 and all("Confusion matrix" in Page(each).text for each in links)


def test_each_step_trains_once_and_an_earlier_runs_are_reused(study):
    assert not list(study.glob("seed_0/*/single_task"))
    assert len(list(study.glob("seed_1/*/single_task/*/final.pth"))) == 2
    assert_same_weights(
        run_dir(study, "cross_connected") / "final.pth", study.parent / "earlier/final.pth"
    )


def test_the_baseline_learns_nothing_from_the_other_task(study, tiny_config, tmp_path):
    cfg = load_config(tiny_config, {"sources.cityscapes.patches.zoom": (1, 2)}, tmp_path)
    ablate(cfg, ["single_task"], seeds=1)
    ours, other = (
        weights(run_dir(each, "single_task") / "final.pth") for each in (study, tmp_path)
    )
    same = {key for key in ours if ours[key].equal(other[key])}
    assert {key for key in ours if re.match("rpn_head|backbone.streams.det", key)} <= same
    assert "decode_head.conv_seg.weight" not in same


def test_a_second_call_repeats_nothing_and_a_changed_test_only_tests(copy_of_study, tiny_config):
    before, table = times(copy_of_study), rows(copy_of_study / "ablation.csv")
    ablate(load_config(tiny_config, work_dir=copy_of_study), VARIANTS, seeds=2)
    assert times(copy_of_study) == before
    for key, row in rows(copy_of_study / "ablation.csv").items():
        assert {**row, "latency_ms": ""} == {**table[key], "latency_ms": ""}

    cfg = load_config(tiny_config, {"model.test_cfg.rpn.max_per_img": 1}, copy_of_study)
    ablate(cfg, ["single_task"], seeds=1)
    changed = {path.name for path, time in times(copy_of_study).items() if before.get(path) != time}
    assert "scores.json" in changed and not any(name.endswith(".pth") for name in changed)


@pytest.mark.slow
def test_a_killed_study_goes_on_to_the_same_weights(study, faulty_config, tmp_path):
    work_dir = tmp_path / "study"
    arguments = [faulty_config, "--variants", "share2", "--seeds", 1, "--work-dir", work_dir]
    for fault in ("kill:seg:4", "kill:joint:8"):
        Tool("ablate", *arguments, FAULT=fault).wait(-signal.SIGKILL)
    assert "Resuming after iteration 6" in Tool("ablate", *arguments).wait()
    for variant in ("single_task", "share2"):
        assert_same_weights(*(run_dir(each, variant) / "final.pth" for each in (study, work_dir)))
    assert not list(work_dir.glob("seed_0/*/iter_*.pth"))


def test_names_stay_text_and_a_variant_can_be_a_file(copy_of_study, tiny_config, tmp_path):
    path = tmp_path / "=SUM(1)|<b>$x$.py"
    rates = "dict(paramwise_cfg=dict(custom_keys=dict(connections=dict(lr_mult=10))))"
    path.write_text(f"variant = dict(optim_wrapper={rates})")
    report = ablate(load_config(tiny_config, work_dir=copy_of_study), [str(path)], seeds=1)
    assert r"=SUM(1)\|\<b\>\$x\$" in report.read_text(encoding="utf-8")
    assert Page(report.with_suffix(".html")).row("=SUM(1)|<b>$x$", "Variant")
    table = rows(report.with_suffix(".csv"))
    assert ("'=SUM(1)|<b>$x$", "caltech", "miss rate") in table
    assert {row["verdict"] for row in table.values()} <= {"", "within noise", "needs more seeds"}
    assert not list(copy_of_study.glob("seed_0/*/single_task"))


def test_cross_validation_opens_no_test_set(tiny_config, streets, tmp_path):
    hidden = shutil.ignore_patterns("val", "set0[6-9]", "set10")
    data = shutil.copytree(streets, tmp_path / "data", ignore=hidden)
    cfg = load_config(tiny_config, {"data_root": str(data)}, tmp_path / "study")
    limit_iterations(cfg, 2)
    with pytest.raises(InputError, match="no test images"):
        ablate(cfg, ["share1"])
    assert not (tmp_path / "study").exists()
    report = ablate(cfg, ["share1"], folds=2)
    assert report.name == "cross_validation.md"
    assert rows(report.with_suffix(".csv"))["share1", "cityscapes", "mIoU"]["fold_1_of_2"]


@pytest.mark.slow
def test_default_rows_that_dont_fit_are_left_out_and_named_ones_refused(tiny_config, tmp_path):
    options = {"model.backbone.seg.widths": (2, 4, 8, 8, 8), "sources.caltech.splits": ["train"]}
    cfg = load_config(tiny_config, options, tmp_path / "study")
    with pytest.raises(InputError, match=r"the variant cross_stitch: .*equal width"):
        ablate(cfg, ["cross_connected", "cross_stitch"])
    assert not (tmp_path / "study").exists()
    left_out = re.findall(r"Left out: (\w+)", ablate(cfg, seeds=1).read_text(encoding="utf-8"))
    assert left_out == ["share1", "share2", "share3", "share4", "cross_stitch"]


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, dict(variants=["shaer2"]), "shaer2: no such variant .* share2"),
        ({}, dict(seeds=0), "1 to 100 seeds"),
        ({}, dict(folds=0), "2 to 100 folds"),
        ({}, dict(folds=50), "cannot take fold 0 of 50"),
        ({"sources.caltech": None}, {}, "needs both heads, and boxes and masks"),
        ({"load_from": "joined.pth"}, {}, "no variant would be single-task"),
        ({"model.backbone.connect": []}, {}, "is a baseline itself"),
        ({"single_task.det.checkpoint": "det.pth"}, dict(folds=2), "trained on every fold"),
        ({"launcher": "pytorch"}, {}, "one process"),
    ],
)
def test_a_study_that_cannot_answer_is_refused(options, arguments, message, tiny_config, tmp_path):
    with pytest.raises(InputError, match=message):
        ablate(load_config(tiny_config, options, tmp_path), **arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = dict(seg_weight=2)", "expected its changes as in variant"),
        ("variant = dict()\nmodel = dict(seg_weight=2)", "outside `variant`"),
        ("variant = dict(single_task=dict(det=dict(train_cfg=dict(max_iters=7))))", "are longer"),
        ("variant = dict(", "cannot read"),
        ("variant = dict(train_cfg=dict(tasks='det'))", "expected a list of the model's tasks"),
        ("variant = dict(sources=dict(caltech=dict(metrics=[])))", "changes the test sets"),
    ],
)
def test_a_mistaken_variant_file_is_named(text, message, tiny_config, tmp_path):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(InputError, match=f"mine.*{message}"):
        ablate(load_config(tiny_config, work_dir=tmp_path), [str(tmp_path / "mine.py")])


def test_default_rows_leave_out_sharing_of_frozen_layers(tiny_config, tmp_path):
    cfg = load_config(tiny_config, {"model.backbone.det.frozen_blocks": 4}, tmp_path)
    rows = ["single_task", "share1", "share2", "share3"]
    plan = plan_study(read_launch(cfg), read_variants(rows), optional=rows, seeds=2, folds=None)
    assert list(plan.left_out) == ["share1", "share2"]
    assert [list(runs) for runs in plan.repeats.values()] == [["single_task", "share3"]] * 2


@pytest.mark.slow
def test_another_model_in_a_runs_folder_is_set_aside(copy_of_study, study, tiny_config):
    folder = run_dir(copy_of_study, "cross_connected")
    train(load_config(folder / "tiny.py", {"optim_wrapper.optimizer.lr": 0.05}, folder))
    ablate(load_config(tiny_config, work_dir=copy_of_study), ["cross_connected"], seeds=1)
    assert_same_weights(folder / "final.pth", run_dir(study, "cross_connected") / "final.pth")
    assert len(list(folder.glob("earlier_*/final.pth"))) == 2


def test_a_variant_with_fewer_updates_is_marked():
    def runs(*values):
        score = dict(task="seg", source="roads", name="mIoU", images=9)
        return [dict(scores=[dict(score, value=value, resampled=[value])]) for value in values]

    records = dict(single_task=runs(50, 60), even=runs(51, 61), short=runs(49, 59))
    updates = dict(single_task=dict(seg=9), even=dict(seg=9), short=dict(seg=6))
    verdicts = [each.verdict for each in compare(records, updates, same_images=True)]
    assert verdicts == ["", "better", "worse (with fewer updates)"]
