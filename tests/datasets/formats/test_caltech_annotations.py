import shutil
from pathlib import Path

import numpy as np
import pytest

from mmxconn.datasets.formats import input_files
from mmxconn.datasets.formats.caltech.annotations import read_caltech_annotations
from mmxconn.datasets.formats.caltech.frames import Frame
from mmxconn.errors import InputError
from tests.evaluation.scenes import PERSON, write_small_caltech, write_vbb


@pytest.fixture
def annotations(tmp_path):
    return write_small_caltech(tmp_path)[0]


def zipped(folder):
    return Path(shutil.make_archive(folder, "zip", folder.parent, folder.name))


@pytest.mark.parametrize("locate", [lambda folder: folder, lambda folder: folder.parent, zipped])
def test_reads_every_30th_frame_of_the_test_sets(annotations, locate):
    write_vbb(annotations / "set00/V000.vbb", 30, [(29, "person", PERSON, 0)])
    (annotations / "set06/._V000.vbb").write_bytes(b"added by macOS")
    ground_truth = read_caltech_annotations(locate(annotations))
    assert ground_truth.image_ids == [
        *(f"set06/V000/I{frame:05d}" for frame in (29, 59, 89)),
        *(f"set06/V001/I{frame:05d}" for frame in (29, 59)),
    ]
    assert ground_truth.images.tolist() == [0, 0, 1, 2]
    assert ground_truth.ignored.tolist() == [False, True, False, False]
    assert ground_truth.visibility.tolist() == [np.inf, np.inf, 0.8, np.inf]


def test_follows_linked_sets(annotations, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/set06").symlink_to(annotations / "set06")
    assert len(read_caltech_annotations(tmp_path / "linked").image_ids) == 5


def test_reads_chosen_frames_and_refuses_unknown_ones(annotations):
    ground_truth = read_caltech_annotations(annotations, [Frame("set06/V000", 28)])
    assert ground_truth.boxes.tolist() == [PERSON]
    with pytest.raises(InputError, match=r"V000\.vbb: has 95 frames.*I00095"):
        read_caltech_annotations(annotations, [Frame("set06/V000", 95)])
    with pytest.raises(InputError, match=r"set01/V000\.vbb is missing"):
        read_caltech_annotations(annotations, [Frame("set01/V000", 0)])


def test_refuses_to_choose_between_two_copies(annotations):
    shutil.copytree(annotations, annotations.with_name("backup"))
    with pytest.raises(InputError, match="both for set06/V000"):
        read_caltech_annotations(annotations.parent)


def test_refuses_what_is_not_annotations(tmp_path):
    with pytest.raises(InputError, match="no Caltech annotations here"):
        read_caltech_annotations(tmp_path)
    (tmp_path / "page.zip").write_text("<html>")
    with pytest.raises(InputError, match=r"page\.zip: not a folder or a readable zip"):
        read_caltech_annotations(tmp_path / "page.zip")


def test_an_oversized_member_is_refused_unread(annotations, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match=r"annotations\.zip/.*\.vbb: .* the limit is 100"):
        read_caltech_annotations(zipped(annotations))


def test_reads_the_corrected_annotations(tmp_path):
    (tmp_path / "set06_V000_I00029.jpg.txt").write_bytes(
        b"\xef\xbb\xbf% bbGt version=3\r\n"
        b"person 10.5 20 40 100 0 0 0 0 0 0 0\r\n\r\n"
        b"person\t10\t20\t40\t100\t1\t10\t20\t40\t50\t1\t0\r\n"
        b"ignore 1 2 3 4 0 0 0 0 0\r\n"
        b"person-fa 1 2 3 4 0 0 0 0 0 0 0"
    )
    (tmp_path / "set06_V000_I00059.txt").write_text("% bbGt version=3\n")
    ground_truth = read_caltech_annotations(tmp_path)
    assert ground_truth.image_ids == ["set06/V000/I00029", "set06/V000/I00059"]
    assert ground_truth.boxes[:, 0].tolist() == [10.5, 10, 1]
    assert ground_truth.ignored.tolist() == [False, True, True]
    assert ground_truth.visibility.tolist() == [np.inf, 0.5, np.inf]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("person 1 2 3 4", "expected a label and 9 to 11 numbers"),
        ("person 1 2 -3 4 0 0 0 0 0 0 0", "negative width"),
        ("person 1 2 3 four 0 0 0 0 0 0 0", "expected only numbers"),
    ],
)
def test_a_bad_bbgt_row_is_named(tmp_path, row, cause):
    (tmp_path / "set06_V000_I00029.txt").write_text(f"% bbGt version=3\n{row}\n")
    with pytest.raises(InputError, match=rf"I00029\.txt, line 2: .*{cause}"):
        read_caltech_annotations(tmp_path)
