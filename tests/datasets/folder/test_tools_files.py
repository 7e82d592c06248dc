"""One scene, saved as each tool saves it."""

import json
import logging

import numpy as np
import pytest
from mmengine.logging import MMLogger
from PIL import Image
from pycocotools import mask as coco_mask

from mmxconn.datasets import CityscapesDataset, FolderDataset
from mmxconn.datasets.base import SPLITS
from mmxconn.datasets.folder.label_faults import label_faults
from mmxconn.datasets.formats.media import open_media
from mmxconn.errors import InputError
from tests.videos import noise, write_video

WIDTH, HEIGHT = 40, 20
SCENE = [("mat", (2, 2, 30, 18)), ("cat", (10, 5, 20, 15))]
NAMES = ["mat", "cat"]
MASK = np.zeros((HEIGHT, WIDTH), np.uint8)
MASK[2:18, 2:30], MASK[5:15, 10:20] = 1, 2


def write(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        content = np.random.default_rng(list(str(path).encode())).integers(0, 256, MASK.shape, "u1")
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def points(x1, y1, x2, y2):
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]


def coco(names, scene=SCENE, **fields):
    annotations = [
        dict(image_id=number, category_id=NAMES.index(label) + 1, bbox=[x1, y1, x2 - x1, y2 - y1])
        | dict(segmentation=[np.ravel(points(x1, y1, x2, y2)).tolist()])
        | fields
        for number in range(len(names))
        for label, (x1, y1, x2, y2) in reversed(scene)
    ]
    categories = [dict(id=n + 1, name=name, supercategory="pets") for n, name in enumerate(NAMES)]
    return dict(
        images=[dict(id=number, file_name=name) for number, name in enumerate(names)],
        categories=[*reversed(categories), dict(id=0, name="pets", supercategory="none")],
        annotations=annotations,
    )


def yolo(scene=SCENE):
    rows = ([NAMES.index(n), *np.divide(points(*box), (WIDTH, HEIGHT)).flat] for n, box in scene)
    return "\n".join(" ".join(map(str, row)) for row in rows)


def voc(scene=SCENE):
    objects = (
        f"<object><name>{name}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, (x1, y1, x2, y2) in scene
    )
    return f"<annotation>{''.join(objects)}</annotation>"


def cvat(name):
    shapes = "".join(
        f'<polygon label="{label}" points="{";".join(f"{x},{y}" for x, y in points(*box))}"/>'
        for label, box in SCENE
    )
    labels = "".join(f"<label><name>{label}</name></label>" for label in NAMES)
    labels += "<label><name>night</name><type>tag</type></label>"
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    return f'<annotations>{meta}<image name="{name}">{shapes}</image></annotations>'


LABELME = dict(shapes=[dict(label=name, points=points(*box)) for name, box in SCENE])


def load(root, split="train", **options):
    options = dict(test_share=0, val_share=0) | options
    return FolderDataset(data_root=str(root), split=split, **options)


def boxes_of(dataset, index=0):
    found = dataset.get_data_info(index)["instances"]
    names = dataset.classes("det")
    return {(names[each["bbox_label"]], tuple(np.round(each["bbox"], 3))) for each in found}


def named_mask(dataset):
    return np.array(dataset.classes("seg"))[dataset.load_frame(0)["gt_seg_map"]]


