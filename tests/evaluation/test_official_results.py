"""The official evaluators' numbers, on the benchmarks' own files."""

import numpy as np
import pytest

from mmxconn.apis.score_results import score_results
from mmxconn.evaluation.loading import load_detections, load_ground_truth
from mmxconn.evaluation.protocols import CITYPERSONS
from tests.evaluation import reference
from tests.evaluation.scenes import coco_content, write_json


@pytest.fixture(scope="module")
def caltech(real_data):
    detectors = [real_data / "caltech/res" / name for name in ("RPN+BF", "CCF", "ACF++")]
    return score_results(real_data / "caltech/annotations.zip", detectors)


@pytest.mark.parametrize(
    ("detector", "subset", "expected"),
    [
        ("RPN+BF", "Reasonable", "9.5773"),
        ("CCF", "Scale near", "4.6791"),
        ("ACF++", "Scale near", "5.0987"),
        ("CCF", "Reasonable", "18.7086"),
        ("ACF++", "Reasonable", "17.7073"),
    ],
)
def test_caltech_miss_rates(caltech, detector, subset, expected):
    assert f"{caltech.miss_rates[detector][subset]:.4f}" == expected


def test_caltech_counts(caltech):
    records = caltech.records["CCF"]
    assert {(record["images"], record["boxes"]) for record in records} == {(4024, 5051)}
    counted = [record["counted_boxes"] for record in records]
    assert counted == [1014, 3292, 176, 314, 1542, 433, 911, 102, 273]


def test_caltech_converted_to_json_scores_the_same(caltech, real_data, tmp_path):
    ground_truth = load_ground_truth(real_data / "caltech/annotations.zip")
    content = coco_content(ground_truth)
    for image, entry in enumerate(content["images"]):
        entry["file_name"] = ground_truth.image_names[image].replace("/", "_") + ".jpg"
    for annotation, visibility in zip(content["annotations"], ground_truth.visibility, strict=True):
        annotation["vis_ratio"] = 1 if np.isinf(visibility) else visibility
        annotation["vis_bbox"] = [0, 0, 0, 0] if np.isinf(visibility) else None
    converted = score_results(
        write_json(tmp_path / "test.json", content), [real_data / "caltech/res/RPN+BF"]
    )
    assert converted.miss_rates["RPN+BF"] == caltech.miss_rates["RPN+BF"]


@pytest.mark.parametrize("annotations", ["anno_val.mat", "val_gt.json"])
def test_citypersons_miss_rates(real_data, annotations):
    folder = real_data / "citypersons"
    rates = score_results(folder / annotations, [folder / "val_detections.json"]).miss_rates
    printed = {subset: f"{rate:.4f}" for subset, rate in rates["val_detections"].items()}
    assert printed == {
        "Reasonable": "15.3075",
        "small": "19.2634",
        "heavy": "42.7679",
        "All": "42.5190",
    }


def test_the_reference_is_official_too(real_data):
    ground_truth = load_ground_truth(real_data / "citypersons/anno_val.mat")
    detections = load_detections(real_data / "citypersons/val_detections.json", ground_truth)
    subset = CITYPERSONS.subsets[0]
    images = reference.to_images(ground_truth, detections, 1)
    rate = reference.miss_rate(images, "citypersons", subset.height, subset.visibility)
    assert f"{rate:.4f}" == "15.3075"
