import json
import struct
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets import FolderDataset
from mmxconn.datasets.formats.images import read_image, read_image_size
from mmxconn.errors import InputError

WIDTH, HEIGHT = 80, 40
NAME = "café 1"
CLASSES = ["cat", "dog"]
IDS = (np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH) // 7 % 3).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (128, 64, 128), (220, 20, 60)], np.uint8)
GREY = np.add.outer(np.arange(HEIGHT), 2 * np.arange(WIDTH)).astype(np.uint8)


@pytest.fixture
def root(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
        for junk in (".DS_Store", f"._{NAME}.png", f"._{NAME}.txt", f"._{NAME}.xml"):
            (tmp_path / folder / junk).write_bytes(b"\0\5\26\7")
    Image.fromarray(GREY).save(tmp_path / "images" / f"{NAME}.JPG")
    return tmp_path


def load(root, **options):
    return FolderDataset(
        data_root=str(root), images="images", split="test", test_share=1, **options
    )


def coco(boxes, size=(WIDTH, HEIGHT)):
    ids = {"cat": 7, "dog": 3, "bird": 90}
    content = dict(
        images=[dict(id=5, file_name=f"C:\\shots\\{NAME}.jpg", width=size[0], height=size[1])],
        categories=[dict(id=number, name=name) for name, number in ids.items()],
        annotations=[
            dict(image_id=5, category_id=ids[name], bbox=box, iscrowd=flag)
            for name, box, flag in boxes
        ],
    )
    return "labels/all.json", json.dumps(content, indent=1, ensure_ascii=False)


def voc(boxes, size=(WIDTH, HEIGHT)):
    objects = [
        f"<object><name>{name}</name><difficult>{flag}</difficult>\n"
        "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
        f"<bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        "</bndbox></object>"
        for name, (x, y, w, h), flag in boxes
    ]
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"labels/{NAME}.xml", f"<annotation>{sides}{''.join(objects)}</annotation>"


def yolo(boxes):
    rows = [
        f"{[*CLASSES, 'bird'].index(name)} {(x + w / 2) / WIDTH} {(y + h / 2) / HEIGHT} "
        f"{w / WIDTH} {h / HEIGHT}\n"
        for name, (x, y, w, h), _ in boxes
    ]
    return f"labels/{NAME}.txt", "\n".join(rows)


def birds(boxes):
    rows = [f"{x},{y},{w},{h},{'u' if flag else 'b'}" for _, (x, y, w, h), flag in boxes]
    return "birds.txt", "\n".join([f"{NAME}.jpg", *rows, "1,1,5,5,n"])


def with_boxes(root, file, windows=False, **options):
    name, text = file
    (root / name).write_bytes(("\ufeff" + text.replace("\n", "\r\n") if windows else text).encode())
    location = "labels" if NAME in name else name
    options.setdefault("box_classes", ["bird"] if name == "birds.txt" else CLASSES)
    return load(root, boxes=location, **options)


@pytest.mark.parametrize("write", [coco, voc, yolo, birds])
@pytest.mark.parametrize("seed", range(6))
def test_every_format_gives_the_same_boxes(root, write, seed):
    random = np.random.default_rng(seed)
    # Some overhang the image; seed 0 has no objects.
    boxes = [
        (CLASSES[n % 2], [*random.uniform(-5, 35, 2), *random.uniform(6, 60, 2)], int(n == 3))
        for n in range(seed)
    ]
    frame = with_boxes(root, write(boxes), windows=seed % 2).load_frame(0)
    corners = np.reshape([[x, y, x + w, y + h] for _, (x, y, w, h), _ in boxes], (-1, 4))
    np.testing.assert_allclose(frame["gt_bboxes"], corners.clip(0, [WIDTH, HEIGHT] * 2), atol=1e-4)
    assert frame["gt_bboxes_labels"].tolist() == [n % 2 * (write != birds) for n in range(seed)]
    assert frame["gt_ignore_flags"].tolist() == [n == 3 and write != yolo for n in range(seed)]


def test_box_classes_are_merged_and_ignored_by_name(root):
    boxes = [(name, [1, 1, 9, 9], 0) for name in ("cat", "dog", "bird")]
    dataset = with_boxes(root, coco(boxes), merge=dict(cat="pet", dog="pet"), ignore=["bird"])
    frame = dataset.load_frame(0)
    assert dataset.classes("det") == ("pet",)
    assert frame["gt_bboxes_labels"].tolist() == [0, 0, -1]
    assert frame["gt_ignore_flags"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (coco([("bird", [1, 1, 5, 5], 0)]), r"all\.json, image 5: unknown class 'bird'"),
        (voc([("Cat", [1, 1, 5, 5], 0)]), r"1\.xml, object 1: unknown class 'Cat'"),
        (yolo([("bird", [1, 1, 5, 5], 0)]), r"1\.txt, line 1: class 2 is not one of 0 to 1"),
        (coco([], size=(40, 80)), r"labelled at 40x80, but .*\.JPG is 80x40"),
        (voc([], size=(40, 80)), r"1\.xml: labelled at 40x80"),
        (voc([("cat", [9, 1, -5, 5], 0)]), "negative width"),
        (voc([("cat", [float("nan"), 1, 5, 5], 0)]), "not finite"),
        (voc([("cat", [90, 1, 5, 5], 0)]), "outside the 80x40 image"),
        ((f"labels/{NAME}.xml", "<annotation><obj"), "not valid XML"),
        ((f"labels/{NAME}.txt", "0 20 10 8 8"), "expected shares"),
        ((f"labels/{NAME}.txt", "0 .5 .5 .2"), "expected a class and 4 numbers"),
        ((f"labels/{NAME} copy.txt", "0 .5 .5 .2 .2"), "copy.*is not in"),
        (("birds.txt", f"{NAME}.jpg\n1,2,3,4,x"), "line 2: expected x,y,w,h and then b, n or u"),
        (("birds.txt", "1,2,3,4,b"), "before the first image"),
        (("birds.txt", f"{NAME}.jpg\nn/a,2,3,4,b"), "line 2: expected only numbers"),
    ],
    ids=range(15),
)
def test_bad_boxes_name_the_file_and_the_cause(root, file, message):
    with pytest.raises(InputError, match=message):
        with_boxes(root, file)