@pytest.fixture
def warnings(caplog):
    MMLogger.get_current_instance().addHandler(caplog.handler)
    yield lambda: "\n".join(r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    MMLogger.get_current_instance().removeHandler(caplog.handler)


@pytest.mark.parametrize(
    ("labels", "files", "order"),
    [
        ("all.json", {"all.json": coco(["a.png"])}, NAMES),
        ("all.xml", {"all.xml": cvat("a.png")}, NAMES),
        ("labels", {"labels/a.txt": yolo(), "yard.yaml": "names: [mat, cat]"}, NAMES),
        ("images", {"images/a.json": LABELME}, ["cat", "mat"]),
    ],
    ids=["coco", "cvat", "yolo", "labelme"],
)
def test_outlines_give_names_boxes_masks_and_objects(tmp_path, labels, files, order):
    for name, content in {"images/a.png": None, **files}.items():
        write(tmp_path / name, content)
    both = load(tmp_path, images="images", boxes=labels, masks=True)
    assert both.classes("det") == tuple(order) and both.classes("seg") == ("background", *order)
    assert boxes_of(both) == set(SCENE) and not label_faults(both)
    assert np.array_equal(named_mask(both), np.array(["background", *NAMES])[MASK])
    numbers = both.decode_instances(both.get_data_info(0))
    assert np.array_equal(numbers, MASK)

    options = dict(images="images", masks=labels, mask_classes=NAMES, columns=(0.5, 1))
    masks = load(tmp_path, ignore=["background"], **options)
    assert np.array_equal(masks.load_frame(0)["gt_seg_map"], MASK[:, 20:] - 1)

    apart = dict(box_classes=["cat"], mask_classes=["mat"])
    each = load(tmp_path, images="images", boxes=labels, masks=labels, **apart)
    assert boxes_of(each) == {SCENE[1]}
    assert np.array_equal(each.load_frame(0)["gt_seg_map"], MASK > 0)


def with_coco(root, content, **options):
    write(root / "images/a.png")
    write(root / "all.json", content)
    return load(root, images="images", boxes="all.json", **options)


def test_cvats_brush_makes_objects_and_cocos_own_crowds_stay_crowds(tmp_path):
    code = coco_mask.encode(np.asfortranarray(MASK == 2, np.uint8))
    brush = dict(iscrowd=1, segmentation=dict(code, counts=code["counts"].decode()), bbox=[])
    crowd = coco(["a.png"], SCENE[1:], **brush)
    of_cvat = coco(["a.png"], SCENE[1:], attributes=dict(occluded=False), **brush)
    for content, crowds, is_crowd in [
        (crowd, None, True),
        (crowd, "objects", False),
        (of_cvat, None, False),
        (of_cvat, "ignore", True),
    ]:
        dataset = with_coco(tmp_path, content, masks=True, crowds=crowds)
        frame = dataset.load_frame(0)
        assert frame["gt_ignore_flags"].tolist() == [is_crowd] and boxes_of(dataset) == {SCENE[1]}
        assert np.array_equal(frame["gt_seg_map"], 2 * (MASK == 2))
        assert dataset.decode_instances(frame).any() != is_crowd
        assert ("crowds='objects'" in "".join(label_faults(dataset))) == is_crowd


def test_a_turned_box_in_cvats_coco(tmp_path):
    fields = dict(segmentation=[], attributes=dict(rotation=270))
    dataset = with_coco(tmp_path, coco(["a.png"], [("cat", (4, 8, 20, 12))], **fields))
    assert boxes_of(dataset) == {("cat", (10, 2, 14, 18))}


def test_a_box_without_an_outline_is_unlabelled_in_the_mask(tmp_path):
    content = coco(["a.png"])
    del content["annotations"][1]["segmentation"]
    mask = with_coco(tmp_path, content, masks=True).load_frame(0)["gt_seg_map"]
    assert np.array_equal(mask, np.where(MASK == 1, 255, MASK))


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], "only boxes, and no outlines"),
        ([[1, 2, "x", 4, 5, 6]], r"annotations\[0\]: its outline can't be read"),
        (dict(size=[20, 40], counts=[5, 5]), "cover 10 pixels"),
        (dict(size=[10, 10], counts=[50, 50]), "a mask is 10x10, but the image is 40x20"),
        ([[1, 2, 1e9, 4, 5, 6]], "far outside"),
    ],
    ids=range(5),
)
def test_bad_outlines_are_named(tmp_path, segmentation, message):
    with pytest.raises(InputError, match=message):
        with_coco(tmp_path, coco(["a.png"], segmentation=segmentation), masks=True).load_frame(0)


