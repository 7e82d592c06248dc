import io
import json
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets.formats.images import FULL_RANGE, read_image
from mmxconn.datasets.formats.media import open_media
from mmxconn.errors import InputError
from mmxconn.inference.inputs import as_bgr
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.tally import Tally
from mmxconn.inference.yolo_files import YoloFiles

INFO = ModelInfo(
    classes=dict(det=["cat", "[/dog]"], seg=["floor", "wall", "sky"]),
    palettes=dict(det=[[255, 0, 0], [0, 0, 255]], seg=[[0, 0, 0], [0, 90, 0], [90, 90, 90]]),
    image_scales={},
    pixel_range=FULL_RANGE,
    thresholds={"cat": 0.8, "[/dog]": 0.25},
)
IMAGE = np.random.default_rng(0).integers(256, size=(80, 160, 3), dtype=np.uint8)
FOUND = Prediction(
    boxes=np.float32([[10, 30, 40, 70], [60, 30, 90, 70], [110, 30, 150, 70]]),
    scores=np.float32([0.9, 0.6, 0.25]),
    labels=np.array([0, 0, 1]),
    label_map=np.repeat(np.uint8([[0], [2]]), 40, axis=0).repeat(160, axis=1),
    info=INFO,
    image=IMAGE,
)


def test_boxes_are_filtered_by_score_threshold_and_class():
    assert FOUND.names == ["cat", "cat", "[/dog]"] and FOUND.mask("sky").sum() == 40 * 160
    assert FOUND.filter(0.5).boxes[:, 0].tolist() == [10, 60]
    assert FOUND.filter("auto").boxes[:, 0].tolist() == [10, 110]
    assert FOUND.filter(classes="[/dog]").names == FOUND.filter(classes=[1]).names == ["[/dog]"]
    assert FOUND.filter(classes=FOUND.labels[0]).names == ["cat", "cat"]
    assert FOUND.filter(0.7, ["[/dog]"]).boxes.shape == (0, 4) and len(FOUND.boxes) == 3
    for wrong in (dict(classes=["bird"]), dict(min_score=50), dict(min_score="0.5")):
        with pytest.raises(InputError, match=r"bird|min_score"):
            FOUND.filter(**wrong)


def test_boxes_are_drawn_from_their_thresholds_unless_filtered_by_score():
    def drawn(found):
        return [found.draw()[70, x].tolist() for x in (25, 75, 130)]

    red, blue = [0, 0, 255], [255, 0, 0]
    assert drawn(FOUND)[::2] == [red, blue] and drawn(FOUND)[1] != red
    assert drawn(FOUND.filter(0.5))[:2] == [red, red]
    assert FOUND.draw(legend=False).shape == IMAGE.shape


def test_it_is_saved_and_shown_in_rgb(tmp_path):
    rgb = FOUND.draw()[..., ::-1]
    assert np.array_equal(Image.open(FOUND.save(tmp_path / "new/a.png")), rgb)
    assert np.array_equal(Image.open(io.BytesIO(FOUND._repr_png_())), rgb)
    assert Image.open(FOUND.save(str(tmp_path / "a.JPG"))).format == "JPEG"
    for suffix in (".webp", ".bmp", ".tif"):
        assert np.shape(Image.open(FOUND.save(tmp_path / f"a{suffix}"))) == rgb.shape
    last = json.loads(FOUND.save(tmp_path / "a.json").read_text())[-1]
    assert last == dict(box=[110, 30, 150, 70], score=0.25, label=1, name="[/dog]")
    with pytest.raises(InputError, match="would be written over"):
        replace(FOUND, path=tmp_path / "a.JPG").save(tmp_path / "a.JPG")


def test_a_files_picture_is_read_again_in_any_order(streets):
    video = next(streets.glob("caltech/set00/*.seq"))
    frames = [frame.image for frame in open_media(video).frames]
    for number in (1, 3, 3, 0):
        found = pickle.loads(pickle.dumps(Prediction(info=INFO, path=video, frame=number)))
        assert np.array_equal(found.draw(legend=False), frames[number])


def test_supervision_gets_boxes_or_masks():
    pytest.importorskip("supervision")
    boxes, masks = FOUND.to_supervision(), FOUND.to_supervision("seg")
    assert np.array_equal(boxes.xyxy, FOUND.boxes) and boxes.class_id.tolist() == [0, 0, 1]
    assert boxes["class_name"].tolist() == FOUND.names and boxes.confidence[2] == 0.25
    assert masks["class_name"].tolist() == ["floor", "sky"] and masks.mask[1, 40:].all()
    assert len(FOUND.filter(1).to_supervision()) == 0


def test_without_supervision_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(InputError, match="pip install supervision"):
        FOUND.to_supervision()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "I;16"])
def test_a_pil_image_is_read_as_its_file_is(mode, tmp_path):
    deep = Image.fromarray(IMAGE[..., 0].astype(np.uint16) * 16)
    image, exif = deep if mode == "I;16" else Image.fromarray(IMAGE).convert(mode), Image.Exif()
    exif[0x0112] = 6
    image.save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as opened:
        assert np.array_equal(as_bgr(opened, (0, 4095)), read_image(path, pixel_range=(0, 4095)))
        assert opened.size == (160, 80) and as_bgr(opened, FULL_RANGE).shape == (160, 80, 3)


def test_a_tally_counts_frames_milliseconds_and_finds():
    tally = Tally(INFO)
    for seconds in (0.01, 0.02):
        tally.add(FOUND, seconds)
    assert tally.note() == "15.0 ms a frame  4 boxes"
    assert "cat 2, [/dog] 2" in tally.summary() and "floor 50.0%, sky 50.0%" in tally.summary()


def test_a_line_break_in_a_name_leaves_yolos_numbers_right(tmp_path):
    for _ in range(2):  # the second job finds its classes in the first one's file
        files = YoloFiles(tmp_path / "classes.txt", ["big\ncat", "dog"], INFO.least_scores(), False)
        files.write(FOUND, IMAGE.shape, tmp_path / "a.txt")
        assert (tmp_path / "classes.txt").read_text().splitlines() == [r"big\ncat", "dog"]
        assert [row[0] for row in (tmp_path / "a.txt").read_text().splitlines()] == ["0", "1"]
