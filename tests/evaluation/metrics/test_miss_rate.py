import json
import multiprocessing
from datetime import timedelta

import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.dataset import DefaultSampler
from mmengine.evaluator import Evaluator
from mmengine.structures import InstanceData

from mmxconn.apis.score_results import score_results
from mmxconn.errors import InputError
from mmxconn.evaluation import MissRate
from mmxconn.evaluation.loading import load_detections, load_ground_truth
from mmxconn.evaluation.protocols import PLAIN
from mmxconn.evaluation.scoring import score
from tests.evaluation.scenes import (
    FAR_AWAY,
    PERSON,
    SMALL_CALTECH_MISS_RATE,
    coco_content,
    detections_of,
    ground_truth_of,
    random_scene,
    write_json,
    write_small_caltech,
)

CLASSES = ["person", "bird"]


def instances(boxes, rows, **columns):
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    fields = {"bboxes": corners, **columns}
    return InstanceData(**{name: torch.from_numpy(values[rows]) for name, values in fields.items()})


def samples_of(truth, found):
    return [
        DetDataSample(
            metainfo={"img_id": image_id, "img_path": f"data/{truth.image_names[image]}"},
            pred_instances=instances(
                found.boxes, found.images == image, scores=found.scores, labels=found.labels
            ),
            gt_instances=instances(
                truth.boxes, (truth.images == image) & ~truth.ignored, labels=truth.labels
            ),
            ignored_instances=instances(
                truth.boxes, (truth.images == image) & truth.ignored, labels=truth.labels
            ),
        )
        for image, image_id in enumerate(truth.image_ids)
    ]


def evaluate(samples, *, meta=None, batch_size=4, size=None, **options):
    evaluator = Evaluator({"type": "mmxconn.MissRate", **options})
    evaluator.dataset_meta = {"classes": CLASSES, **(meta or {})}
    for start in range(0, len(samples), batch_size):
        evaluator.process(samples[start : start + batch_size])
    return evaluator.evaluate(size or len(samples))


@pytest.mark.parametrize("seed", range(3))
def test_any_batch_size_or_order_gives_the_scorers_plain_numbers(seed):
    scene = random_scene(seed, class_names=CLASSES)
    samples = samples_of(*scene)
    metrics = evaluate(samples, batch_size=1)
    (expected,) = score(*scene, PLAIN)
    assert metrics["miss_rate"] == expected.miss_rate
    assert metrics["AP50"] == expected.average_precision
    assert metrics["bird_miss_rate"] == expected.class_miss_rates()["bird"]
    assert {type(value) for value in metrics.values()} == {int, float}
    assert evaluate(samples[::-1], batch_size=5) == metrics


def evaluate_as_rank(rank, folder, samples):
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", timedelta(seconds=60), world_size=3, rank=rank
    )
    own = [samples[index] for index in DefaultSampler(samples, shuffle=False)]
    metrics = evaluate(own, size=len(samples), collect_dir=str(folder / "parts"))
    write_json(folder / f"{rank}.json", metrics)