def write_export(root, flavour):
    for split, count in dict(train=3, valid=2, test=1).items():
        stems = [f"{split}{number}" for number in range(count)]
        for stem in stems:
            files = {
                "yolo": {f"{split}/images/{stem}.jpg": None, f"{split}/labels/{stem}.txt": yolo()},
                "lists": {f"images/{stem}.jpg": None, f"labels/{stem}.txt": yolo()},
                "voc": {f"{split}/{stem}.jpg": None, f"{split}/{stem}.xml": voc()},
                "coco": {f"{split}/{stem}.jpg": None},
                "masks": {f"{split}/{stem}.jpg": None, f"{split}/{stem}_mask.png": MASK},
            }[flavour]
            for name, content in files.items():
                write(root / name, content)
        if flavour == "coco":
            write(root / split / "_annotations.coco.json", coco([f"{each}.jpg" for each in stems]))
        if flavour == "masks":
            write(root / split / "_classes.csv", "Pixel Value, Class\n0, floor\n1, mat\n2, cat")
        if flavour == "lists":
            write(root / f"{split}.txt", "\n".join(f"./images/{each}.jpg" for each in stems))
    entry = {"yolo": "../{}/images", "lists": "C:\\runs\\pets\\{}.txt"}.get(flavour)
    if entry:
        splits = dict(train="train", val="valid", test="test")
        write(
            root / "data.yaml", {k: entry.format(v) for k, v in splits.items()} | dict(names=NAMES)
        )


@pytest.mark.parametrize("flavour", ["yolo", "lists", "voc", "coco", "masks"])
def test_an_export_is_a_whole_dataset(tmp_path, flavour, warnings):
    write_export(tmp_path / "pets", flavour)
    for split, stem, count in [("train", "train", 3), ("val", "valid", 2), ("test", "test", 1)]:
        dataset = FolderDataset(data_root=str(tmp_path), data="pets", split=split)
        names = [frame["img_id"].rpartition("/")[2] for frame in dataset.frames()]
        assert names == [f"{stem}{number}" for number in range(count)]
        if flavour == "masks":
            assert np.array_equal(named_mask(dataset), np.array(["floor", *NAMES])[MASK])
        else:
            assert boxes_of(dataset) == set(SCENE) and set(dataset.classes("det")) == set(NAMES)
    assert not warnings()


def test_vocs_own_split_lists_are_kept(tmp_path):
    for stem, split in dict(a="train", b="test", c="val").items():
        write(tmp_path / f"JPEGImages/{stem}.jpg")
        write(tmp_path / f"Annotations/{stem}.xml", voc())
        write(tmp_path / f"ImageSets/Main/{split}.txt", stem)
    splits = (load(tmp_path, split, data=".") for split in ("train", "test", "val"))
    assert [frame["img_id"] for split in splits for frame in split.frames()] == ["a", "b", "c"]


def stems_by_split(root, **options):
    datasets = (FolderDataset(data_root=str(root), split=split, **options) for split in SPLITS)
    return ["".join(frame["img_id"][-1] for frame in each.frames()) for each in datasets]


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("{}2017", "annotations/instances_{}2017.json"),
        ("images/{}", "annotations/instances_{}.json"),
        ("images", "annotations/{}.json"),
        ("{}", "{}.json"),
    ],
)
def test_a_coco_file_for_each_split(tmp_path, images, labels):
    for split, stem in zip(SPLITS, "abc", strict=True):
        write(tmp_path / images.format(split) / f"{stem}.jpg")
        write(tmp_path / labels.format(split), coco([f"{stem}.jpg"]))
        write(tmp_path / f"annotations/captions_{split}2017.json", dict(images=[]))
    assert stems_by_split(tmp_path, data=".") == ["a", "b", "c"]


def test_vocs_trainval_list_stands_in_for_train(tmp_path):
    for stem in ("a", "b.png", "c"):
        write(tmp_path / f"JPEGImages/{stem}.jpg")
        write(tmp_path / f"Annotations/{stem}.xml", voc())
    write(tmp_path / "ImageSets/Main/trainval.txt", "b.png\nc")
    write(tmp_path / "ImageSets/Main/test.txt", "a")
    assert stems_by_split(tmp_path, data=".", val_share=0) == ["gc", "", "a"]


