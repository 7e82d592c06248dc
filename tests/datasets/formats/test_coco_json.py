import json

import numpy as np
import pytest

from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.boxes.coco_results import read_coco_results, write_coco_results
from mmxconn.errors import InputError
from tests.evaluation.scenes import PERSON, coco_content, ground_truth_of, random_scene, write_json

GROUND_TRUTH = ground_truth_of([PERSON], image_count=2, class_names=["person", "rider"])
RESULT = {"image_id": 1, "category_id": 1, "bbox": PERSON, "score": 0.5}


@pytest.mark.parametrize("seed", range(5))
def test_random_scenes_read_back(seed, tmp_path):
    truth, found = random_scene(seed, class_names=["a", "b"], shared_regions=False)
    content = coco_content(truth)
    np.random.default_rng(seed).shuffle(content["images"])
    text = "\ufeff" + json.dumps(content, indent="\t").replace("\n", "\r\n")
    (tmp_path / "gt.json").write_bytes(text.encode())
    read_truth = read_coco_ground_truth(tmp_path / "gt.json")
    assert read_truth.image_names == truth.image_names
    for column in ("images", "boxes", "labels", "ignored"):
        np.testing.assert_array_equal(getattr(read_truth, column), getattr(truth, column))

    write_coco_results(tmp_path / "found.json", found, truth)
    read_found = read_coco_results(tmp_path / "found.json", read_truth)
    for column in ("images", "boxes", "labels", "scores"):
        np.testing.assert_array_equal(getattr(read_found, column), getattr(found, column))


def test_visibility_and_ignore_fields(tmp_path):
    extras = [
        {},
        {"vis_ratio": 0.3, "vis_bbox": [100, 100, 41, 50], "ignore": True},
        {"vis_bbox": [100, 100, 41, 50], "iscrowd": 1},
        {"vis_ratio": 1, "vis_bbox": [0, 0, 0, 0]},
        {"vis_ratio": 0, "vis_bbox": [0, 0, 0, 0]},
    ]
    content = coco_content(GROUND_TRUTH) | {"annotations": [RESULT | extra for extra in extras]}
    ground_truth = read_coco_ground_truth(write_json(tmp_path / "gt.json", content))
    np.testing.assert_array_equal(ground_truth.visibility, [np.nan, 0.3, 0.5, np.inf, 0])
    assert ground_truth.ignored.tolist() == [False, True, True, False, False]


def test_quoted_numbers_read_the_same(tmp_path):
    quoted = {"image_id": "2", "category_id": 1.0, "bbox": ["1", "2", "3", "4"], "score": "0.5"}
    found = read_coco_results(write_json(tmp_path / "found.json", [quoted]), GROUND_TRUTH)
    assert (found.images[0], found.labels[0], found.boxes[0, 3], found.scores[0]) == (1, 0, 4, 0.5)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xef\xbb\xbf\r\n"])
def test_empty_results(content, tmp_path):
    (tmp_path / "found.json").write_bytes(content)
    assert read_coco_results(tmp_path / "found.json", GROUND_TRUTH).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 0}, r"image_id 0 is not in the ground truth made-up\.json \(ids 1, 2\)"),
        ({"image_id": [1]}, "'image_id' must be a number or a string"),
        ({"category_id": 0}, "category_id 0 is not in the ground truth"),
        ({"score": float("nan")}, "the score is NaN"),
        ({"score": None}, "'score' is missing"),
        ({"score": "high"}, "'score' must be a number"),
        ({"bbox": [1, 2, 3]}, "'bbox' must be a list of 4 numbers"),
        ({"bbox": [1, 2, 3, -4]}, "negative width or height"),
    ],
)
def test_a_bad_result_is_named(change, cause, tmp_path):
    path = write_json(tmp_path / "found.json", [RESULT, RESULT | change])
    with pytest.raises(InputError, match=rf"found\.json, detections\[1\]: .*{cause}"):
        read_coco_results(path, GROUND_TRUTH)


def test_results_only_in_categories_without_boxes_are_refused(tmp_path):
    path = write_json(tmp_path / "found.json", [RESULT | {"category_id": 2}])
    with pytest.raises(InputError, match="got category_id 2, expected 1"):
        read_coco_results(path, GROUND_TRUTH)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [', "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not COCO ground truth"),
        ('{"images": [{"id": 1}, {"id": 1}], "categories": [{}]}', "'id' must be used once"),
        ('{"images": ["a.jpg"], "categories": [{}]}', "expected an object"),
    ],
    ids=["cut", "nested", "results", "repeated", "names"],
)
def test_bad_ground_truth_is_named(text, cause, tmp_path):
    (tmp_path / "gt.json").write_text(text)
    with pytest.raises(InputError, match=rf"gt\.json.*{cause}"):
        read_coco_ground_truth(tmp_path / "gt.json")
