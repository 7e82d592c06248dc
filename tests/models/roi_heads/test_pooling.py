import pytest
import torch
from mmcv.ops import RoIAlign
from mmdet.models.roi_heads import SingleRoIExtractor

from mmxconn.models.roi_heads.pooling import RoIPooler


def random_rois(count, images, reach):
    """Some lie partly or wholly outside the image."""
    corners = torch.rand(count, 2) * reach * 1.5 - reach / 2
    sides = torch.rand(count, 1) ** 2 * reach * (0.5 + torch.rand(count, 2))
    return torch.cat([torch.randint(images, (count, 1)), corners, corners + sides], dim=1)


def assert_same_values_and_gradients(got, expected, maps):
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad(each, maps, weights) for each in (got, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("size", "context"), [((14, 14), 0), ((7, 3), 0.5), ((1, 2), 1.7)])
def test_equals_mmcv_on_the_enlarged_region(size, context):
    """mmcv's operator is the compiled one wherever that is installed."""
    torch.manual_seed(0)
    maps, rois = [torch.randn(2, 3, 9, 12, requires_grad=True)], random_rois(60, 2, 190)
    pool = RoIPooler(maps=maps, strides=[16], image_shapes=[(144, 192)] * 2)
    centres, halves = (rois[:, 1:3] + rois[:, 3:]) / 2, (rois[:, 3:] - rois[:, 1:3]) / 2
    halves = halves * (1 + context)
    enlarged = torch.cat([rois[:, :1], centres - halves, centres + halves], dim=1)
    expected = RoIAlign(size, 1 / 16, sampling_ratio=2)(maps[0], enlarged)
    assert_same_values_and_gradients(pool(rois, size, context), expected, maps)


def test_equals_mmdet_on_a_pyramid():
    torch.manual_seed(0)
    strides = [4, 8, 16, 32]
    maps = [torch.randn(2, 2, 512 // s, 640 // s, requires_grad=True) for s in strides]
    rois = random_rois(80, 2, 600)
    stock = SingleRoIExtractor(dict(type="RoIAlign", output_size=3, sampling_ratio=2), 2, strides)
    assert stock.map_roi_levels(rois, 4).unique().tolist() == [0, 1, 2, 3]
    pool = RoIPooler(maps=maps, strides=strides, image_shapes=[(512, 640)] * 2)
    assert_same_values_and_gradients(pool(rois, (3, 3), 0), stock(maps, rois), maps)


def test_context_beyond_the_border_is_zero_and_not_clipped():
    pool = RoIPooler(maps=[torch.ones(1, 1, 8, 8)], strides=[8], image_shapes=[(64, 64)])
    bins = pool(torch.tensor([[0.0, 0, 0, 64, 64]]), (3, 3), context=2)
    assert bins[0, 0].tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_context_never_reads_a_batchs_padding():
    alone, padded = torch.randn(1, 2, 4, 5), torch.full((2, 2, 8, 8), 100.0)
    padded[1, :, :4, :5] = alone
    in_batch = RoIPooler(maps=[padded], strides=[8], image_shapes=[(64, 64), (30, 40)])
    by_itself = RoIPooler(maps=[alone], strides=[8], image_shapes=[(30, 40)])
    torch.testing.assert_close(
        in_batch(torch.tensor([[1.0, 10, 10, 40, 30]]), (4, 4), 1.7),
        by_itself(torch.tensor([[0.0, 10, 10, 40, 30]]), (4, 4), 1.7),
    )


def test_a_nan_box_gives_nan_bins_and_spoils_no_other():
    pool = RoIPooler(maps=[torch.ones(1, 1, 8, 8)], strides=[8], image_shapes=[(64, 64)])
    bins = pool(torch.tensor([[0, *[torch.nan] * 4], [0, 8, 8, 24, 24]]), (1, 1))
    assert bins[0].isnan().all() and bins[1].item() == 1
