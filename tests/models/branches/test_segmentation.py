import math

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import PixelData

from mmxconn.models.branches.label_map import label_map
from tests.heads import SEGMENTERS, model_with
from tests.tiny_model import batch, losses_of, sample

PROBABILITIES = [0.1, 0.2, 0.3, 0.4]
GROUPS = ((0, 1), (1, 2, 3), (0, 1, 2, 3))  # the labels 4, 5 and 6


def loss_and_gradient(labels, groups, loss):
    """Of one row of pixels for each image, all with `PROBABILITIES`."""
    head = dict(SEGMENTERS["FCNHead"]["decode_head"], loss_decode=loss)
    branch = model_with(dict(decode_head=head)).branches["seg"]
    logits = torch.tensor(PROBABILITIES).log()[:, None, None]
    logits = logits.repeat(len(labels), 1, 1, len(labels[0])).requires_grad_()
    samples = [
        DetDataSample(
            gt_sem_seg=PixelData(data=torch.tensor([[row]])), metainfo=dict(label_groups=own)
        )
        for row, own in zip(labels, groups, strict=True)
    ]
    (value,) = (v for k, v in branch.loss((), samples, lambda *_: logits).items() if "loss" in k)
    value.backward()
    return value.item(), logits.grad[:, :, 0].transpose(1, 2)


@pytest.mark.parametrize(
    "loss",
    [
        dict(type="mmxconn.PixelCrossEntropyLoss"),
        dict(type="mmseg.CrossEntropyLoss", avg_non_ignore=True),
    ],
)
def test_a_groups_loss_is_on_its_summed_probability(loss):
    value, gradient = loss_and_gradient([[2, 4, 5, 255, 6]], [GROUPS], loss)
    assert value == pytest.approx(-(math.log(0.3) + math.log(0.3) + math.log(0.9)) / 3)
    # Each probability, less its share of the group's: the members keep their proportions.
    expected = torch.tensor([0.1 - 1 / 3, 0.2 - 2 / 3, 0.3, 0.4]) / 3
    torch.testing.assert_close(gradient[0, 1], expected)
    assert not gradient[0, 3:].any()


def test_each_image_has_its_own_groups_and_a_group_weighs_as_its_likeliest_class():
    loss = dict(type="mmxconn.PixelCrossEntropyLoss", class_weight=[1, 2, 3, 4])
    value, _ = loss_and_gradient([[4], [4], [0]], [GROUPS, ((2, 3),), ()], loss)
    assert value == pytest.approx(-(2 * math.log(0.3) + 4 * math.log(0.7) + math.log(0.1)) / 7)


@pytest.mark.parametrize("head", SEGMENTERS)
def test_any_head_learns_from_groups_and_unused_ones_change_nothing(head):
    model = model_with(SEGMENTERS[head]).eval()
    pair = [sample("seg", size=(32, 48)) for _ in range(2)]
    plain = losses_of(model, *pair)
    for _, each in pair:
        each.set_metainfo(dict(label_groups=GROUPS))
    torch.testing.assert_close(losses_of(model, *pair), plain)
    for _, each in pair:
        each.gt_sem_seg.data[each.gt_sem_seg.data < 2] = 4
    grouped = losses_of(model, *pair)
    assert all(grouped[name] < plain[name] for name in plain if name.endswith("loss_ce"))
    model.parse_losses(grouped)[0].backward()
    assert model.decode_head.conv_seg.weight.grad.isfinite().all()


def test_with_a_size_divisor_labels_lie_where_they_would_in_the_padded_image():
    grey = dict(type="MultiTaskDataPreprocessor", mean=(9, 9, 9))
    model = model_with(SEGMENTERS["UPerHead"], size_divisor=16, data_preprocessor=grey).eval()
    odd, whole = sample(size=(35, 50)), sample(size=(48, 64))
    whole[0].fill_(9)[:, :35, :50] = odd[0]
    found, expected = (model.test_step(batch(each))[0].pred_sem_seg.data for each in (odd, whole))
    assert len(found.unique()) > 1
    assert torch.equal(found, expected[:, :35, :50])


def test_doubtful_pixels_can_stay_unlabelled():
    logits = torch.tensor([[0.1, 0.3], [0.85, 0.3], [0.05, 0.4]]).log()[:, None] + 5
    assert label_map(logits, [(1, 2)], False, least_probability=0.8).tolist() == [[[1, 255]]]


def test_padded_tiles_make_a_whole_label_map():
    tiling = dict(max_pixels=1, size=256, overlap=128)
    tiled, whole = (
        model_with(SEGMENTERS["FCNHead"], size_divisor=32, tiling=each).eval()
        for each in (tiling, None)
    )
    for model in (tiled, whole):  # without statistics of the whole map, a tile's labels are local
        model.decode_head.convs = torch.nn.Conv2d(8, 4, 1)
        model.decode_head.concat_input = False
    tiled.load_state_dict(whole.state_dict())
    image = sample(size=(80, 336))
    found, expected = (
        m.test_step(batch(image))[0].pred_sem_seg.data.clone() for m in (tiled, whole)
    )
    assert len(expected.unique()) > 1
    assert torch.equal(found[:, :72, :328], expected[:, :72, :328])


def test_the_dice_term_is_a_mean_over_the_classes_that_the_batch_has():
    loss = dict(type="mmxconn.PixelCrossEntropyLoss", dice_weight=2)
    value, _ = loss_and_gradient([[0, 3, 3, 255]], [()], loss)
    entropy = -(math.log(0.1) + 2 * math.log(0.4)) / 3
    scores = (2 * 0.1 + 1) / (0.3 + 1 + 1), (2 * 0.8 + 1) / (1.2 + 2 + 1)
    assert value == pytest.approx(entropy + 2 * (1 - sum(scores) / 2))


def test_a_head_with_one_logit_labels_by_its_threshold():
    head = dict(SEGMENTERS["FCNHead"]["decode_head"], out_channels=1, threshold=0.3)
    branch = model_with(dict(decode_head=head), classes=dict(seg=["land", "sea"])).branches["seg"]
    logits, (_, data) = torch.tensor([[[[0.1, 0.29, 0.31, 0.9]]]]).logit(), sample(size=(1, 4))
    branch.predict(branch.outputs((), lambda *_: logits), [data])
    assert data.pred_sem_seg.data.tolist() == [[[0, 0, 1, 1]]]