@pytest.mark.parametrize("has_yaml", [False, True])
def test_lists_of_images_are_not_taken_for_labels(tmp_path, has_yaml):
    for name in ("x/a", "y/b", "y/c", "x/test"):
        write(tmp_path / f"{name}.jpg")
        write(tmp_path / f"{name}.txt", yolo())
    write(tmp_path / "train.txt", "data/x/a.jpg\ndata/y/b.jpg")
    write(tmp_path / "valid.txt", "data/x/test.jpg\ndata/y/c.jpg")
    write(tmp_path / "obj.names", "mat\ncat")
    if has_yaml:
        write(tmp_path / "data.yaml", dict(train="train.txt", val="valid.txt", names=NAMES))
    assert stems_by_split(tmp_path, data=".", val_share=0) == ["ab", "", "tc"]
    assert boxes_of(load(tmp_path, "val", data=".")) == set(SCENE)


def test_one_folder_of_images_on_another_machine(tmp_path):
    for name, content in {"images/a.jpg": None, "labels/a.txt": yolo(), "test/b.jpg": None}.items():
        write(tmp_path / name, content)
    assert len(load(tmp_path, data=".", box_classes=NAMES)) == 1
    write(tmp_path / "data.yaml", dict(train="/content/pets/images", names=NAMES))
    assert len(load(tmp_path, data=".")) == 1
    write(tmp_path / "data.yaml", dict(train="../train/images", names=NAMES))
    with pytest.raises(InputError, match="was not found"):
        load(tmp_path, data=".")


@pytest.mark.parametrize("tasks", [dict(), dict(masks=True), dict(masks=True, boxes=False)])
def test_a_test_set_without_any_object_is_not_scored(tmp_path, tasks):
    write_export(tmp_path, "coco")
    write(tmp_path / "test/_annotations.coco.json", coco(["test0.jpg"], []))
    assert stems_by_split(tmp_path, data=".", **tasks)[2] == "01"
    train, test = (dict(images=s, boxes=f"{s}/_annotations.coco.json") for s in ("train", "test"))
    with pytest.raises(InputError, match=r"coco\.json: has no object in any of the 1 test"):
        load(tmp_path, "test", test=test, **train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(images=["a", "b"]), "expected one path"),
        (dict(test="test.txt"), "expected a dict"),
        (dict(box_classes=["Cats", "Mats"]), "unknown class 'mat'"),
        (dict(images=None, boxes=None, data=".", mask_classes=NAMES), "needs masks=True"),
    ],
)
def test_settings_that_cannot_be_meant(tmp_path, options, message):
    write_export(tmp_path, "lists")
    with pytest.raises(InputError, match=message):
        load(tmp_path, **dict(images="images", boxes="labels") | options)


def test_kittis_unlabelled_testing_folder_is_skipped(tmp_path, warnings):
    for folder in ("training", "testing"):
        write(tmp_path / folder / "image_2/0.png")
        write(tmp_path / folder / "calib/0.txt", "P0:" + " 1.0e+00" * 12)
    write(tmp_path / "training/label_2/0.txt", "Tram 0 0 0 1 2 9 8" + " 1" * 7)
    assert boxes_of(load(tmp_path, data=".")) == {("Tram", (1, 2, 9, 8))}
    assert "testing: has no labels" in warnings()


def test_a_yaml_that_repeats_or_lacks_a_split(tmp_path, warnings):
    write_export(tmp_path, "yolo")
    splits = dict(train=["train", "valid/images"], val="valid/images", test="gone/images")
    write(tmp_path / "b.yaml", dict(splits, path="/elsewhere", names=NAMES))
    dataset = load(tmp_path, data="b.yaml", boxes=False, masks=True)
    assert dataset.tasks == ("seg",) and len(dataset.listing) == 5
    assert "test: gone/images was not found" in warnings()
    write(tmp_path / "b.yaml", dict(train="gone", names=NAMES))
    with pytest.raises(InputError, match=r"b\.yaml: train: gone was not found"):
        load(tmp_path, data="b.yaml")


def test_a_changed_name_file_is_read_again(tmp_path):
    write(tmp_path / "images/a.png")
    write(tmp_path / "labels/a.txt", yolo(SCENE[:1]))
    with pytest.raises(InputError, match="hold only numbers"):
        load(tmp_path, images="images", boxes="labels")
    for names in (["rug", "cat"], ["cat", "rug"]):
        write(tmp_path / "yard.yml", dict(names=names))
        for given in ((), ["cat", "rug"]):
            dataset = load(tmp_path, images="images", boxes="labels", box_classes=given)
            assert boxes_of(dataset) == {(names[0], SCENE[0][1])}


