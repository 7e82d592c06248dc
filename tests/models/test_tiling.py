from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmxconn.datasets.tiling import BLENDED, Tiling
from mmxconn.models.branches.label_map import label_map
from tests.heads import DETECTORS, SEGMENTERS, model_with
from tests.tiny_model import batch, build_model, sample

SMALL_TILES = dict(max_pixels=512 * 512, size=512, overlap=256)


@pytest.mark.parametrize("seed", range(15))
def test_tiles_reassemble_any_image_exactly(seed):
    height, width = np.random.default_rng(seed).integers(1, 1500, 2).tolist()
    image, shapes = torch.rand(1, 1, height, width + 100), []

    def network(tile):
        shapes.append(tile.shape[2:])
        maps = [F.max_pool2d(tile, stride, ceil_mode=True) for stride in (8, 16)]
        return {"dense": [maps], BLENDED: [maps]}

    tiled = Tiling(size=512, overlap=128).run(network, image)
    assert max(map(max, shapes)) <= 512
    torch.testing.assert_close(tiled, network(image))


def test_logits_that_differ_between_tiles_fade_into_each_other():
    values = iter([0.0, 1.0])

    def network(tile):
        return {BLENDED: [[torch.full((1, 1, 8, tile.shape[3] // 8), next(values))]]}

    row = Tiling(**SMALL_TILES).run(network, torch.zeros(1, 1, 64, 768))[BLENDED][0][0][0, 0, 0]
    assert (row[0], row[-1]) == (0, 1) and row.diff().min() >= 0 and row.diff().max() <= 1 / 16


def test_work_is_linear_in_the_pixels_and_a_cityscapes_frame_is_whole():
    tiling = Tiling()
    assert tiling.max_pixels >= 2048 * 1024
    for length in (3744, 5616, 13000):
        assert sum(span.stop - span.start for span in tiling.spans(length)) < 1.25 * length


@torch.no_grad()
def test_tiled_boxes_equal_whole_image_boxes_and_take_one_pass():
    results = []
    for tiling, boxes in ((None, 400), (SMALL_TILES, 200)):
        limits = {"test_cfg.rpn.nms_pre": 2 * boxes, "test_cfg.rpn.max_per_img": boxes}
        model = build_model(tiling=tiling, **limits).eval()
        model.rpn_head.rpn_cls.weight *= (
            300  # scores far apart, so that rounding can't reorder them
        )
        passes = []
        model.backbone.register_forward_hook(lambda *args, passes=passes: passes.append(1))
        results += model.test_step(batch(sample(size=(650, 700))))
        assert len(passes) == (4 if tiling else 1)
    whole, tiled = (result.pred_instances for result in results)
    assert len(whole) == len(tiled) > 100
    assert torch.cdist(whole.bboxes.double(), tiled.bboxes.double()).amin(dim=1).max() < 0.01
    assert model.rpn_head.test_cfg.max_per_img == 200
    assert results[1].pred_sem_seg.data.shape == (1, 650, 700)


@pytest.mark.parametrize("seed", range(16))
def test_a_label_map_is_the_best_class_of_the_resized_logits(seed, monkeypatch):
    monkeypatch.setattr("mmxconn.models.branches.label_map._VALUES_AT_ONCE", 9000)
    torch.manual_seed(seed)
    logits, corners, least = 3 * torch.randn(7, *torch.randint(1, 9, (2,))), seed % 2, seed % 3 / 3
    size, original = torch.randint(9, 90, (2, 2)).tolist()
    original, padded = original if seed < 12 else size, [side + -side % 8 for side in size]
    resize = partial(F.interpolate, mode="bilinear", align_corners=bool(corners))
    resized = resize(resize(logits[None], padded)[..., : size[0], : size[1]], original)
    probability, best = resized.softmax(dim=1).max(dim=1)
    found = label_map(logits, [size, original], bool(corners), least, padded)
    assert torch.equal(found, best.masked_fill(probability < least, 255))


@torch.no_grad()
def test_an_image_of_several_regions_gives_the_whole_images_results(monkeypatch):
    parts = DETECTORS["ChainedCascadeRoIHead"], SEGMENTERS["FCNHead"]
    model = model_with(
        *parts,
        decode_head=dict(
            parts[1]["decode_head"], norm_cfg=None, num_convs=0, channels=8, concat_input=False
        ),
    ).eval()
    # Limits would cut a region's boxes elsewhere than the image's, and NMS chains run far.
    for head in (model.rpn_head, model.roi_head):
        head.test_cfg.update(
            nms_pre=10**6, max_per_img=10**6, nms=dict(type="nms", iou_threshold=1)
        )
    large, small = sample(size=(32, 1100), original=(48, 2200)), sample(size=(40, 40))
    expected = model.test_step(batch(large, small))
    model.tiling = Tiling(max_pixels=128**2, size=384, overlap=128)
    monkeypatch.setattr(Tiling, "regions", lambda _, size: Tiling(size=768).tiles(size))
    actual = model.test_step(batch(large, small))
    for tiled, whole in zip(actual, expected, strict=True):
        assert (tiled.pred_sem_seg.data == whole.pred_sem_seg.data).float().mean() > 0.9999
        tiled, whole = tiled.pred_instances, whole.pred_instances
        assert len(tiled) == len(whole)
        torch.testing.assert_close(tiled.scores, whole.scores)
        torch.testing.assert_close(
            tiled.bboxes.sort(dim=0).values, whole.bboxes.sort(dim=0).values, atol=0.01, rtol=0
        )


def test_a_photo_is_one_region_and_no_region_is_much_larger():
    assert len(Tiling().regions((3744, 5616))) == 1
    areas = [(r.stop - r.start) * (c.stop - c.start) for r, c in Tiling().regions((12000, 12000))]
    assert max(areas) < 3744 * 5616 and sum(areas) < 1.2 * 12000**2