def test_three_ranks_that_repeat_images_score_as_one(tmp_path):
    samples = samples_of(*random_scene(0, image_count=10, class_names=CLASSES))
    # Forked, as a fresh process would spend seconds importing torch.
    ranks = [
        multiprocessing.get_context("fork").Process(
            target=evaluate_as_rank, args=(rank, tmp_path, samples), daemon=True
        )
        for rank in range(3)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(90)
    for rank in range(3):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == evaluate(samples)


def test_an_annotation_file_is_matched_by_file_and_class_names(tmp_path):
    truth, found = random_scene(1, class_names=CLASSES, shared_regions=False)
    content = coco_content(truth)
    content["categories"].insert(0, {"id": 9, "name": "kite"})
    for entry in content["images"]:
        entry["id"] += 1
    for entry in content["annotations"]:
        entry["image_id"] += 1
    path = write_json(tmp_path / "gt.json", content)
    samples = samples_of(truth, found)
    metrics = evaluate(samples, ann_file=path, outfile_prefix=tmp_path / "out/found")
    assert metrics == evaluate(samples)
    rescored = score_results(path, [tmp_path / "out/found.json"])
    assert rescored.miss_rates == {"found": {"All": metrics["miss_rate"]}}


def test_own_subsets_classes_and_interval():
    samples = samples_of(*random_scene(2, class_names=CLASSES))
    options = {"classes": ["bird"], "fppi_range": (0.01, 100), "prefix": "zoo"}
    tall = {"name": "tall ones", "height": (50, None)}
    metrics = evaluate(samples, subsets=["All", tall], bootstrap_resamples=100, **options)
    assert metrics["zoo/miss_rate_low"] < metrics["zoo/miss_rate"] < metrics["zoo/miss_rate_high"]
    assert metrics["zoo/miss_rate"] < evaluate(samples)["bird_miss_rate"]
    assert metrics["zoo/AP50"] == evaluate(samples)["bird_AP50"]
    alone = evaluate(samples, subsets=tall, **options)
    assert metrics["zoo/tall_ones_miss_rate"] == alone["zoo/miss_rate"]


def test_caltech_scores_the_frames_given_and_writes_the_official_format(tmp_path):
    annotations, mine = write_small_caltech(tmp_path)
    truth = load_ground_truth(annotations)
    samples = samples_of(truth, load_detections(mine, truth))
    options = {"protocol": "caltech", "meta": {"ann_file": str(annotations)}}
    metrics = evaluate(samples, outfile_prefix=tmp_path / "out", **options)
    assert metrics["miss_rate"] == pytest.approx(SMALL_CALTECH_MISS_RATE)
    assert (metrics["images"], metrics["counted_boxes"]) == (5, 3)
    rescored = score_results(annotations, [tmp_path / "out"]).miss_rates["out"]
    assert rescored["Reasonable"] == metrics["miss_rate"]

    samples[0].set_metainfo({"img_id": 7, "img_path": "frames/set06_V000_I00028.jpg"})
    held_out = evaluate(samples[:1], **options)
    assert (held_out["images"], held_out["counted_boxes"], held_out["miss_rate"]) == (1, 1, 0)


def test_citypersons_equals_the_official_script(real_data):
    folder = real_data / "citypersons"
    truth = load_ground_truth(folder / "val_gt.json")
    samples = samples_of(truth, load_detections(folder / "val_detections.json", truth))
    metrics = evaluate(samples, protocol="citypersons", ann_file=folder / "anno_val.mat")
    keys = ("miss_rate", "small_miss_rate", "heavy_miss_rate", "All_miss_rate")
    assert [round(metrics[key], 4) for key in keys] == [15.3075, 19.2634, 42.7679, 42.5190]


def test_format_only_needs_no_labels_and_writes_only_people(tmp_path):
    found = detections_of([PERSON, FAR_AWAY], images=[1, 1], labels=[1, 0], scores=[0.5, 0.4])
    samples = samples_of(ground_truth_of([PERSON], image_count=2), found)
    for sample in samples:
        del sample.gt_instances
    options = {"protocol": "citypersons", "meta": {"classes": ["car", "pedestrian"]}}
    assert evaluate(samples, format_only=True, outfile_prefix=tmp_path / "test", **options) == {}
    assert json.loads((tmp_path / "test.json").read_text()) == [
        {"image_id": 2, "category_id": 1, "bbox": PERSON, "score": 0.5}
    ]


def test_half_precision_and_mmdets_box_type():
    (sample,) = samples_of(ground_truth_of([PERSON, FAR_AWAY]), detections_of([PERSON]))
    sample.pred_instances.bboxes = sample.pred_instances.bboxes.bfloat16()
    sample.gt_instances.bboxes = HorizontalBoxes(sample.gt_instances.bboxes)
    assert evaluate([sample])["miss_rate"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sample: sample.pred_instances.scores.fill_(torch.nan), "the score is NaN"),
        (lambda sample: sample.pred_instances.bboxes[:, 2].zero_(), "negative width"),
        (lambda sample: sample.pred_instances.labels.fill_(5), "a prediction has label 5"),
        (lambda sample: sample.gt_instances.labels.fill_(5), "a box has label 5"),
        (lambda sample: sample.gt_instances.pop("bboxes"), "no ground truth"),
        (
            lambda sample: sample.set_metainfo({"ori_shape": (90, 200), "scale_factor": (2, 2)}),
            "LoadAnnotations after Resize",
        ),
    ],
)
def test_a_bad_sample_is_named(spoil, cause):
    (sample,) = samples_of(ground_truth_of([PERSON]), detections_of([PERSON]))
    spoil(sample)
    with pytest.raises(InputError, match=rf"image 1 \(data/0\.jpg\).*{cause}"):
        evaluate([sample])


def test_the_samples_must_fit_the_annotations(tmp_path):
    path = write_json(tmp_path / "gt.json", coco_content(ground_truth_of([PERSON])))
    samples = samples_of(ground_truth_of([PERSON], image_count=2), detections_of([]))
    with pytest.raises(InputError, match=r"gt\.json: image 2 .* is not in the ground truth"):
        evaluate(samples, ann_file=path)
    with pytest.raises(InputError, match="tested twice"):
        evaluate(samples[:1] * 2, ann_file=path)
    with pytest.raises(InputError, match=r"has the classes \['person'\], not \['cat'\]"):
        evaluate(samples[:1], ann_file=path, meta={"classes": ["cat"]})
    with pytest.raises(InputError, match="needs an ann_file"):
        evaluate(samples, protocol="caltech")
    with pytest.raises(InputError, match="the class 'bird' has no box"):
        evaluate(samples, classes=CLASSES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"protocol": "kitti"}, "unknown protocol"),
        ({"subsets": ["Reasonable"]}, "plain protocol has no subset"),
        ({"ann_file": "nowhere.json"}, "no such file"),
        ({"format_only": True}, "needs an outfile_prefix"),
    ],
)
def test_bad_settings_fail_before_the_test_runs(options, cause):
    with pytest.raises(InputError, match=cause):
        MissRate(**options)
