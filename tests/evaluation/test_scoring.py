import contextlib
import io
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmxconn.datasets.formats.boxes.coco_results import write_coco_results
from mmxconn.errors import InputError
from mmxconn.evaluation import matching
from mmxconn.evaluation.curves import reference_points
from mmxconn.evaluation.protocols import CALTECH, CITYPERSONS, PLAIN, Subset, get_protocol
from mmxconn.evaluation.scoring import score
from tests.evaluation import reference
from tests.evaluation.scenes import (
    FAR_AWAY,
    PERSON,
    coco_content,
    detections_of,
    ground_truth_of,
    random_scene,
    write_json,
)

CUSTOM = Subset(name="custom", height=(30, 80), visibility=(0.5, 1))


def hits(ground_truth, detections, protocol=PLAIN):
    (result,) = score(ground_truth, detections, protocol, protocol.subsets[:1])
    return result.curves["person"].hits.tolist()


@pytest.mark.parametrize("protocol", [PLAIN, CALTECH, CITYPERSONS], ids=lambda rules: rules.name)
def test_equals_the_per_box_reference(protocol, monkeypatch):
    monkeypatch.setattr(matching, "_PAIRS_PER_CHUNK", 200)
    class_names = ["person"] if protocol.official else ["person", "bird", "car"]
    subsets = None if protocol.official else [*PLAIN.subsets, CUSTOM]
    for seed in range(40):
        ground_truth, detections = random_scene(seed, image_count=8 + seed, class_names=class_names)
        for result in score(ground_truth, detections, protocol, subsets):
            rules = (protocol.name, result.subset.height, result.subset.visibility)
            expected = []
            for label, name in enumerate(class_names):
                images = reference.to_images(ground_truth, detections, label)
                marks, box_count = reference.outcomes(images, *rules)
                assert (name in result.curves) == (box_count > 0)
                if box_count:
                    curve = result.curves[name]
                    assert (curve.hits.tolist(), curve.box_count) == (marks, box_count), seed
                    expected.append(reference.miss_rate(images, *rules))
            assert result.miss_rate == pytest.approx(np.mean(expected), abs=1e-9), seed


@pytest.mark.parametrize("seed", range(5))
def test_ap50_equals_pycocotools(seed, tmp_path):
    ground_truth, detections = random_scene(seed, class_names=["a", "b"], shared_regions=False)
    write_coco_results(tmp_path / "found.json", detections, ground_truth)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(
            str(write_json(tmp_path / "gt.json", coco_content(ground_truth) | {"info": {}}))
        )
        oracle = COCOeval(coco, coco.loadRes(str(tmp_path / "found.json")), "bbox")
        oracle.evaluate()
        oracle.accumulate()
        oracle.summarize()
    (result,) = score(ground_truth, detections, PLAIN)
    assert result.average_precision == pytest.approx(100 * oracle.stats[1])


def test_a_tie_in_iou_goes_to_the_later_box():
    ground_truth = ground_truth_of([[0, 0, 30, 30], [20, 0, 30, 30]])
    between, on_first, on_second = [10, 0, 30, 30], [0, 0, 30, 30], [20, 0, 30, 30]
    assert hits(ground_truth, detections_of([between, on_first])) == [True, True]
    assert hits(ground_truth, detections_of([between, on_second])) == [True, False]


def test_an_ignore_region_absorbs_many_but_a_counted_box_comes_first():
    ground_truth = ground_truth_of([[0, 0, 300, 300], PERSON], ignored=[True, False])
    half_inside, less_inside = [280, 0, 40, 40], [281, 0, 40, 40]
    detections = detections_of([PERSON, PERSON, half_inside, less_inside])
    assert hits(ground_truth, detections) == [True, False]


def test_citypersons_keeps_the_best_thousand_before_filtering_by_height():
    ground_truth = ground_truth_of([PERSON, PERSON], images=[0, 1], image_count=2)
    tiny = [[0, 0, 2, 5]]
    detections = detections_of(
        [*tiny * 1000, PERSON, *tiny * 999, PERSON], images=[0] * 1001 + [1] * 1000
    )
    (result,) = score(ground_truth, detections, CITYPERSONS, CITYPERSONS.subsets[:1])
    assert result.curves["person"].images.tolist() == [1]
    assert result.miss_rate == pytest.approx(50)


