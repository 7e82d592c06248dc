import json
import shutil

import numpy as np
import pytest

from mmxconn.datasets.formats.boxes.coco_json import read_coco_ground_truth
from mmxconn.datasets.formats.caltech.annotations import read_caltech_annotations
from mmxconn.datasets.formats.caltech.results import read_caltech_results, write_caltech_results
from mmxconn.errors import InputError
from tests.evaluation.scenes import detections_of, write_small_caltech


@pytest.fixture(scope="module")
def ground_truth(tmp_path_factory):
    return read_caltech_annotations(write_small_caltech(tmp_path_factory.mktemp("caltech"))[0])


@pytest.fixture
def read(ground_truth, tmp_path):
    def read(first, second=""):
        (tmp_path / "set06").mkdir(exist_ok=True)
        for name, text in (("V000", first), ("V001", second)):
            content = text.encode() if isinstance(text, str) else text
            (tmp_path / f"set06/{name}.txt").write_bytes(content)
        return read_caltech_results(tmp_path, ground_truth)

    return read


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_separators_and_line_ends_reads_the_same(read, seed):
    generator = np.random.default_rng(seed)
    frames = generator.choice([30, 60, 90], 6)
    values = generator.uniform([-9, -9, 0, 0, -9], 99, (6, 5))
    text = generator.choice(["", "\ufeff", "\n"])
    for row in np.column_stack([frames, values]).tolist():
        fields = map(generator.choice([repr, "{:.17e}".format, '"{}"'.format]), row)
        text += generator.choice([",", " ", "\t", ", ", "   ", ";"]).join(fields)
        text += generator.choice(["\n", "\r\n", "\r", " \n\n", ",\n", "\n% note\n"])
    detections = read(text, generator.choice(["", "\ufeff", "\r\n \r\n"]))
    assert detections.images.tolist() == (frames // 30 - 1).tolist()
    np.testing.assert_array_equal(np.column_stack([detections.boxes, detections.scores]), values)


def test_written_results_read_back_exactly_from_a_folder_or_zip(ground_truth, tmp_path):
    values = np.random.default_rng(0).uniform(0, 99, (4, 5))
    written = detections_of(values[:, :4], scores=values[:, 4], images=[0, 0, 1, 2])
    write_caltech_results(tmp_path / "out", written, ground_truth)
    assert (tmp_path / "out/set06/V000.txt").read_text().startswith("30,")
    assert (tmp_path / "out/set06/V001.txt").read_text() == ""
    shutil.make_archive(tmp_path / "out", "zip", tmp_path, "out")
    for name in ("out", "out.zip"):
        detections = read_caltech_results(tmp_path / name, ground_truth)
        assert detections.images.tolist() == [0, 0, 1, 2]
        np.testing.assert_array_equal(detections.boxes, written.boxes)
        np.testing.assert_array_equal(detections.scores, written.scores)


def test_a_detector_run_on_every_frame_is_read_on_the_scored_ones(read):
    every_frame = "".join(f"{frame} 1 1 1 1 {frame}\n" for frame in range(1, 96))
    assert read(every_frame, "29 1 1 1 1 1").scores.tolist() == [30, 60, 90]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("29 1 1 1 1 1\n59 1 1 1 1 1", "frame 29 seems counted from 0"),
        ("0 1 1 1 1 1\n30 1 1 1 1 1", "line 1: frame 0 .* counted from 0"),
        ("30 1 1 1 1 1\n\n30 1 1 1 1 nan", "line 3: the score is NaN"),
        ("30 1 1 1 1 inf", "the score is infinite"),
        ("30 1 1 -1 1 1", "negative width or height"),
        ("30 nan 1 1 1 1", "is not finite"),
        ("30 1 1 1e300 1 1", "lies beyond"),
        ("30.5 1 1 1 1 1", "not a whole number"),
        ("nan 1 1 1 1 1", "not a whole number"),
        ("120 1 1 1 1 1", "frame 120 is not in the ground truth"),
        ("30 1 1 1 1", "expected 6 values.* got 5"),
        ("30 1,5 1 1 1 0,9", "decimal mark"),
        ("frame x y w h score", "line 1: expected only numbers"),
        ("30 1 1 1 1 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_rows_name_the_file_and_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"set06.V000\.txt.*{cause}"):
        read(text, "30 1 1 1 1 1")


def test_results_with_no_row_on_a_scored_frame_are_refused(read):
    with pytest.raises(InputError, match="counted from 0"):
        read("2 1 1 1 1 1\n5 1 1 1 1 1\n29 1 1 1 1 1")


def test_the_videos_must_be_the_ground_truths(read, ground_truth, tmp_path, caplog):
    for other_set in ("set00", "set07"):
        (tmp_path / other_set).mkdir()
        (tmp_path / other_set / "V000.txt").write_text("30 1 1 1 1 1")
    assert len(read("").scores) == 0
    assert ": set07 not scored" in caplog.text

    (tmp_path / "set06/V002.txt").write_text("30 1 1 1 1 1")
    with pytest.raises(InputError, match=r"V002\.txt: the video is not in the ground truth"):
        read("")
    (tmp_path / "set06/V001.txt").unlink()
    with pytest.raises(InputError, match=r"V001\.txt is missing"):
        read_caltech_results(tmp_path, ground_truth)


def test_rows_numbered_by_image_are_refused_though_some_land_on_scored_frames(tmp_path):
    images = [dict(id=n, file_name=f"set06_V000_I{30 * n - 1:05d}.jpg") for n in range(1, 36)]
    content = dict(images=images, categories=[dict(id=1, name="person")])
    (tmp_path / "truth.json").write_text(json.dumps(content))
    truth = read_coco_ground_truth(tmp_path / "truth.json")
    (tmp_path / "set06").mkdir()
    (tmp_path / "set06/V000.txt").write_text("30 1 1 1 1 1")
    assert read_caltech_results(tmp_path, truth).images.tolist() == [0]
    (tmp_path / "set06/V000.txt").write_text("".join(f"{n} 1 1 1 1 1\n" for n in range(1, 36)))
    with pytest.raises(InputError, match=r"V000\.txt: .* seem to count the 35 scored images"):
        read_caltech_results(tmp_path, truth)