@pytest.mark.parametrize("row", ["0 .5 .5 .5 .5 .4 .4 2 .6 .6 0", "0 .25 .5 .5 .25 .75 .75"])
def test_yolo_keypoints_and_outlines_give_their_box(root, row):
    frame = with_boxes(root, (f"labels/{NAME}.txt", row)).load_frame(0)
    assert frame["gt_bboxes"].tolist() == [[20, 10, 60, 30]]


def test_a_folder_of_two_formats_is_an_error(root):
    (root / "labels/other.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(InputError, match=r"other\.txt: YOLO labels in a folder of VOC"):
        with_boxes(root, voc([]))


def test_a_label_never_goes_to_a_namesake_in_another_folder(root):
    for name in ("images/v1/0.png", "images/v2/1.png", "labels/v2/0.txt"):
        (root / name).parent.mkdir()
        Image.fromarray(GREY).save(root / name) if "png" in name else (root / name).touch()
    with pytest.raises(InputError, match="its image 'v2/0' is not in"):
        load(root, boxes="labels", box_classes=CLASSES)


def test_citypersons_reads_the_same_from_both_of_its_files(real_data, tmp_path):
    listed = json.loads((real_data / "citypersons/val_gt.json").read_text())["images"][:20]
    (tmp_path / "images/city").mkdir(parents=True)
    Image.new("1", (2048, 1024)).save(tmp_path / "blank.png")
    for image in listed:
        (tmp_path / "images/city" / image["im_name"]).symlink_to(tmp_path / "blank.png")
    (tmp_path / "only.txt").write_text("\n".join(image["im_name"] for image in listed))
    counted = []
    for name in ("anno_val.mat", "val_gt.json"):
        boxes = str(real_data / "citypersons" / name)
        dataset = load(tmp_path, boxes=boxes, box_classes=["pedestrian"], only="only.txt")
        counted.append(
            [[(i["bbox"], i["ignore_flag"]) for i in f["instances"]] for f in dataset.frames()]
        )
    assert counted[0] == counted[1] and len(counted[0]) == 20 and any(counted[0])


def palette_image(ids):
    image = Image.fromarray(ids)
    image.putpalette(COLOURS.tobytes())
    return image


BY_INDEX = ["ground", "road", "person"]
BY_COLOUR = dict(ground=(0, 0, 0), road=[128, 64, 128], person="#dc143c")
MASKS = {
    "index": (Image.fromarray(IDS), BY_INDEX),
    "index saved as RGB": (Image.fromarray(IDS).convert("RGB"), BY_INDEX),
    "palette by index": (palette_image(IDS), BY_INDEX),
    "palette by colour": (palette_image(IDS), BY_COLOUR),
    "16-bit": (Image.fromarray(IDS * np.uint16(500)), dict(ground=0, road=500, person=[999, 1000])),
    "colour": (Image.fromarray(COLOURS[IDS]), BY_COLOUR),
    "colour with alpha": (Image.fromarray(COLOURS[IDS]).convert("RGBA"), BY_COLOUR),
}


def mask_of(root, image, classes, **options):
    # macOS spells names with the accent as a character of its own.
    image.save(root / "labels" / f"{unicodedata.normalize('NFD', NAME)}.PNG")
    return load(root, masks="labels", mask_classes=classes, **options).load_frame(0)["gt_seg_map"]


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_same_labels(root, kind):
    assert np.array_equal(mask_of(root, *MASKS[kind]), IDS)


@pytest.mark.parametrize("classes", [["ground", "bird"], dict(ground=0, bird=255)])
@pytest.mark.parametrize("mode", ["L", "1", "RGB", "white first", "black first"])
def test_black_and_white_masks(root, classes, mode):
    if "first" in mode:
        image = Image.fromarray(((IDS == 1) == (mode == "black first")).astype(np.uint8))
        image.putpalette([0, 0, 0, 255, 255, 255][:: 1 if mode == "black first" else -1])
    else:
        image = Image.fromarray((IDS == 1) * np.uint8(255)).convert(mode)
    assert np.array_equal(mask_of(root, image, classes), IDS == 1)


def test_255_stays_unlabelled_beside_ids_0_and_1(root):
    ids = np.where(IDS == 2, 255, IDS).astype(np.uint8)
    assert np.array_equal(mask_of(root, Image.fromarray(ids), ["ground", "bird"]), ids)


def test_mask_classes_are_merged_and_ignored_by_name(root):
    options = dict(merge=dict(person="road"), ignore=["ground"])
    mask = mask_of(root, Image.fromarray(IDS), BY_INDEX, **options)
    assert np.array_equal(mask, np.where(IDS == 0, 255, 0))
    options = dict(merge=dict(person="ground"), ignore=["ground"])
    mask = mask_of(root, Image.fromarray(IDS), BY_INDEX, **options)
    assert np.array_equal(mask, np.where(IDS == 1, 0, 255))


@pytest.mark.parametrize(
    ("image", "classes", "options", "message"),
    [
        (Image.fromarray(IDS * 4), BY_INDEX, {}, r"PNG: unknown label values \[4, 8\]"),
        (Image.fromarray(COLOURS[IDS] // 2), BY_COLOUR, {}, r"values \[\(64, 32, 64\)"),
        (Image.fromarray(COLOURS[IDS]), BY_INDEX, {}, "PNG: this mask has colours"),
        (Image.fromarray(IDS.T), BY_INDEX, {}, "PNG: the mask is 40x80, but .* is 80x40"),
        (Image.fromarray(IDS), BY_INDEX, dict(mask_suffix="_m"), "JPG: has no mask"),
        (Image.fromarray(IDS), BY_INDEX, dict(ignore=["sky"]), "'sky', but mask_classes doesn't"),
        (Image.fromarray(IDS), dict(a=0, b=[0, 1]), {}, "gives 0 to b and to another"),
        (Image.fromarray(np.dstack([IDS * 0, IDS])), BY_INDEX, {}, "in the transparency"),
    ],
    ids=range(8),
)
def test_bad_masks_name_the_file_and_the_cause(root, image, classes, options, message):
    with pytest.raises(InputError, match=message):
        mask_of(root, image, classes, **options)


@pytest.mark.parametrize(
    "kind",
    ["L.png", "LA.png", "P.png", "RGB.png", "RGBA.png", "CMYK.tif", "CMYK.jpg", "16.png", "16.tif"],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, kind):
    mode, suffix = kind.split(".")
    deep = Image.fromarray(GREY * np.uint16(257))
    image = deep if mode == "16" else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / f"a.{suffix}", **dict(quality=100) if suffix == "jpg" else {})
    pixels = read_image(tmp_path / f"a.{suffix}")
    assert pixels.dtype == np.uint8 and pixels.shape == (HEIGHT, WIDTH, 3)
    assert np.abs(pixels - GREY[..., None].astype(int)).max() <= (2 if suffix == "jpg" else 0)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, suffix, orientation, turns):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(GREY, turns)).convert("RGB").save(path, exif=exif)
    assert read_image_size(path) == (WIDTH, HEIGHT)
    assert np.abs(read_image(path)[..., 0] - GREY.astype(int)).max() <= 3


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_truncated_image_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match=rf"a\.{suffix}: not a readable image.*(?i:truncated)"):
        read_image(path)


