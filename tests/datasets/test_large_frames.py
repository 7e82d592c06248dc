"""Large frames are decoded smaller and kept. Here, small ones count as large."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from mmxconn.apis.train import train
from mmxconn.datasets import FolderDataset
from mmxconn.datasets.formats.images import read_image
from mmxconn.datasets.formats.reduction import Reduction
from mmxconn.datasets.frame_cache import FrameCache
from mmxconn.datasets.made_labels import write_index
from mmxconn.datasets.scales import rescaled
from mmxconn.errors import InputError
from tests.own_data import box_source, own_config
from tests.processes import assert_same_weights

SIZE, BOX = (333, 247), (101, 61, 235, 180)  # no factor divides a side
# What takes an upright image to how a file with each EXIF orientation stores it.
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


@pytest.fixture(autouse=True)
def _all_are_large(monkeypatch):
    monkeypatch.setattr("mmxconn.datasets.folder.dataset.LARGE_PIXELS", 0)
    monkeypatch.setattr("mmxconn.datasets.frame_cache._FREE_BYTES_LEFT", 0)


def write_photo(root, orientation=1, suffix="jpg", **options):
    """A white object on black, with its box and mask, both as true and as made labels."""
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[BOX[1] : BOX[3], BOX[0] : BOX[2]] = 1
    for name in ("images", "boxes", "masks"):
        (root / name).mkdir()
    image, exif = Image.fromarray(mask * 255).convert("RGB"), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = image.transpose(STORED[orientation]) if orientation in STORED else image
    image.save(root / f"images/a.{suffix}", exif=exif, quality=98, **options)
    Image.fromarray(mask).save(root / "masks/a.png")
    corners = np.reshape(BOX, (2, 2)) / SIZE
    row = [0, *corners.mean(axis=0), *(corners[1] - corners[0])]
    (root / "boxes/a.txt").write_text(" ".join(map(str, row)))


def frames(root, *pipeline, labelled=True):
    labels = dict(boxes="boxes", box_classes=["a"], masks="masks", mask_classes=["no", "a"])
    own = dict(data_root=str(root), images="images", test_share=0, val_share=0)
    return FolderDataset(**own, **labels if labelled else {}, pipeline=list(pipeline))


def made_labels(root):
    name = frames(root, labelled=False).get_data_info(0)["img_id"]
    images = [(dict(name=str(name), digest="", mask="masks/a.png"), [(BOX, 0, False)])]
    classes = dict(box_classes=["a"], known_classes=[True], mask_classes=["no", "a"])
    write_index(root, images, **classes, label_groups=[])
    return dict(type="mmxconn.AddMadeLabels", folder=str(root), tasks=["det", "seg"])


def whole(scale):
    return dict(type="mmxconn.ResizeFrame", scale_factor=scale, keep_ratio=True)


def assert_aligned(frame, box_error):
    """The grey along the object's edges tells where they lie, to a small part of a pixel."""
    is_image = frame["gt_seg_map"] != 255
    cover = frame["img"][..., 1] / 255 * is_image
    (box,) = frame["gt_bboxes"]
    x, y = ((box[:2] + box[2:]) / 2).astype(int)
    edges = [x - cover[y, :x].sum(), y - cover[:y, x].sum()]
    edges += [x + cover[y, x:].sum(), y + cover[y:, x].sum()]
    np.testing.assert_allclose(box, edges, atol=box_error)
    mask = frame["gt_seg_map"]
    assert (mask[cover > 0.97] == 1).all() and (mask[is_image & (cover < 0.03)] == 0).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_labels_lie_on_their_pixels_however_the_file_is_turned(tmp_path, orientation, suffix):
    write_photo(tmp_path, orientation, suffix, progressive=orientation % 2)
    made = made_labels(tmp_path)
    for factor in (1, 2, 4, 8):
        resize = whole(1 / factor)
        for dataset in (frames(tmp_path, resize), frames(tmp_path, made, resize, labelled=False)):
            assert dataset[0]["large"].reduction.factor == factor
            assert_aligned(dataset[0], box_error=0.06)


