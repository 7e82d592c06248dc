import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mmxconn.apis.score_results import report_results, score_results
from mmxconn.errors import InputError
from tests.evaluation.scenes import (
    FAR_AWAY,
    PERSON,
    SMALL_CALTECH_MISS_RATE,
    coco_content,
    ground_truth_of,
    write_json,
    write_small_caltech,
)

TOOL = Path(__file__).parents[2] / "tools/miss_rate.py"


@pytest.fixture
def caltech(tmp_path):
    return write_small_caltech(tmp_path)


def run_tool(*args, python_options=()):
    command = [sys.executable, *python_options, TOOL, *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def found(box, category_id=1, image_id=1):
    return {"image_id": image_id, "category_id": category_id, "bbox": box, "score": 1}


def test_the_tool_prints_only_json_and_loads_no_torch(caltech, tmp_path):
    options = ["--json", "--subset", "Reasonable", "--height", "90", "inf", "--bootstrap", "100"]
    outputs = ["--plot", tmp_path / "plot.png", "--record", tmp_path / "record.json"]
    run = run_tool(*caltech, *options, *outputs, python_options=["-X", "importtime"])
    expected = pytest.approx(SMALL_CALTECH_MISS_RATE)
    assert json.loads(run.stdout) == {"mine": {"Reasonable": expected, "custom": expected}}
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

    record = json.loads((tmp_path / "record.json").read_text())["mine"][0]
    facts = ("protocol", "annotations", "subset", "images", "boxes", "counted_boxes")
    assert [record[key] for key in facts] == ["caltech", str(caltech[0]), "Reasonable", 5, 4, 3]
    assert record["bootstrap"]["low"] < record["miss_rate"] < record["bootstrap"]["high"]


def test_the_tool_fails_with_a_message_and_no_number(caltech):
    (caltech[1] / "set06/V001.txt").unlink()
    run = run_tool(*caltech)
    assert (run.returncode, run.stdout) == (1, "")
    assert "V001.txt is missing" in run.stderr and "Traceback" not in run.stderr


def test_the_table_compares_detectors_with_the_first(caltech, tmp_path):
    annotations, mine = caltech
    copy = shutil.copytree(mine, tmp_path / "v1.50")
    table = report_results(annotations, [mine, copy], subsets=["Reasonable"], resamples=100)
    (row,) = (line for line in table.splitlines() if "v1.50" in line)
    assert row.split()[:4] == ["Reasonable", "v1.50", "3", f"{SMALL_CALTECH_MISS_RATE:.4f}"]
    assert row.endswith("+0.00 (+0.00 to +0.00)")
    assert f"caltech, 9 points from 0.01 to 1 FPPI\nAnnotations: {annotations} (5 images" in table


def test_detectors_of_one_name_are_told_apart(caltech, tmp_path):
    annotations, mine = caltech
    other = shutil.copytree(mine, tmp_path / "other/mine")
    assert list(score_results(annotations, [mine, other]).miss_rates) == [str(mine), str(other)]


def test_padded_windows_are_shrunk_about_their_centre(caltech):
    annotations, mine = caltech
    (mine / "set06/V000.txt").write_text("30 88.5 70 64 160 1")
    rates = [
        score_results(annotations, [mine], padded=padded).miss_rates["mine"]["Reasonable"]
        for padded in ([], ["mine"])
    ]
    assert rates == pytest.approx([100, 200 / 3])


def test_anyones_classes_are_scored_plainly_and_their_names_stay_text(tmp_path):
    truth = ground_truth_of([PERSON, FAR_AWAY], labels=[0, 1], class_names=["007", "a\nb", "none"])
    paths = (
        write_json(tmp_path / "gt.json", coco_content(truth)),
        [write_json(tmp_path / "mine.json", [found(PERSON), found(PERSON, category_id=2)])],
    )
    rows = [line.split()[2:] for line in report_results(*paths).splitlines()[-3:]]
    assert rows == [
        ["(mean)", "2", "75.0000", "50.00"],
        ["007", "1", "50.0000", "100.00"],
        [r"a\nb", "1", "100.0000", "0.00"],
    ]
    assert score_results(*paths, classes=["007"]).miss_rates == {"mine": {"All": 50}}
    with pytest.raises(InputError, match="no class is named 'cat'"):
        score_results(*paths, classes=["cat"])
    with pytest.raises(InputError, match=r"gt\.json: the class 'none' has no box"):
        score_results(*paths, classes=["007", "none"])


def test_corrected_caltech_annotations_as_json(caltech, tmp_path):
    truth = ground_truth_of(
        [PERSON, [300, 50, 200, 200], PERSON, FAR_AWAY, PERSON],
        images=[0, 0, 1, 1, 2],
        image_count=5,
        class_names=["people", "person", "person-fa"],
        labels=[1, 0, 1, 2, 1],
        visibility=[1, 1, 0.8, 1, 1],
    )
    content = coco_content(truth)
    frames = ["V000_I00029", "V000_I00059", "V000_I00089", "V001_I00029", "V001_I00059"]
    for image, frame in zip(content["images"], frames, strict=True):
        image["file_name"] = f"images/set06_{frame}.jpg"
    as_json = write_json(tmp_path / "other.json", [found(PERSON, category_id=2, image_id=3)])
    comparison = score_results(
        write_json(tmp_path / "new.json", content),
        [caltech[1], as_json],
        subsets=["Reasonable", "Occ=none"],
    )
    assert comparison.records["mine"][0]["protocol"] == "caltech"
    assert comparison.miss_rates == {
        "mine": pytest.approx({"Reasonable": SMALL_CALTECH_MISS_RATE, "Occ=none": 50}),
        "other": pytest.approx({"Reasonable": 200 / 3, "Occ=none": 50}),
    }


def test_outputs_never_replace_an_input_and_failures_are_named(caltech, tmp_path):
    results = write_json(tmp_path / "found.json", [])
    with pytest.raises(InputError, match="this is an input"):
        report_results(caltech[0], [results], record=results)
    with pytest.raises(InputError, match="can't be written"):
        report_results(caltech[0], [results], record=results / "record.json")
