import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from mmxconn.datasets.formats.boxes.box_files import BoxFiles
from mmxconn.datasets.formats.shapes import outlines
from mmxconn.errors import InputError

SIZE = (50, 30)


@pytest.fixture
def read(tmp_path):
    def read(files, format=None, names=(), root="labels", also_known=()):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        found = BoxFiles.find(tmp_path / root, format, names, also_known=also_known)
        return [image for path in found.files for image in found.read(path)]

    return read


def drawn(outline):
    mask = np.zeros(SIZE[::-1], bool)
    for window, inside in outlines.patches(outline, SIZE, "here"):
        mask[window] |= inside
    return mask


def block(x1, y1, x2, y2):
    mask = np.zeros(SIZE[::-1], bool)
    mask[y1:y2, x1:x2] = True
    return mask


@pytest.mark.parametrize("seed", range(30))
def test_outlines_are_drawn_as_pycocotools_draws_them(seed):
    random = np.random.default_rng(seed)
    centre = random.uniform(-10, 60, 2)
    polygons = [(centre + random.uniform(-20, 20, (n, 2))).round(1).ravel() for n in (3, 7)]
    polygons = [each.astype(np.float32).tolist() for each in polygons]
    code = coco_mask.merge(coco_mask.frPyObjects(polygons, *SIZE[::-1]))
    expected = coco_mask.decode(code) > 0
    # An edge through a pixel's very centre may round either way.
    assert (drawn(outlines.from_coco(polygons)) != expected).sum() <= 1
    text = dict(code, counts=code["counts"].decode())
    assert np.array_equal(drawn(outlines.from_coco(text)), expected)
    flat = np.r_[False, expected.T.ravel()]
    runs = np.diff(np.r_[0, np.flatnonzero(np.diff(flat)), expected.size]).tolist()
    assert np.array_equal(drawn(outlines.from_coco(dict(code, counts=runs))), expected)


def test_kitti(read):
    text = "Van 0.1 1 -1.2 3.5 4 20 18.25 2 1.9 5 1 2 30 -1\n"
    text += "DontCare -1 -1 -10 30 2 40 9 -1 -1 -1 -1000 -1000 -1000 -10\n"
    _, image = read({"labels/0.txt": "", "labels/1.txt": text})
    assert [(box.corners, box.class_name, box.ignored) for box in image.boxes] == [
        ((3.5, 4, 20, 18.25), "Van", False),
        ((30, 2, 40, 9), None, True),
    ]
    with pytest.raises(InputError, match=r"2\.txt, line 1: expected KITTI's 15 values"):
        read({"labels/2.txt": "Van 0 0 0 1 2"})


def labelme(*shapes):
    keys = ("label", "shape_type", "points", "group_id", "mask")
    entries = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"labels/a.json": json.dumps(dict(shapes=entries, imageWidth=50, imageHeight=30))}


def test_labelme(read):
    Image.fromarray(np.uint8([[0, 1, 1], [0, 1, 1]])).save(png := io.BytesIO(), "png")
    files = labelme(
        ("cat", "rectangle", [[20, 9], [4, 2]]),
        ("dog", "polygon", [[1, 1], [5, 1], [5, 4], [1, 4]], 0),
        ("ball", "circle", [[30, 15], [33, 19]]),
        ("dog", "polygon", [[8, 1], [9, 1], [9, 6], [8, 6]], 0),
        ("nose", "point", [[3, 3]]),
        (
            "__ignore__",
            "mask",
            [[10, 20], [12, 21]],
            None,
            base64.b64encode(png.getvalue()).decode(),
        ),
    )
    (image,) = read({**files, "labels/labels.txt": "__ignore__\n_background_\ncat"})
    cat, dog, ball, ignored = image.boxes
    assert cat.corners == (4, 2, 20, 9) and (drawn(cat.outline) == block(4, 2, 20, 9)).all()
    assert dog.corners == (1, 1, 9, 6)
    assert (drawn(dog.outline) == block(1, 1, 5, 4) | block(8, 1, 9, 6)).all()
    assert ball.corners == (25, 10, 35, 20) and abs(drawn(ball.outline).sum() - 78.5) < 4
    assert ignored.ignored and (drawn(ignored.outline) == block(11, 20, 13, 22)).all()
    assert image.stated_size == SIZE and "shape 5: a point" in image.skipped[0]


def test_cvat_images(read):
    text = """<annotations><image name="a.png" subset="Train" width="50" height="30">
    <box label="bar" xtl="10" ytl="12" xbr="30" ybr="16" rotation="90" z_order="1"/>
    <polygon label="roof" points="1,1;9,1;9,5;1,5"><attribute name="x">y</attribute></polygon>
    <mask label="ink" rle="1, 2, 1, 2" left="40" top="20" width="3" height="2"/>
    <ellipse label="egg" cx="20" cy="15" rx="8" ry="3" rotation="90"/>
    <box label="tilt" xtl="15" ytl="14" xbr="35" ybr="16" rotation="45"/>
    <polyline label="lane" points="1,1;2,2"/><tag label="day"/></image>
    <image name="b.png" width="50" height="30"/></annotations>"""
    image, empty = read({"all.xml": text}, root="all.xml")
    roof, ink, egg, tilt, bar = image.boxes
    assert (image.image_name, image.stated_size, empty.boxes) == ("Train/a.png", SIZE, [])
    assert bar.corners == (18, 4, 22, 24) and egg.corners == (17, 7, 23, 23)
    assert (drawn(roof.outline) == block(1, 1, 9, 5)).all()
    assert ink.corners == (41, 20, 43, 22) and (drawn(ink.outline) == block(41, 20, 43, 22)).all()
    assert drawn(tilt.outline)[20, 30] and not drawn(tilt.outline)[10, 30]  # clockwise
    assert len(image.skipped) == 1