def test_empty_images_count_and_a_point_on_a_reference_is_read():
    detections = detections_of([FAR_AWAY, PERSON])
    scores = [
        score(ground_truth_of([PERSON, [0, 0, 9, 9]], image_count=count), detections, PLAIN)[0]
        for count in (100, 99)
    ]
    assert scores[0].miss_rate == pytest.approx(50)
    assert scores[1].miss_rate == pytest.approx(100 * 0.5 ** (8 / 9))


def test_only_the_plain_protocol_floors_a_perfect_score():
    ground_truth, detections = (
        ground_truth_of([PERSON, FAR_AWAY]),
        detections_of([PERSON, FAR_AWAY]),
    )
    assert score(ground_truth, detections, PLAIN)[0].miss_rate == pytest.approx(25)
    assert score(ground_truth, detections, CALTECH)[0].miss_rate == 0


@pytest.mark.parametrize("protocol", [PLAIN, CALTECH, CITYPERSONS], ids=lambda rules: rules.name)
def test_no_detections_miss_everything(protocol):
    result = score(ground_truth_of([PERSON]), detections_of([]), protocol)[0]
    assert (result.miss_rate, result.average_precision) == (100, 0)


def test_an_empty_subset_is_an_error_unless_it_came_by_default(caplog):
    ground_truth, detections = ground_truth_of([PERSON]), detections_of([PERSON])
    with pytest.raises(InputError, match=r"made-up\.json.*'heavy'.*no counted box"):
        score(ground_truth, detections, CITYPERSONS, CITYPERSONS.resolve_subsets("heavy"))
    with pytest.raises(InputError, match=r"'Reasonable'.*no counted box"):
        score(ground_truth_of([[9, 9, 9, 30]]), detections, CITYPERSONS)
    results = score(ground_truth, detections, CITYPERSONS)
    assert [result.subset.name for result in results] == ["Reasonable", "All"]
    assert "'heavy'" in caplog.text


def test_a_visibility_range_needs_visibilities():
    ground_truth = ground_truth_of([[0, 0, 20, 50]], visibility=[np.nan])
    with pytest.raises(InputError, match="selects by visibility"):
        score(ground_truth, detections_of([]), PLAIN, [CUSTOM])


def test_reference_points_are_a_quarter_decade_apart():
    assert reference_points(0.01, 1)[::4] == (0.01, 0.1, 1)
    assert len(get_protocol("plain", (0.01, 100)).references) == 17
    assert reference_points(0.05, 6)[::4] == (0.05, 0.5, 5)
    assert get_protocol("citypersons", (0.01, 1)).references[1] == 0.0178
    with pytest.raises(InputError, match="FPPI range"):
        get_protocol("plain", (0, 1))


@pytest.mark.parametrize("name", ["heavy", "Occlusion heavy", "Occ=heavy", "Reasonable_occ=heavy"])
def test_subsets_answer_to_the_official_tools_names(name):
    assert CALTECH.resolve_subsets(name) == [replace(CALTECH.subsets[-1], name=name)]
    assert CITYPERSONS.resolve_subsets(name)[0].visibility == (0.2, 0.65)


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        (["tiny"], "no subset 'tiny'.*'Reasonable'"),
        (["All", "All"], "different names"),
        ([{"height": (80, 30)}], "low <= high"),
        ([{"height": 50}], "two numbers"),
        ([{"width": (1, 2)}], "width"),
    ],
)
def test_bad_subsets_are_refused(specs, message):
    with pytest.raises(InputError, match=message):
        CALTECH.resolve_subsets(specs)


def test_memory_is_linear_in_the_detections():
    ground_truth, detections = random_scene(0, image_count=300)
    peaks = []
    for copies in (2, 20):
        many = detections.select(np.tile(np.arange(len(detections.scores)), copies))
        tracemalloc.start()
        score(ground_truth, many, CALTECH)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 12 * peaks[0]


def test_a_quadratic_pile_of_boxes_is_refused():
    pile = [PERSON] * 20_000
    with pytest.raises(InputError, match=r"made-up\.json: 400,000,000 pairs.*limit"):
        score(ground_truth_of(pile), detections_of(pile), PLAIN)
