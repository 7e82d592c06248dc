import shutil

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets import FolderDataset
from mmxconn.datasets.base import SPLITS
from mmxconn.datasets.contents import files_checked_once
from mmxconn.datasets.splits.copies import original_names
from mmxconn.datasets.splits.groups import Groups
from mmxconn.datasets.splits.likeness import likeness
from mmxconn.datasets.splits.lots import fold, hold_out
from mmxconn.datasets.splits.named import split_in_name
from mmxconn.errors import InputError

CLASSES = ["cat", "dog", "fox"]


class Album:
    """Small images with YOLO labels and masks. A `film` pans over one picture."""

    def __init__(self, root):
        self.root, self.random = root, np.random.default_rng(0)

    def path(self, folder, name):
        path = self.root / folder / f"{name}.{'txt' if folder == 'labels' else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def add(self, names, label=0, film=False):
        names = list(names)
        scene = Image.fromarray(self.random.integers(0, 256, (4, len(names) // 8 + 3), np.uint8))
        scene = np.asarray(scene.resize((len(names) + 16, 16), Image.Resampling.BILINEAR))
        for number, name in enumerate(names):
            noise = self.random.integers(0, 256, (16, 16), np.uint8)
            pixels = scene[:, number : number + 16] if film else noise
            Image.fromarray(pixels).save(self.path("images", name))
            if label is not None:
                self.path("labels", name).write_text(f"{label} .5 .5 .4 .4")
                Image.new("L", (16, 16), label).save(self.path("masks", name))
        return self

    def remove(self, name):
        for folder in ("images", "labels", "masks"):
            self.path(folder, name).unlink()

    @files_checked_once()
    def splits(self, labels="boxes", **options):
        """Each image's split."""
        if labels == "boxes":
            options.update(boxes="labels", box_classes=CLASSES)
        else:
            options.update(masks="masks", mask_classes=CLASSES)
        options.update(data_root=str(self.root), images="images")
        pairs = [
            (frame["img_id"], split)
            for split in SPLITS
            for frame in FolderDataset(split=split, **options).frames()
        ]
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)


@pytest.fixture
def album(tmp_path):
    return Album(tmp_path)


@pytest.fixture
def logged(monkeypatch):
    lines = []
    monkeypatch.setattr("mmxconn.datasets.listing.print_log", lambda text, *_: lines.append(text))
    return lines


def series(pattern, count, start=0):
    return [pattern.format(number) for number in range(start, start + count)]


def splits_of(splits, start):
    return {split for name, split in splits.items() if name.startswith(start)}


@pytest.mark.parametrize(
    ("pattern", "film"),
    [("IMG_{}", False), ("{:04}", False), ("all/frame_{}", False), ("img{}", True)],
)
def test_other_images_stay_where_they_are(album, pattern, film):
    names = series(pattern, 260)
    before = album.add(names, film=film).splits()
    assert 25 <= list(before.values()).count("test") <= 100 and "val" in before.values()
    for name in names[3:50:9] + names[-20:]:
        album.remove(name)
    album.add(series("more/DSC{}" if "/" not in pattern else "all/new{}", 20))
    after = album.splits()
    assert [name for name, split in after.items() if before.get(name, split) != split] == []


@pytest.mark.parametrize("labels", ["boxes", "masks"])
@pytest.mark.parametrize("pattern", ["{name}s/{{}}", "n0{label}/{{:03}}", "{name}{{}}"])
def test_every_class_is_in_every_split(album, labels, pattern):
    patterns = [pattern.format(name=name, label=label) for label, name in enumerate(CLASSES)]
    for label, count in enumerate((20, 9, 3)):
        album.add(series(patterns[label], count), label)
    splits = album.splits(labels)
    assert all(splits_of(splits, each.partition("{")[0]) == set(SPLITS) for each in patterns)


@pytest.mark.parametrize(
    ("pattern", "film"),
    [
        ("video{}/img_{{}}", False),
        ("{}a/{{:05}}", False),
        ("MOT-0{}/img1/{{}}", False),
        ("day{}/IMG_{{}}", True),
        ("clip{}_{{}}", False),
        ("yard{}_mp4-{{}}_jpg.rf.3f", False),
        ("{}x_{{}}", True),
    ],
)
def test_videos_stay_whole(album, pattern, film):
    patterns = [pattern.format(video) for video in range(6)]
    for each in patterns:
        album.add(series(each, 10), film=film)
    splits = album.splits()
    assert all(len(splits_of(splits, each.partition("{")[0])) == 1 for each in patterns)
    assert set(splits.values()) == set(SPLITS)


@pytest.mark.parametrize(
    ("pattern", "options"),
    [("frame_{}", {}), ("yard/{}", {}), ("IMG_{}", dict(folders="video"))],
)
def test_a_single_video_gives_up_its_end(album, pattern, options):
    names = series(pattern, 30)
    splits = album.add(names, film=not options).splits(**options)
    assert [splits[name] for name in names] == ["train"] * 22 + ["val"] * 2 + ["test"] * 6


def test_the_users_word_for_a_flat_folder_keeps_each_series_whole(album):
    album.add(name for start in "abcde" for name in series(f"{start}_{{}}", 4))
    splits = album.splits(folders="video")
    assert [len(splits_of(splits, start)) for start in "abcde"] == [1] * 5


def test_a_few_photos_are_not_taken_for_a_video():
    """Each is a random mix of three patterns, so that many pairs look alike by chance."""
    random = np.random.default_rng(0)
    patterns = random.normal(size=(3, 256))
    sets = (random.normal(size=(8, 3)) @ patterns for _ in range(300))
    seen = [likeness(series("{}", 8), lambda name, each=each: each[int(name)]) for each in sets]
    assert np.mean([each.flows for each in seen]) < 0.01


def test_a_class_of_one_video_trains_and_the_user_is_told(album, logged):
    for video in range(5):
        album.add(series(f"video{video}/{{}}", 4), label=int(video == 2))
    assert splits_of(album.splits(), "video2") == {"train"}
    assert "has no test image of ['dog']" in "".join(logged)
    assert splits_of(album.splits(folders={"video2": "photos"}), "video2") == set(SPLITS)


def test_the_user_can_name_splits_and_is_told_of_a_misspelling(album):
    album.add(series("north/IMG_{}", 8) + series("south/a/IMG_{}", 3) + series("test/IMG_{}", 2))
    splits = album.splits(folders={"s*": "test", "test": "val"})
    assert [splits_of(splits, name) for name in ("north", "test", "south")] == [{s} for s in SPLITS]
    with pytest.raises(InputError, match=r"has 'nort', but the images' folders are \['north'"):
        album.splits(folders={"nort": "test"})
    with pytest.raises(InputError, match="has 'film'; expected one of"):
        album.splits(folders="film")


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("train", "train Train training train2017 train_set images_train a/train/b train/test"),
        ("val", "val valid Validation val2017 valid/images eval dev"),
        ("test", "test testing TEST test1 test-dev2017 test_images test/train"),
        (None, "trains contest valley latest trainval images"),
    ],
)
def test_spellings_of_splits(split, names):
    assert {split_in_name(name) for name in names.split()} == {split}


