import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData, PixelData

from mmxconn.models import LightBoxHead
from mmxconn.models.branches.segmentation import _at_half_size
from mmxconn.models.heads import assignment
from mmxconn.models.heads.assignment import assign
from tests.models.test_bounded_memory import LargestTensor

STRIDES, SIDE = (8, 16, 32), 128


def objects(*rows):
    table = torch.tensor(rows, dtype=torch.float).view(-1, 5)
    return InstanceData(bboxes=table[:, :4], labels=table[:, 4].long())


def head_and_outputs(images):
    limits = ConfigDict(score_thr=0.3, nms=dict(type="nms", iou_threshold=0.5), max_per_img=9)
    head = LightBoxHead(num_classes=3, in_channels=4, strides=STRIDES, test_cfg=limits)
    logits, logs = (
        [torch.full((images, depth, SIDE // s, SIDE // s), v, requires_grad=True) for s in STRIDES]
        for depth, v in ((3, -4.0), (4, 0.7))
    )
    return head, logits, logs


def losses(head, logits, logs, truth, *rest):
    distances = [level.exp() * stride for level, stride in zip(logs, STRIDES, strict=True)]
    return sum(head.loss_by_feat(logits, distances, truth, [], *rest).values()), distances


def test_the_loss_leads_to_the_true_boxes_of_every_size():
    truth = objects((13, 13, 19, 19, 0), (40, 8, 70, 60, 1), (4, 30, 124, 126, 2))
    head, logits, logs = head_and_outputs(1)
    optimiser = torch.optim.Adam(
        [dict(params=logits, lr=0.3), dict(params=logs, lr=0.05)], betas=(0.9, 0.9)
    )
    for _ in range(150):
        optimiser.zero_grad()
        loss, distances = losses(head, logits, logs, [truth])
        loss.backward()
        optimiser.step()
    metas = [dict(img_shape=(SIDE, SIDE))]
    (found,) = head.predict_by_feat(logits, distances, batch_img_metas=metas)
    best = found[[found.labels.tolist().index(label) for label in range(3)]]
    torch.testing.assert_close(best.bboxes, truth.bboxes, atol=3, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_an_images_assignment_does_not_depend_on_its_batch(seed, monkeypatch):
    random = torch.Generator().manual_seed(seed)
    head, logits, _ = head_and_outputs(1)
    sizes = [level.shape[2:] for level in logits]
    cells = torch.cat(head.prior_generator.grid_priors(sizes, device="cpu", with_stride=True))
    scores = torch.randn(3, len(cells), 3, generator=random)
    sides = torch.rand(3, len(cells), 4, generator=random) * 40
    boxes = cells[:, [0, 1, 0, 1]] + sides * torch.tensor([-1, -1, 1, 1])
    corners = torch.rand(7, 2, 2, generator=random).sort(dim=1).values.flatten(1) * SIDE
    every = InstanceData(bboxes=corners, labels=torch.arange(7) % 3)
    batch = [every[:0], every[:1], every[1:]]
    together = assign(cells, scores, boxes, batch)
    assert together.is_object.any(dim=1).tolist() == [False, True, True]
    monkeypatch.setattr(assignment, "_PAIRS_AT_ONCE", 2 * len(cells))  # nor on the boxes' groups
    for row, own in enumerate(batch):
        alone = assign(cells, scores[[row]], boxes[[row]], [own])
        assert torch.equal(chosen := alone.is_object[0], together.is_object[row])
        assert torch.equal(alone.boxes[0, chosen], together.boxes[row, chosen])
        assert torch.equal(alone.labels[0, chosen], together.labels[row, chosen])


def test_absence_is_taught_neither_in_ignore_regions_nor_of_unknown_classes():
    head, logits, logs = head_and_outputs(2)
    ignored = [objects((0, 0, 64, SIDE, 0)), None]
    unknown = torch.tensor([[False] * 3, [False, True, False]])
    truth = [objects(), objects((40, 40, 80, 80, 1))]
    losses(head, logits, logs, truth, ignored, unknown)[0].backward()
    first, second = logits[0].grad
    assert (first[..., :8] == 0).all() and (first[..., 8:] > 0).all()
    assert (second[[0, 2]] > 0).all() and (second[1] <= 0).all() and (second[1] < 0).any()


def test_a_crowd_of_ignore_regions_is_read_in_parts(monkeypatch):
    monkeypatch.setattr(assignment, "_PAIRS_AT_ONCE", 2**15)
    head, logits, logs = head_and_outputs(1)
    ignored = objects(*[(0, 0, 32, SIDE, 0)] * 2000, (32, 0, 64, SIDE, 0))
    with LargestTensor() as largest:
        losses(head, logits, logs, [objects()], [ignored])[0].backward()
    assert largest.bytes <= 2**15  # all pairs at once are twenty times as many
    assert (logits[0].grad[..., :8] == 0).all() and (logits[0].grad[..., 8:] > 0).all()


@pytest.mark.parametrize("side", [16, 18, 19])
def test_halved_masks_are_not_shifted(side):
    sample = DetDataSample(gt_sem_seg=PixelData(data=torch.arange(side).expand(1, side, side)))
    (halved,) = _at_half_size([sample])
    assert halved.gt_sem_seg.shape == ((side + 1) // 2,) * 2
    centres = halved.gt_sem_seg.data[0, :8, :8].float().mean(dim=0)
    assert centres.tolist() == [2 * cell + 0.5 for cell in range(8)]
