import shutil

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets import CaltechDataset, CamVidDataset, CityscapesDataset, PennFudanDataset
from mmxconn.datasets.base import SPLITS
from mmxconn.datasets.formats.boxes.pennfudan import read_pennfudan
from mmxconn.datasets.holdout import held_out
from mmxconn.datasets.synthetic.files import write_vbb
from mmxconn.datasets.synthetic.streets import Person
from mmxconn.errors import InputError


def ids(dataset):
    return [frame["img_id"] for frame in dataset.frames()]


@pytest.fixture
def copied(streets, tmp_path):
    return shutil.copytree(streets, tmp_path / "data")


@pytest.mark.parametrize(
    "kind", [CaltechDataset, CamVidDataset, CityscapesDataset, PennFudanDataset]
)
@pytest.mark.parametrize("folder", ["absent", "."])
def test_missing_data_shows_the_tree_and_where_to_get_it(tmp_path, kind, folder):
    with pytest.raises(InputError) as error:
        kind(data_root=str(tmp_path / folder))
    assert str(tmp_path) in str(error.value) and kind.LAYOUT in str(error.value)
    assert "https://" in kind.LAYOUT


@pytest.mark.parametrize("seed", range(20))
def test_whole_groups_are_held_out_and_never_all(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(list("abcdefgh"), random.integers(1, 30, 8))[: random.integers(31, 200)]
    is_val = held_out(groups.tolist(), random.uniform(0.01, 0.9))
    assert 0 < is_val.sum() < len(groups)
    assert not set(groups[is_val]) & set(groups[~is_val])


def test_caltech_takes_the_official_frames_and_holds_out_whole_videos(streets):
    train, val, test = (ids(CaltechDataset(data_root=streets / "caltech", split=s)) for s in SPLITS)
    assert test == [f"set{number:02}/V000/I00029" for number in range(6, 11)]
    assert [name[-2:] for name in train[:10]] == [f"{n:02}" for n in range(2, 30, 3)]
    assert len(train) == 50 and len(val) == 1 and val[0].endswith("I00029")
    assert val[0][:5] < "set06" and val[0][:5] not in {name[:5] for name in train}


def test_caltech_positives_are_tall_unoccluded_persons(copied):
    def person(height, occluded=False):
        return Person(np.array([10, 20, 30, height]), np.array([10, 20, 30, 9]), occluded)

    people = [person(50), person(49.9), person(80, occluded=True), *[person(90)] * 4]
    labels = ["person"] * 3 + ["people", "person?", "ignore", "person-fa"]
    write_vbb(copied / "caltech/annotations/set06/V000.vbb", [people] * 30, labels)
    frame = CaltechDataset(data_root=copied / "caltech", split="test").load_frame(0)
    assert frame["gt_ignore_flags"].tolist() == [False] + [True] * 5
    assert frame["gt_bboxes"][0].tolist() == [10, 20, 40, 70]
    assert frame["img"].shape == (480, 640, 3)


def test_caltech_is_found_at_any_depth(streets, copied):
    (copied / "caltech/Test/set06").mkdir(parents=True)
    (copied / "caltech/set06").rename(copied / "caltech/Test/set06/set06")
    nested, flat = (
        CaltechDataset(data_root=r / "caltech", split="test") for r in (copied, streets)
    )
    assert ids(nested) == ids(flat)


def test_caltech_names_a_video_without_labels_or_with_too_few_frames(copied):
    vbb = copied / "caltech/annotations/set07/V000.vbb"
    write_vbb(vbb, [[]] * 60)
    with pytest.raises(InputError, match=r"V000\.seq has 30 frames.*labels 60"):
        CaltechDataset(data_root=copied / "caltech", split="test")
    vbb.unlink()
    with pytest.raises(InputError, match=r"set07/V000\.vbb is missing"):
        CaltechDataset(data_root=copied / "caltech", split="test")


def test_cityscapes_maps_label_ids_and_names_bad_masks(copied):
    dataset = CityscapesDataset(data_root=copied / "cityscapes")
    path, classes = dataset.get_data_info(0)["seg_map_path"], dataset.classes("seg")
    values = np.zeros((192, 384), np.uint8)
    values[0, :6] = 7, 24, 25, 26, 33, 29
    Image.fromarray(values).save(path)
    labels = dataset.load_frame(0)["gt_seg_map"][0, :7].tolist()
    assert [classes[n] for n in labels[:5]] == ["road", "person", "person", "car", "bicycle"]
    assert labels[5:] == [255, 255] and len(classes) == 18
    Image.fromarray(values[:100]).save(path)
    with pytest.raises(InputError, match=r"labelIds\.png: the mask is 384x100, but .* is 384x192"):
        dataset.load_frame(0)
    values[5, :2] = 40, 77
    Image.fromarray(values).save(path)
    with pytest.raises(InputError, match=r"labelIds\.png: unknown label values \[40, 77\]"):
        dataset.load_frame(0)


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_pennfudan_counts_pixels_from_one(tmp_path, start, newline):
    lines = ['Objects with ground truth : 1 { "a" }']
    lines += ['Bounding box for object 1 "a" (Xmin, Ymin) - (Xmax, Ymax) : (1, 5) - (10, 24)']
    (tmp_path / "a.txt").write_bytes((start + newline.join(lines)).encode())
    assert read_pennfudan(tmp_path / "a.txt") == [[0, 4, 10, 24]]
    (tmp_path / "a.txt").write_text(lines[0])
    with pytest.raises(InputError, match=r"a\.txt: announces 1 objects but holds 0"):
        read_pennfudan(tmp_path / "a.txt")


def test_pennfudan_as_downloaded_has_the_same_split(real_data, tmp_path):
    listed = real_data / "PennFudanPed"
    (tmp_path / "Annotation").symlink_to(listed / "Annotation")
    (tmp_path / "PNGImages").mkdir()
    for image in (listed / "PNGImages").iterdir():
        (tmp_path / "PNGImages" / f"{image.stem}.png").symlink_to(image)
    splits = [PennFudanDataset(data_root=tmp_path, split=split) for split in SPLITS]
    for split, dataset in zip(SPLITS, splits, strict=True):
        assert ids(dataset) == ids(PennFudanDataset(data_root=listed, split=split))
    assert len({name for dataset in splits for name in ids(dataset)}) == 170
    assert (len(splits[2]), sum(len(f["instances"]) for f in splits[2].frames())) == (50, 129)


def test_camvid_merges_cyclists_and_holds_out_a_video(real_data):
    train, val, test = (CamVidDataset(data_root=real_data / "CamVid", split=s) for s in SPLITS)
    assert (len(train), len(val), len(test)) == (305, 62, 101)
    frame = test.load_frame(0)
    values = np.asarray(Image.open(frame["seg_map_path"]))
    assert (values == 10).any()
    assert np.array_equal(frame["gt_seg_map"] == 9, np.isin(values, (9, 10)))
    assert np.array_equal(frame["gt_seg_map"] == 255, values == 11)