@pytest.mark.parametrize(
    ("expected", "options"),
    [
        (dict(Train={"train"}, valid={"val"}, testing={"test"}), {}),
        (dict(train={"train", "val"}, val={"test"}), {}),
        (dict(train={"train", "val"}, test={"test"}), {}),
        (dict(bus={"train", "val"}, test={"test"}), {}),
        (dict(roads_train={"train"}, roads_val={"val"}, roads_test={"test"}), {}),
        (dict(train_frames={"train"}, val_frames={"val"}, test_public={"test"}), {}),
        (dict(crash_test=set(SPLITS)), {}),
        (dict(train=set(SPLITS)), {}),
        (dict(val=set(SPLITS)), {}),
        (dict(train={"train"}, val={"val"}, test={"test"}), dict(test=dict(only="test.txt"))),
    ],
)
def test_named_folders_are_those_splits(album, expected, options):
    for folder in expected:
        album.add(series(f"{folder}/{{}}", 6))
    (album.root / "test.txt").write_text("test/0")
    splits = album.splits(**options)
    assert {folder: splits_of(splits, folder) for folder in expected} == expected


@pytest.mark.parametrize("labels", ["boxes", "masks"])
def test_a_folder_without_labels_is_in_no_split(album, labels, logged):
    album.add(series("train/{}", 6) + series("val/{}", 2))
    splits = album.add(series("test/t{}", 4) + series("todo/u{}", 3), label=None).splits(labels)
    assert not splits_of(splits, "te") | splits_of(splits, "todo")
    assert splits_of(splits, "val") == {"test"} and "7 images are left" in "".join(logged)


