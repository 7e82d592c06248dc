import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets import CaltechDataset, CityscapesDataset, FolderDataset, contents, listing
from mmxconn.datasets.base import SPLITS
from mmxconn.datasets.statistics import box_sizes
from mmxconn.errors import InputError


def write(root, number, shade=None):
    Image.new("L", (20 + number, 10), shade or number).save(root / f"images/{number}.png")
    Image.new("L", (20 + number, 10), number % 3).save(root / f"masks/{number}.png")
    (root / f"labels/{number}.txt").write_text(f"{number % 2} .5 .5 .5 .4\n" * (number % 3))


@pytest.fixture
def root(tmp_path):
    for folder in ("images", "labels", "masks"):
        (tmp_path / "set" / folder).mkdir(parents=True)
    for number in range(9):
        write(tmp_path / "set", number)
    return tmp_path / "set"


def build(root, **options):
    settings = dict(images="images", boxes="labels", box_classes=["cat", "dog"], masks="masks")
    settings.update(mask_classes=["sky", "sea", "sand"], test_share=0, val_share=0)
    return FolderDataset(data_root=str(root), **settings | options)


@pytest.fixture
def calls(monkeypatch):
    """The arguments of what is slow, by its name."""
    seen = {}
    for owner, name in [
        (FolderDataset, "list_frames"),
        (FolderDataset, "decode_mask"),
        (contents, "_hash_file"),
    ]:

        def noting(*arguments, name=name, original=getattr(owner, name)):  # noqa: B008
            seen.setdefault(name, []).append(arguments[-1])
            return original(*arguments)

        monkeypatch.setattr(owner, name, noting)
    return seen


def use(root):
    """As a new command would."""
    listing._in_memory.clear()
    datasets = [build(root, split=split, test_share=0.2, val_share=0.1) for split in SPLITS]
    return [(each.frame_digests(), each.describe()) for each in datasets]


def test_files_are_read_once_and_again_only_where_they_changed(root, calls):
    first = use(root)
    assert len(calls["list_frames"]) == 1 and len(calls["_hash_file"]) == 18
    calls.clear()
    assert use(root) == first and not calls
    Image.new("L", (24, 10), 2).save(root / "masks/4.png")
    assert use(root) != first
    assert calls["_hash_file"] == [str(root / "masks/4.png")] and len(calls["decode_mask"]) == 1


def swap_a_label_keeping_size_and_date(root):
    status = (path := root / "labels/1.txt").stat()
    path.write_text(path.read_text().replace("1", "0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (swap_a_label_keeping_size_and_date, "1"),
        (lambda root: write(root, 2, shade=99), "2"),
        (lambda root: write(root, 9), "9"),
        (lambda root: (root / "labels/4.txt").unlink(), "4"),
        (lambda root: [path.unlink() for path in root.glob("*/5.*")], "5"),
    ],
)
def test_every_change_is_noticed_and_named(root, change, name):
    before = build(root).frame_digests()
    change(root)
    assert {key for key, _ in before.items() ^ build(root).frame_digests().items()} == {name}


def test_digests_follow_the_content_and_not_the_place(root):
    moved = shutil.copytree(root, root.with_name("moved"), copy_function=shutil.copy)
    assert build(moved).frame_digests() == build(root).frame_digests()
    for path in list(moved.glob("*/0.*")):
        path.rename(path.with_stem("z"))
    assert (
        build(moved).image_digests().tolist() == np.roll(build(root).image_digests(), -1).tolist()
    )
    # The published test vector of XXH3: checkpoints store these numbers.
    assert contents.digest(b"") == 0x2D06800538D394C2


def test_a_command_sees_one_listing(root):
    with contents.files_checked_once():
        assert len(build(root)) == 9
        write(root, 9)
        assert len(build(root)) == 9
    assert len(build(root)) == 10


def test_a_fault_is_raised_every_time(root):
    (root / "labels/1.txt").write_text("7 .5 .5 .1 .1")
    assert len(build(root, collect_faults=True).faults) == 1
    with pytest.raises(InputError, match=r"1\.txt"):
        build(root)


@pytest.mark.parametrize(
    ("indices", "expected"), [(None, range(9)), (2, [0, 1]), (-2, [7, 8]), ([5, 3, 1], [5, 3, 1])]
)
def test_a_subsets_figures_are_its_frames(root, indices, expected):
    dataset = pickle.loads(pickle.dumps(build(root, indices=indices, columns=(0.3, 1))))
    frames = [dataset.load_frame(index) for index in range(len(dataset))]
    assert [frame["img_id"] for frame in frames] == list(map(str, expected))
    assert dataset.image_sizes().tolist() == [list(frame["img"].shape[1::-1]) for frame in frames]
    corners = np.concatenate([frame["gt_bboxes"] for frame in frames])
    np.testing.assert_allclose(box_sizes(dataset), corners[:, 2:] - corners[:, :2], atol=1e-5)
    owners = [index for index, frame in enumerate(frames) for _ in frame["gt_bboxes"]]
    assert dataset.counted_boxes()[0].tolist() == owners


def test_a_split_is_described_by_its_classes(root):
    assert build(root, indices=[0, 1, 2, 4]).describe() == (
        "4 images; boxes: cat 3, dog 1; pixels: sky 23%, sea 52%, sand 25%"
    )


def test_a_listing_holds_no_object_for_each_frame(root):
    """Forked workers would copy those."""
    arrays = vars(build(root).listing)["_arrays"].values()
    assert all(isinstance(each, np.ndarray) and each.dtype != object for each in arrays)


@pytest.mark.parametrize("kind", [CaltechDataset, CityscapesDataset])
def test_public_frames_have_sizes_and_digests_of_their_own(streets, kind):
    dataset = kind(data_root=streets / kind.__name__.removesuffix("Dataset").lower())
    assert dataset.image_sizes()[-1].tolist() == list(dataset.load_frame(-1)["img"].shape[1::-1])
    assert (
        len(set(dataset.image_digests().tolist())) == len(dataset.frame_digests()) == len(dataset)
    )