def test_each_folder_of_yolo_labels_may_have_its_own_list(tmp_path):
    for name in NAMES:
        write(tmp_path / name / "a.png")
        write(tmp_path / name / "a.txt", "0 .5 .5 .5 .5")
        write(tmp_path / name / "classes.txt", name)
    dataset = load(tmp_path, images=".", boxes=".")
    assert [boxes_of(dataset, index).pop()[0] for index in range(2)] == ["cat", "mat"]


def test_double_extensions(tmp_path):
    labels = {"a.png.jpg": "a.png.txt", "a.png": "a.txt", "b.jpg": "b.jpg.txt"}
    for number, (image, label) in enumerate(labels.items()):
        write(tmp_path / "images" / image)
        write(tmp_path / "labels" / label, yolo(SCENE[:1] * (number + 1)))
    dataset = load(tmp_path, images="images", boxes="labels", box_classes=NAMES)
    counts = {frame["img_id"]: len(frame["instances"]) for frame in dataset.frames()}
    assert counts == {"a.png": 1, "a": 2, "b": 3}


@pytest.mark.parametrize(("ending", "given"), [("_leftImg8bit", ""), ("_sat", "_sat")])
def test_images_with_a_suffix_of_their_own(tmp_path, ending, given):
    write(tmp_path / f"images/ulm/a{ending}.png")
    write(tmp_path / "truth/ulm/a_gtFine_labelIds.png", MASK)
    write(tmp_path / "truth/ulm/a_gtFine_instanceIds.png", np.uint16([0, 1, 2000])[MASK])
    options = dict(images="images", masks="truth", mask_classes=["floor", *NAMES])
    with pytest.raises(InputError, match="set mask_suffix and image_suffix"):
        load(tmp_path, **options)
    dataset = load(tmp_path, mask_suffix="_gtFine_labelIds", image_suffix=given, **options)
    frame = dataset.load_frame(0)
    assert np.array_equal(frame["gt_seg_map"], MASK)
    assert np.array_equal(dataset.decode_instances(frame) > 0, MASK == 2)


def test_cityscapes_tells_its_objects_apart(tmp_path):
    write(tmp_path / "leftImg8bit/val/ulm/a_leftImg8bit.png")
    write(tmp_path / "gtFine/val/ulm/a_gtFine_labelIds.png", np.uint8([7, 24, 24])[MASK])
    write(tmp_path / "gtFine/val/ulm/a_gtFine_instanceIds.png", np.uint16([7, 24, 24001])[MASK])
    dataset = CityscapesDataset(data_root=str(tmp_path), split="test")
    assert np.array_equal(dataset.decode_instances(dataset.get_data_info(0)), (MASK == 2) * 24001)


def test_masks_that_number_their_objects(tmp_path):
    write(tmp_path / "a.jpg")
    write(tmp_path / "a.tif", MASK)
    options = dict(images=".", masks=".", mask_classes=dict(floor=0, pet=[1, 2]))
    frame = load(tmp_path, **options).get_data_info(0)
    assert load(tmp_path, **options).decode_instances(frame) is None
    numbers = load(tmp_path, instance_ids=True, **options).decode_instances(frame)
    assert np.array_equal(numbers, np.int32([0, 2, 3])[MASK])


def test_cvats_label_map_names_the_masks_classes(tmp_path):
    write(tmp_path / "images/a.png")
    write(tmp_path / "masks/a.png", np.uint8([(0, 0, 0), (9, 8, 7), (1, 2, 3)])[MASK])
    write(tmp_path / "labelmap.txt", "# label:rgb::\nbackground:0,0,0::\ncat:1,2,3::\nmat:9,8,7::")
    found = named_mask(load(tmp_path, images="images", masks="masks"))
    assert np.array_equal(found, np.array(["background", *NAMES])[MASK])


