import numpy as np
import pytest

from mmxconn.report import tested
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.pixel_tally import PixelTally
from mmxconn.report.scores_page import write_scores_page
from tests.report.pages import Page, made_up_source, source_of


@pytest.fixture
def written(tmp_path):
    def write(source, history=None):
        (file := tmp_path / "model.pth").write_bytes(b"")
        model = tested.TestedModel(
            path=file, parameters=1, device="cpu", has_thresholds=True, history=history or {}
        )
        write_scores_page(tmp_path / "report.html", source.name, model, [source])
        return Page(tmp_path / "report.html")

    return write


@pytest.mark.parametrize("others", [0, 30])
def test_names_stay_text(written, others):
    names = ["</title><script>alert(1)</script>", '"><img src=x onerror=a()>', "a&amp;b", "鳥"]
    names += [f"class {n}" for n in range(others)]
    page = written(made_up_source(names, 40, "<i onload='x'>\n\udcff.jpg"))
    page.assert_stands_alone()
    assert all(page.row(name, "F1") and page.row(name, "IoU") for name in names)
    assert r"<i onload='x'>\n\udcff.jpg" in page.text


def test_150_classes_are_all_there_in_a_small_file(written, tmp_path):
    names = [f"class {n}" for n in range(150)]
    page = written(made_up_source(names, 600))
    assert all(page.row(name, "F1") and page.row(name, "IoU") for name in names)
    assert page.tags.count("polyline") == 3 * 150 and page.text.count("All 150 classes") == 2
    assert (tmp_path / "report.html").stat().st_size < 2e6


def test_it_says_why_a_class_scored_0_and_which_are_too_rare_to_judge(written):
    names, boxes, pixels = ["cat", "dog", "ant", "owl", "yak"], BoxTally([0.5] * 5), PixelTally(5)
    truth = [
        [0, 0, 40, 40, 0, 1],
        [50, 0, 90, 40, 1, 1],
        [0, 50, 4, 54, 2, 1],
        [9, 60, 40, 90, 3, 1],
    ]
    predicted = [[0, 0, 40, 40, 0, 0.9], [50, 0, 90, 40, 0, 0.8], [9, 60, 40, 90, 3, 0.3]]
    for index in range(12):
        boxes.add(
            index,
            np.float32(truth[: 4 if index < 2 else 3]),
            np.float32(predicted[: 3 if index < 2 else 2]),
        )
        pixels.add(index, np.array([[0, 0, 1, 2]]), np.array([[0, 0, 0, 2]]))
    boxes.finish()
    page = written(source_of(names, boxes, pixels, examples=dict(det=dict(cat=90, dog=40, ant=1))))
    for sentence in (
        "dog has an F1 of 0.012 of 12 boxes: taken for another class: cat (12).",
        "ant has an F1 of 0.012 of 12 boxes: not detected, at any score.The model never predicted",
        "The training data has 1 box of it; the median class has 40.Its boxes are about 4 pixels",
        "owl has an F1 of 0.02 of 2 boxes: found, but at scores of about 0.3, under the threshold.",
        "a threshold of 0.299 gives F1 100",
        "2 classes have too few examples to judge, under 10 boxes: yak (0), owl (2).",
        "100% of its pixels were taken for another class: cat (100%).",
    ):
        assert sentence in page.text
    assert "cat has an" not in page.text
    assert [page.row("cat", "F1")[key] for key in ("Precision", "Recall")] == ["50.0", "100.0"]
    assert page.row("cat", "IoU")["IoU"] == "66.7"
    assert ["dog", "12", "", "", "", "", ""] in page.rows


def test_a_test_with_nothing_to_find_has_a_page(written):
    boxes, pixels = BoxTally([0.5]), PixelTally(1)
    boxes.add(0, np.zeros((0, 6)), np.zeros((0, 6)))
    boxes.finish()
    pixels.add(0, np.full((4, 4), 255), np.zeros((4, 4), int))
    assert "no box to find" in written(source_of(["cat"], boxes, pixels)).text


@pytest.mark.parametrize(
    ("joined", "behind"),
    [
        (dict(images="a", miss_rate=25, mIoU=70), "road (Miss rate 25.0 against 20.0)."),
        (dict(images="a", miss_rate=15, mIoU=50), "road (mIoU 50.0 against 60.0)."),
        (dict(images="a", miss_rate=20, mIoU=70), None),
        (dict(images="other ones", miss_rate=25, mIoU=50), None),
    ],
)
def test_it_says_where_the_joined_network_is_behind(written, joined, behind):
    alone = dict(
        det=dict(road=dict(images="a", miss_rate=20)), seg=dict(road=dict(images="a", mIoU=60))
    )
    page = written(source_of(["cat"]), dict(held_out=dict(road=joined), single_task=alone))
    start = "On held-out data, the joined network is behind a single-task network on "
    assert start + behind in page.text if behind else start not in page.text
