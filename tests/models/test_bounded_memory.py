"""No tensor grows with the product of priors and boxes, or with a large image's pixels."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from mmxconn.evaluation.metrics.building import build_metric
from tests.heads import DETECTORS, SEGMENTERS, model_with
from tests.pretend_gpus import pretend_gpus
from tests.tiny_model import batch, boxes, losses_of, sample


class LargestTensor(TorchDispatchMode):
    """The size of the largest that was newly made."""

    bytes = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        given, made = (
            {x.untyped_storage().data_ptr(): x for x in tree_flatten(each)[0] if torch.is_tensor(x)}
            for each in ((args, kwargs), result)
        )
        for address in made.keys() - given.keys():
            self.bytes = max(self.bytes, made[address].untyped_storage().nbytes())
        return result


@pytest.mark.parametrize(
    "head", ["FCOSHead", "ATSSHead", "CascadeRoIHead", "ChainedCascadeRoIHead"]
)
def test_a_crowd_is_matched_in_parts(head, monkeypatch):
    monkeypatch.setattr("mmxconn.compat.assigner._PAIRS_AT_ONCE", 2**15)
    model = model_with(DETECTORS[head])
    image, data = sample(size=(128, 128))
    for field in ("gt_instances", "ignored_instances"):
        corners = torch.rand(600, 2) * 110
        setattr(data, field, boxes(*torch.cat([corners, corners + 17], dim=1).tolist()))
    with LargestTensor() as largest:
        loss, _ = model.parse_losses(losses_of(model, (image, data)))
    # Four floats a pair. All of the 336 or 672 priors at once would take 1.6 to 3.2 MB.
    assert loss.isfinite() and largest.bytes <= 2**15 * 16


@torch.no_grad()
def test_a_large_image_costs_a_byte_a_pixel(monkeypatch):
    monkeypatch.setattr("mmxconn.models.branches.label_map._INT64_PIXELS", 2**18)
    monkeypatch.setattr("mmxconn.models.branches.label_map._VALUES_AT_ONCE", 2**17)
    tiling = dict(max_pixels=256**2, size=256, overlap=64, grid=32)
    model = model_with(DETECTORS["ChainedCascadeRoIHead"], SEGMENTERS["FCNHead"], tiling=tiling)
    data = batch(sample(size=(900, 1200)))
    with LargestTensor() as largest:
        (result,) = model.eval().val_step(data)
    assert result.pred_sem_seg.shape == (900, 1200) and len(result.pred_instances)
    assert largest.bytes == 900 * 1200


def test_iou_of_a_large_image_is_counted_in_parts(monkeypatch):
    monkeypatch.setattr("mmxconn.compat.iou_metric._PIXELS_AT_ONCE", 1000)
    metric = build_metric(dict(type="mmseg.IoUMetric"), "land", dict(classes=["a", "b"]))
    predicted, true = torch.zeros(2, 1, 200, 200, dtype=torch.uint8)
    predicted[:, :100], true[:, :50], true[:, 190:] = 1, 1, 255
    labels = dict(pred_sem_seg=dict(data=predicted), gt_sem_seg=dict(data=true))
    with LargestTensor() as largest:
        metric.process({}, [labels])
    intersection, union, _, _ = metric.areas(metric.results[0])
    assert (intersection / 200).tolist() == [90, 50] and (union / 200).tolist() == [140, 100]
    assert largest.bytes <= 8000


@pytest.mark.parametrize(
    "head", ["FCOSHead", "GFLHead", "StandardRoIHead", "ChainedCascadeRoIHead"]
)
def test_work_in_parts_and_unknown_classes_mix_no_devices(head, monkeypatch):
    monkeypatch.setattr("mmxconn.compat.assigner._PAIRS_AT_ONCE", 100)
    monkeypatch.setattr("mmxconn.models.branches.label_map._VALUES_AT_ONCE", 2**14)
    tiling = dict(max_pixels=64**2, size=128, overlap=64, grid=32)
    parts = DETECTORS[head], SEGMENTERS["FCNHead"]
    model = model_with(*parts, tiling=tiling, partly_labelled_classes=True)
    image, data = sample(size=(64, 64))
    data.gt_instances = data.ignored_instances = boxes([4, 4, 30, 30], [30, 30, 60, 60])
    data.set_metainfo(dict(known_classes=(True, False, False)))
    with pretend_gpus():
        losses_of(model.cuda(), (image, data))
        with torch.no_grad():
            (result,) = model.eval().test_step(batch(sample(size=(120, 150))))
        assert result.pred_sem_seg.data.is_cuda and result.pred_instances.bboxes.is_cuda
