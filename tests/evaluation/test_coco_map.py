import tracemalloc

import numpy as np
import pytest

from mmxconn.datasets.formats.boxes.box_tables import Detections, GroundTruth
from mmxconn.evaluation import coco_map
from mmxconn.evaluation.coco_map import coco_scores, mean_scores
from tests.evaluation.coco_reference import evaluate


def tables(image_count, class_count, boxes, detections):
    images, labels, shapes, ignored = map(np.array, zip(*boxes, strict=True))
    truth = GroundTruth(
        source="drawn",
        image_ids=range(image_count),
        image_names=[""] * image_count,
        class_names=range(class_count),
        category_ids=range(class_count),
        images=images,
        boxes=shapes.astype(float),
        labels=labels,
        ignored=ignored,
        visibility=np.ones(len(boxes)),
    )
    images, labels, shapes, scores = map(np.array, zip(*detections, strict=True))
    return truth, Detections(
        images=images, labels=labels, boxes=shapes.astype(float), scores=scores
    )


def drawn(seed, image_count=6, class_count=3):
    """On a coarse grid, so that scores, IoUs and areas often tie or lie just on a limit."""
    random = np.random.default_rng(seed)

    def some_box():
        return [*random.integers(0, 8, 2) * 8, *random.choice([0, 16, 32, 40, 64, 96, 128], 2)]

    boxes, detections = [(0, 0, [0, 0, 32, 32], False)], [(1, 0, some_box(), 0.5)]
    for image in range(image_count):
        for _ in range(random.integers(6)):
            is_ignored, box = random.random() < 0.25, some_box()
            label = int(random.integers(-is_ignored, class_count))
            boxes.append((image, label, box, is_ignored))
            for _ in range(random.integers(4)):
                moved = np.maximum(box + random.integers(-1, 2, 4) * random.choice([0, 1.3, 8]), 0)
                detections.append((image, max(label, 0), list(moved), random.integers(8) / 8))
        is_crowded = random.random() < 0.1  # COCO takes an image's best 100 of a class
        for _ in range(130 if is_crowded else random.integers(5)):
            label = 0 if is_crowded else int(random.integers(class_count))
            detections.append((image, label, some_box(), random.integers(8) / 8))
    return image_count, class_count, boxes, detections


@pytest.mark.parametrize("seed", range(40))
def test_it_equals_pycocotools_on_the_whole_set(seed, monkeypatch):
    monkeypatch.setattr(coco_map, "_IMAGES_AT_ONCE", 4)
    means, by_label = evaluate(*(scene := drawn(seed)))
    scores = coco_scores(*tables(*scene))
    assert mean_scores(scores.values()) == pytest.approx(means, abs=1e-9)
    quick = mean_scores(coco_scores(*tables(*scene), by_size=False).values())
    assert quick == pytest.approx({key: means[key] for key in ("mAP", "mAP_50", "mAP_75")})
    for label, expected in enumerate(by_label):
        assert scores.get(label, {}) == pytest.approx(expected, abs=1e-9)


def test_no_detections_score_zero():
    truth, detections = tables(*drawn(0))
    means = mean_scores(coco_scores(truth, detections.select(np.zeros(0, int))).values())
    assert means["mAP"] == means["mAP_50"] == 0


def test_memory_does_not_grow_with_images_times_classes():
    boxes = [(n * 600, n, [0, 0, 50, 50], False) for n in range(150)]
    detections = [(n, n % 150, [100, 0, 50, 50], 0.1) for n in range(100_000)]
    detections += [(image, label, box, 0.9) for image, label, box, _ in boxes]
    truth, found = tables(100_000, 150, boxes, detections)
    tracemalloc.start()
    scores = coco_scores(truth, found)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mean_scores(scores.values())["mAP"] == pytest.approx(100) and peak < 5e6