def test_cvat_tracks_end_where_they_are_outside(read):
    boxes = "".join(
        f'<box frame="{n}" outside="{int(n == 5)}" xtl="{n}" ytl="1" xbr="9" ybr="9"/>'
        for n in (3, 4, 5)
    )
    images = read(
        {"labels/a.xml": f'<annotations><track label="car">{boxes}</track></annotations>'}
    )
    found = [
        (each.image_name, box.class_name, box.corners[0]) for each in images for box in each.boxes
    ]
    assert found == [("frame_000003", "car", 3), ("frame_000004", "car", 4)]


def cvat(shape):
    return {"labels/a.xml": f'<annotations><image name="a.png">{shape}</image></annotations>'}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (labelme(("cat", "polygon", [[1, 2], [3]])), "shape 1: can't be read"),
        (labelme(("cat", "polygon", [[1, None]])), r"shape 1: expected \[x, y\] points"),
        (labelme((None, "polygon", [[1, 2]])), "shape 1: expected a class name"),
        (labelme(("cat", "star", [[1, 2]])), "unknown kind of shape"),
        (cvat('<box label="a" xtl="1"/>'), "image a.png, <box>: 'ytl' is missing"),
        (cvat('<mask label="a" rle="9" left="0" top="0" width="2" height="2"/>'), "cover 9 pixels"),
        ({**labelme(), "labels/b.txt": "0 .5 .5 .1 .1"}, "LABELME labels in a folder of YOLO"),
    ],
    ids=range(7),
)
def test_bad_shapes_name_the_file_and_the_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def yolo(*rows):
    return {f"labels/{number}.txt": f"0 {row}" for number, row in enumerate(rows)}


BOX = ".5 .5 .4 .2"


@pytest.mark.parametrize(
    ("files", "corners"),
    [
        (yolo(f"{BOX} 12", BOX), (0.3, 0.4, 0.7, 0.6)),
        (yolo(f"{BOX} .93 12", f"{BOX} .5"), (0.3, 0.4, 0.7, 0.6)),
        (yolo(f"{BOX} .4 .5 1 0 0 0", f"{BOX} .4 .5 2 .6 .5 1"), (0.3, 0.4, 0.7, 0.6)),
        (yolo(f"{BOX} .4 .5 .98"), (0.3, 0.4, 0.7, 0.6)),
        (
            {**yolo(f"{BOX} .4 .5"), "pose.yaml": "kpt_shape: [1, 2]\nnames: [a]"},
            (0.3, 0.4, 0.7, 0.6),
        ),
        (yolo(".3 .6 .7 .6 1 .7 1 1 0 1"), (0, 0.6, 1, 1)),  # by itself it fits flags 1 and 1
        (yolo(f"{BOX} .4 .5", ".1 .1 .2 .1 .2 .2 .1 .3", BOX), (0.4, 0.2, 0.5, 0.5)),
        (yolo(".4 .4 .6 .4 .6 .6 .4 .6"), (0.4, 0.4, 0.6, 0.6)),
    ],
    ids=range(8),
)
def test_yolos_kind_is_decided_for_the_dataset(read, files, corners):
    assert read(files, names=["a"])[0].boxes[0].corners == pytest.approx(corners)


@pytest.mark.parametrize("rest", [".4 .5 .6 .45", ".4 .5 1 .6 .5 1", ".4 .5 .9 .6 .5 .8", ".9 1"])
def test_yolo_rows_that_fit_two_kinds_are_refused_until_told(read, rest):
    files = yolo(f"{BOX} {rest}")
    with pytest.raises(InputError, match=r"could be outlines.*box_format"):
        read(files, names=["a"])
    assert read(files, "yolo-keypoints", ["a"])[0].boxes[0].corners[0] == 0.3
    assert read(files, "yolo-outlines", ["a"])[0].boxes[0].corners[0] == 0.4


@pytest.mark.parametrize(
    ("files", "given", "expected"),
    [
        ({"labels/classes.txt": "dog\ncat\n"}, ["cat", "dog"], "dog"),
        ({"obj.names": "dog\r\ncat"}, ["cat"], "dog"),
        ({"farm.yml": "names: {1: cat, 0: dog}"}, [], "dog"),
        ({"data.yaml": "names: [no, 010]", "other.yaml": "{"}, [], "no"),
        ({"data.yaml": "names: [chien, cat]"}, ["dog", "cat"], "dog"),
        ({"data.yaml": "names: [hen, fowl]"}, ["bird"], "hen"),
        ({"b.yaml": "train: b/images\nnames: [dog, cat]", "b/images/0.jpg": ""}, ["cat"], "cat"),
        ({"a.yaml": "names: [dog, cat]", "b.yaml": "names: [ox, dog, cat]"}, ["cat"], "cat"),
        ({"a.yaml": "train: labels\nnames: [dog, cat]", "b.yaml": "names: [cat]"}, ["cat"], "dog"),
    ],
    ids=range(9),
)
def test_a_yolo_number_means_the_name_in_its_file(read, files, given, expected):
    (image,) = read({**yolo(BOX), **files}, names=given, also_known=["hen", "fowl"])
    assert image.boxes[0].class_name == expected


def test_two_yolo_name_lists_that_disagree_are_refused(read):
    with pytest.raises(InputError, match=r"classes\.txt lists .* but .*data\.yaml lists"):
        read({**yolo(BOX), "labels/classes.txt": "a\nb", "data.yaml": "names: [b, a]"})