def test_a_test_folder_of_empty_label_files_is_unlabelled(album):
    album.add(series("train/{}", 6) + series("val/{}", 2) + series("test/{}", 1))
    album.path("labels", "test/0").write_text("")
    assert "test/0" not in album.splits()


@pytest.mark.parametrize(
    "copies",
    [
        ["a/p1_jpg.rf.0a1b", "a/p1_jpg.rf.ffe2", "a/p1_jpg.rf.77_jpg.rf.99"],
        ["a/p1", "a/p1_flip", "a/p1_rot90_blur", "a/p1 - Copy (2)", "a/aug_3_p1", "a/p1_sepia"],
        ["a/p1_aug0", "a/p1_aug_1", "a/p1_original"],
        ["a/p1", "augmented/p1_hflip", "augmented/aug_p1"],
        ["a/p1", "flipped/p1", "aug_2/a/p1", "a/Augmented/p1"],
    ],
)
def test_copies_have_their_originals_name(copies):
    others = series("a/p{}", 20, start=2) + series("a/photo ({})", 3) + ["a/cat", "a/cat_1"]
    assert original_names(copies + others) == ["a/p1"] * len(copies) + others


def test_copies_and_identical_files_stay_together(album):
    for photo in range(12):
        album.add([*series(f"p{photo}_jpg.rf.{{}}", 2), f"other{11 - photo}"])
        twin = album.path("images", f"other{11 - photo}")
        shutil.copy(album.path("images", f"p{photo}_jpg.rf.1"), twin)
    splits = album.splits()
    assert set(splits.values()) == set(SPLITS)
    assert all(splits_of(splits, f"p{n}_") == {splits[f"other{11 - n}"]} for n in range(12))


def test_folds_share_out_the_training_set(album):
    album.add(series("cat/{}", 12)).add(series("dog/{}", 8), 1)
    trained = {name for name, split in album.splits().items() if split != "test"}
    tested = []
    for index in range(3):
        splits = album.splits(fold=(index, 3))
        assert set(splits) == trained and "test" in splits_of(splits, "dog")
        tested += [name for name, split in splits.items() if split == "test"]
    assert sorted(tested) == sorted(trained)


def random_groups(random, count, largest):
    sizes = random.integers(1, largest + 1, count)
    names = np.repeat([f"{random.random()}" for _ in sizes], sizes).astype(object)
    return Groups(names, names, np.arange(len(names)))


@pytest.mark.parametrize("seed", range(30))
def test_no_split_is_empty_or_lacks_a_class_however_small_the_set(seed):
    random = np.random.default_rng(seed)
    groups = random_groups(random, random.integers(3, 25), largest=1 + seed % 2 * 9)
    _, of_image = np.unique(groups.names, return_inverse=True)
    classes = np.eye(4, dtype=bool)[random.integers(0, 1 + of_image.max() // 6, 25)][of_image]
    needed = np.array([len(set(groups.names[each])) >= 3 for each in classes.T])
    test = hold_out(groups, classes, needed, share=0.2, split="test", keep=2)
    val = np.zeros_like(test)
    val[~test] = hold_out(groups[~test], classes[~test], needed, share=0.1, split="val", keep=1)
    for part in (test, val, ~test & ~val):
        assert part.any() and classes[part].any(axis=0)[needed].all()
        assert set(groups.names[part]).isdisjoint(groups.names[~part])


@pytest.mark.parametrize("seed", range(5))
def test_a_large_sets_parts_dont_depend_on_the_rest(seed, tmp_path):
    random = np.random.default_rng(seed)
    groups = random_groups(random, 300, largest=3)
    classes = random.random((len(groups.names), 3)) < 0.4
    kept = random.random(len(classes)) < 0.8
    for part in (
        lambda *data: hold_out(*data, np.ones(3, bool), share=0.2, split="test", keep=2),
        lambda *data: fold(*data, 1, 5, tmp_path),
    ):
        whole = part(groups, classes)
        assert np.array_equal(whole[kept], part(groups[kept], classes[kept]))
        assert whole.mean() == pytest.approx(0.2, abs=0.08)