def test_skipped_files_are_named(tmp_path, warnings):
    for name in ("images/a.png", "images/unlabelled.png"):
        write(tmp_path / name)
    write(tmp_path / "images/raw.dng", "")
    write(tmp_path / "labels/a.json", dict(shapes=[dict(label="x", shape_type="line")]))
    write(tmp_path / "labels/a.csv", "")
    assert len(load(tmp_path, images="images", boxes="labels", box_classes=NAMES)) == 1
    assert all(name in warnings() for name in ("unlabelled.png", "raw.dng", "a.csv", "a line"))


def with_boxes(root, text, names, suffix="xml", **options):
    write(root / "images/a.png")
    write(root / f"labels/a.{suffix}", text)
    return load(root, images="images", boxes="labels", box_classes=names, **options)


def test_boxes_that_cannot_be_meant(tmp_path):
    shares = coco(["a.png"], [(name, np.divide(box, 40).tolist()) for name, box in SCENE])
    assert "a pixel or less" in label_faults(with_coco(tmp_path / "1", shares))[0]
    (fault,) = label_faults(with_boxes(tmp_path / "2", voc(), [*NAMES, "dog"]))
    assert "'dog' has no example" in fault
    (fault,) = label_faults(
        with_boxes(tmp_path / "2", voc(), NAMES, columns=(0.5, 1), ignore="mat")
    )
    assert "'cat' has no example left" in fault


def test_unused_names_that_can_be_meant(tmp_path, warnings):
    standard = [*NAMES, *"abcdefgh"]
    assert not label_faults(with_boxes(tmp_path / "1", voc(), standard))
    assert "no training example was found of ['a', 'b'," in warnings()
    assert not label_faults(with_boxes(tmp_path / "2", yolo(SCENE[1:]), NAMES, "txt"))
    mats, cats = (with_boxes(tmp_path / each[0], voc([each]), NAMES) for each in SCENE)
    assert label_faults(mats) and not label_faults(mats, [mats, cats])


def with_masks(root, masks, names):
    for number, mask in enumerate(masks):
        write(root / f"images/{number:02}.png")
        write(root / f"masks/{number:02}.png", mask)
    return load(root, images="images", masks="masks", mask_classes=names)


def test_masks_that_cannot_be_meant(tmp_path):
    names = ["floor", *NAMES]
    (fault,) = label_faults(with_masks(tmp_path, [MASK * 0], names))
    assert "only the class 'floor'" in fault
    (fault,) = label_faults(with_masks(tmp_path, [MASK % 2], names))
    assert "'cat' has no example left" in fault
    assert not label_faults(with_masks(tmp_path, [MASK % 2, MASK, *[MASK % 2] * 30], names))


def test_palettes_that_an_optimiser_has_reordered(tmp_path):
    with_masks(tmp_path, [MASK] * 2, ["floor", *NAMES])
    for number, order in enumerate([[0, 1, 2], [0, 2, 1]]):
        image = Image.fromarray(np.uint8(order)[MASK])
        image.putpalette(np.uint8([(0, 0, 0), (200, 0, 0), (0, 200, 0)])[order].tobytes())
        image.save(tmp_path / f"masks/0{number}.png")
    (fault,) = label_faults(with_masks(tmp_path, [], ["floor", *NAMES]))
    assert "Give each class its colour" in fault


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.h264", "libx264"), ("a.avi", "mpeg4")],
)
def test_a_video_without_labels_is_read_in_any_order(tmp_path, name, codec):
    images = [np.roll(noise(1)[0], number, axis=1) for number in range(40)]
    in_order = list(open_media(write_video(tmp_path / "in" / name, images, codec=codec)).frames)
    write(tmp_path / "in/still.png")
    dataset = FolderDataset(data_root=str(tmp_path), images=f"in/{name}")
    assert dataset.tasks == () and 4 <= len(dataset) <= 8
    for index in reversed(range(len(dataset))):
        frame = dataset.load_frame(index)
        assert np.array_equal(frame["img"], in_order[frame["frame_number"]].image)
    sizes = [len(load(tmp_path, split, images="in", test_share=0.5)) for split in ("train", "test")]
    assert sizes == [len(dataset) + 1, 0]
