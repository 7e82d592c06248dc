from fractions import Fraction

import numpy as np
import pytest
import torch
from mmseg.evaluation import IoUMetric
from PIL import Image

from mmxconn.errors import InputError
from mmxconn.evaluation import DetectionRate

META = {"classes": ["road", "person", "bird"]}


def sample_of(truth, prediction, **meta):
    return {
        "gt_sem_seg": {"data": torch.tensor(np.array([truth], dtype=np.int64))},
        "pred_sem_seg": {"data": torch.tensor(np.array([prediction], dtype=np.int64))},
        **meta,
    }


def evaluate(samples, metric=None, **options):
    metric = metric or DetectionRate(**options)
    metric.dataset_meta = META
    metric.process({}, samples)
    return metric.evaluate(len(samples))


def components(mask):
    """Flood-fill a mask's 8-connected parts, as sets of pixels."""
    remaining = set(zip(*np.nonzero(mask), strict=True))
    while remaining:
        part = [remaining.pop()]
        for row, column in part:
            touching = {(row + i, column + j) for i in (-1, 0, 1) for j in (-1, 0, 1)} & remaining
            remaining -= touching
            part.extend(touching)
        yield part


@pytest.mark.parametrize("seed", range(8))
def test_equals_a_per_pixel_reference_and_mmsegs_iou(seed):
    generator = np.random.default_rng(seed)
    truths = generator.choice([0, 1, 2, 255], (3, 14, 17), p=[0.5, 0.3, 0.1, 0.1])
    predictions = generator.choice(3, truths.shape, p=[0.3, 0.5, 0.2])
    samples = list(map(sample_of, truths, predictions))
    min_height = seed % 4
    metrics = evaluate(samples, classes=["person"], min_height=min_height)

    shares = [
        Fraction(sum(int(prediction[pixel] == 1) for pixel in part), len(part))
        for truth, prediction in zip(truths, predictions, strict=True)
        for part in components(truth == 1)
        if np.ptp([row for row, _ in part]) + 1 >= min_height
    ]
    rates = [100 * np.mean([share >= Fraction(t, 10) for share in shares]) for t in range(1, 10)]
    assert [metrics[f"person_detection_rate_0.{t}"] for t in range(1, 10)] == pytest.approx(rates)
    assert metrics["person_detection_rate"] == pytest.approx(np.mean(rates))
    assert metrics["person_instances"] == len(shares)
    assert {type(value) for value in metrics.values()} == {int, float}

    every_class = evaluate(samples, classes=META["classes"])
    mean_iou = np.mean([every_class[f"{name}_IoU"] for name in META["classes"]])
    assert mean_iou == pytest.approx(evaluate(samples, IoUMetric())["mIoU"], abs=0.006)


def test_three_of_ten_pixels_pass_three_tenths():
    metrics = evaluate([sample_of([[1] * 10], [[1] * 3 + [0] * 7])])
    assert (metrics["person_detection_rate_0.3"], metrics["person_detection_rate_0.4"]) == (100, 0)


def test_cityscapes_ids_part_neighbours_and_leave_out_crowds(tmp_path):
    path = tmp_path / "ulm_gtFine_instanceIds.png"
    Image.fromarray(np.uint16([[24000, 24000, 25000, 24, 7, 33000]])).save(path)
    masks = [[1, 1, 1, 1, 0, 2]], [[1, 1, 0, 0, 0, 0]]
    stock_meta = {"seg_map_path": str(tmp_path / "ulm_gtFine_labelTrainIds.png")}
    for meta in ({"instance_map_path": path}, stock_meta):
        metrics = evaluate([sample_of(*masks, **meta)])
        assert (metrics["person_instances"], metrics["person_detection_rate_0.9"]) == (2, 50)

    path.unlink()
    with pytest.raises(InputError, match=r"instanceIds\.png: .*use_instance_ids=False"):
        evaluate([sample_of(*masks, **stock_meta)])
    by_components = evaluate([sample_of(*masks, **stock_meta)], use_instance_ids=False)
    assert by_components["person_instances"] == 1


def test_other_instance_maps_count_from_one_and_must_fit(tmp_path):
    path = tmp_path / "mask.png"
    Image.fromarray(np.uint8([[1, 2, 0]])).save(path)
    sample = sample_of([[1, 1, 0]], [[1, 0, 0]], instance_map_path=path)
    assert evaluate([sample])["person_detection_rate"] == 50
    with pytest.raises(InputError, match=r"mask\.png: .*\(1, 3\).*\(1, 2\)"):
        evaluate([sample_of([[1, 1]], [[1, 0]], instance_map_path=path)])


def test_bad_input_is_named():
    with pytest.raises(InputError, match="no class 'cat'"):
        evaluate([sample_of([[1]], [[1]])], classes="cat")
    with pytest.raises(InputError, match="no 'person' instance of 2 px or taller"):
        evaluate([sample_of([[1]], [[1]])], min_height=2)
    with pytest.raises(InputError, match=r"a\.jpg: the prediction's size is \(1, 2\)"):
        evaluate([sample_of([[1]], [[1, 1]], img_path="a.jpg")])
