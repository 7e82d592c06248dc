"""mmseg's and mmdet's metrics, as a source builds them."""

import pytest
import torch
from mmseg.evaluation import IoUMetric

from mmxconn.errors import InputError
from mmxconn.evaluation.metrics.building import build_metric


@pytest.mark.parametrize("seed", range(5))
def test_iou_is_mmsegs_and_keeps_only_an_images_own_classes(seed):
    random, info = torch.Generator().manual_seed(seed), dict(classes=list(map(str, range(150))))
    maps = torch.randint(3, (6, 2, 1, 9, 9), generator=random) + torch.arange(6).view(6, 1, 1, 1, 1)
    maps[:, 1, :, 0] = 255
    samples = [dict(pred_sem_seg=dict(data=p), gt_sem_seg=dict(data=t)) for p, t in maps]
    settings = dict(iou_metrics=["mIoU", "mFscore"])
    own, stock = (
        build_metric(dict(type="mmseg.IoUMetric", **settings), "", info),
        IoUMetric(**settings),
    )
    stock.dataset_meta = info
    for metric in (own, stock):
        metric.process({}, samples[:4])
        metric.process({}, samples[4:])
    assert own.compute_metrics(own.results) == stock.compute_metrics(stock.results)
    assert max(result.nbytes for result in own.results) <= 60
    predicted, true = (maps[:, side, :, 1:] == 4 for side in (0, 1))
    expected = 100 * float((predicted & true).sum() / (predicted | true).sum())
    assert own.by_class["4"]["IoU"] == pytest.approx(expected, abs=0.006)
    assert own.by_class["149"] == {}


def test_cocometric_takes_a_region_of_no_class_as_a_crowd_of_each():
    boxes = torch.tensor(
        [[0.0, 0, 40, 40], [50, 0, 90, 40], [100, 10, 120, 30], [130, 10, 150, 30]]
    )
    scores, labels = torch.tensor([0.1, 0.1, 0.9, 0.9]), torch.tensor([0, 1, 0, 1])
    sample = dict(
        img_id="a",
        ori_shape=(50, 200),
        pred_instances=dict(bboxes=boxes, scores=scores, labels=labels),
        gt_instances=dict(bboxes=boxes[:2], labels=labels[:2]),
        ignored_instances=dict(bboxes=[[95, 0, 200, 50]], labels=[-1]),
    )
    metric = build_metric(dict(type="mmdet.CocoMetric"), "", dict(classes=["cat", "dog"]))
    for regions, expected in ((sample["ignored_instances"], 1), ({}, 0.5)):  # no truth is kept
        metric.process({}, [{**sample, "ignored_instances": regions}])
        assert metric.evaluate(1)["bbox_mAP"] == expected


def test_cocometric_refuses_instance_masks():
    with pytest.raises(InputError, match="'segm' needs instance masks"):
        build_metric(dict(type="mmdet.CocoMetric", metric="segm"), "", {})