def test_patches_have_the_scale_that_was_asked_for(tmp_path):
    write_photo(tmp_path, 7)
    cut = dict(type="mmxconn.RandomPatches", size=(56, 40), count=30, scale=0.15, focus=1)
    np.random.seed(0)
    for patch in frames(tmp_path, {**cut, "zoom": (1, 1.5)})[0]:
        assert patch["large"].reduction.factor == 4
        assert_aligned(patch, box_error=0.25)
        width = np.ptp(patch["gt_bboxes"][0, ::2]) / (BOX[2] - BOX[0])
        assert 0.145 < width < 0.23 and width == pytest.approx(patch["scale_factor"][0])


@pytest.mark.parametrize("scale, factor", [(0.51, 1), (0.5, 2), (0.26, 2), (0.2, 4), (0.01, 8)])
def test_a_frame_is_never_reduced_below_its_scale(scale, factor):
    assert Reduction.for_scale(scale, 4000, 3000).factor == factor


@pytest.mark.parametrize("scale", [0.5, 0.35, 0.25, 0.125])
def test_training_sees_a_photo_as_prediction_does(tmp_path, scale):
    noise = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    (tmp_path / "images").mkdir()
    photo = cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(str(path := tmp_path / "images/a.jpg"), photo, [cv2.IMWRITE_JPEG_QUALITY, 95])
    trained = frames(tmp_path, whole(scale), labelled=False)[0]["img"]
    predicted = rescaled(read_image(path), scale)
    grey = [cv2.cvtColor(each, cv2.COLOR_BGR2GRAY).astype(int) for each in (trained, predicted)]
    assert np.abs(grey[0] - grey[1]).mean() < 2


def test_a_pipeline_that_knows_nothing_of_this_gets_the_whole_frame(tmp_path):
    write_photo(tmp_path)
    frame = frames(tmp_path, dict(type="mmdet.RandomFlip", prob=0.5), whole(0.25))[0]
    assert "large" not in frame and frame["img"].shape[1] == round(SIZE[0] / 4)


def test_a_truncated_photo_and_a_mask_of_another_size_are_still_named(tmp_path):
    write_photo(tmp_path)
    dataset, photo = frames(tmp_path, whole(0.25)), tmp_path / "images/a.jpg"
    Image.new("L", (83, 61)).save(tmp_path / "masks/a.png")
    with pytest.raises(InputError, match=r"the mask is 83x61, but .* is 333x247"):
        dataset[0]
    photo.write_bytes(photo.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.jpg: not a readable image"):
        dataset[0]


def test_the_cache_decodes_once_stays_within_its_size_and_outlives_damage(tmp_path):
    cache, decoded = FrameCache(tmp_path / "cache", max_bytes=2500), []

    def get(number):
        return cache.get(str(number), lambda: decoded.append(number) or np.full(1000, number, "u1"))

    for number in [0, 1, 2] * 3:
        assert (get(number) == number).all()
        get(0)[:] = 9  # as a transform may
    assert decoded == [0, 1, 2, 2, 2]
    (tmp_path / "cache/1.npy").write_bytes(b"")
    assert (get(1) == 1).all()


def test_a_run_has_the_same_weights_without_the_cache_and_leaves_none_behind(tmp_path, monkeypatch):
    sources = {name: box_source(tmp_path / name, ["a"], count=5, scale=0.35) for name in "xy"}
    kept, clear, results = [], FrameCache.clear, []
    monkeypatch.setattr(
        FrameCache, "clear", lambda self: kept.append(len([*self.folder.glob("*")])) or clear(self)
    )
    for size in (0, 1):
        cfg = own_config(tmp_path, sources, dict(frame_cache_gb=size, single_task=None))
        cfg.work_dir = str(tmp_path / f"run{size}")
        results.append(train(cfg) / "final.pth")
    assert kept[:3] == [0, 0, 0] and kept[3] > 2 and not list(tmp_path.rglob("*.npy"))
    assert_same_weights(*results)