def test_an_image_over_the_limit_is_refused_from_its_header(root):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20000, 20000, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    (root / "images/huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT")
    with pytest.raises(InputError, match=r"huge\.png.*400000000 pixels.*limit"):
        with_boxes(root, yolo([]))


def test_splits_are_disjoint_and_keep_folders_whole(root):
    (root / "images" / f"{NAME}.JPG").unlink()
    for video in range(10):
        for kind in ("images", "labels"):
            (root / kind / f"video{video}").mkdir()
            for frame in range(2):
                Image.fromarray(IDS).save(root / kind / f"video{video}" / f"{frame}.png")
    options = dict(data_root=str(root), images="images", masks="labels", mask_classes=BY_INDEX)
    videos = [
        {frame["img_id"][:6] for frame in FolderDataset(split=split, **options).frames()}
        for split in ("train", "val", "test")
    ]
    assert all(videos) and sum(map(len, videos)) == len(set.union(*videos)) == 10


@pytest.mark.parametrize("only", [None, "train.txt"])
def test_test_images_never_train_and_255_means_the_same_in_both(root, only):
    (root / "images" / f"{NAME}.JPG").unlink()
    for name in "abcd":
        Image.fromarray(GREY).save(root / f"images/{name}.png")
        Image.fromarray(np.where(IDS == 2, 255, IDS * (name == "a"))).save(
            root / f"labels/{name}.png"
        )
    (root / "train.txt").write_text("a\nb\nc")
    (root / "test.txt").write_text("c\nd")
    options = dict(data_root=str(root), images="images", masks="labels", mask_classes=CLASSES)
    options.update(only=only, test=dict(only="test.txt"), val_share=0)
    train, test = (FolderDataset(split=split, **options) for split in ("train", "test"))
    assert [frame["img_id"] for frame in train.frames()] == ["a", "b"]
    assert test.load_frame(0)["gt_seg_map"].max() == 255


@pytest.mark.parametrize("listed", [["cat"], ["dog", "cat", "bird"]])
def test_background_boxes_are_dropped_where_ignored_ones_are_regions(root, listed):
    name, text = voc(
        [(name, (x, 5, 9, 9), 0) for name, x in [("dog", 1), ("cat", 20), ("bird", 40)]]
    )
    (root / name).write_text(text, encoding="utf-8")
    dataset = load(root, boxes="labels", box_classes=listed, background="dog", ignore=["bird"])
    frame = dataset.load_frame(0)
    assert dataset.classes("det") == ("cat",)
    assert frame["gt_bboxes"][:, 0].tolist() == [20, 40]
    assert frame["gt_ignore_flags"].tolist() == [False, True]
