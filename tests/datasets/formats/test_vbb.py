import numpy as np
import pytest
from scipy.io import savemat

from mmxconn.datasets.formats.caltech.vbb import read_vbb
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError
from tests.evaluation.scenes import PERSON, write_vbb


@pytest.mark.parametrize("count", [0, 1, 2, 25])
def test_reads_back_random_videos(count, tmp_path):
    generator = np.random.default_rng(count)
    frames = np.sort(generator.integers(6, size=count))
    labels = generator.choice(["person", "people", "person?", "person-fa"], count).tolist()
    boxes = generator.uniform(1, 300, (count, 4))
    shares = generator.choice([0, 0.25, 0.5], count)
    visible = [box * [1, 1, 1, s] if s else [0] * 4 for box, s in zip(boxes, shares, strict=True)]
    objects = list(zip(frames, labels, boxes, visible, strict=True))
    video = read_vbb(write_vbb(tmp_path / "V000.vbb", 7, objects))
    assert video.frame_count == 7
    assert (video.frames.tolist(), video.labels.tolist()) == (frames.tolist(), labels)
    np.testing.assert_array_equal(video.boxes, boxes)
    np.testing.assert_array_equal(video.occluded, shares > 0)
    np.testing.assert_allclose(video.visibility, np.where(shares > 0, shares, np.inf))


def test_small_integers_do_not_overflow_and_a_bare_zero_is_unoccluded(tmp_path):
    box, visible = np.uint8([9, 9, 100, 200]), np.uint8([9, 9, 100, 50])
    path = write_vbb(tmp_path / "V000.vbb", 1, [(0, "person", box, visible), (0, "person", box, 0)])
    assert read_vbb(path).visibility.tolist() == [0.25, np.inf]


def test_parses_again_only_after_a_change(tmp_path, monkeypatch):
    path = write_vbb(tmp_path / "V000.vbb", 3, [])
    read_vbb(path)
    with monkeypatch.context() as patch:
        patch.delattr(InputFile, "read_mat")
        assert read_vbb(path).frame_count == 3
    assert read_vbb(write_vbb(path, 9, [(0, "person", PERSON, 0)])).frame_count == 9


def test_bad_files_are_named(tmp_path):
    path = tmp_path / "V000.vbb"
    with pytest.raises(InputError, match=r"V000\.vbb: no such file"):
        read_vbb(path)
    path.write_bytes(write_vbb(path, 3, [(0, "person", PERSON, 0)]).read_bytes()[:300])
    with pytest.raises(InputError, match=r"V000\.vbb: not a readable MAT file"):
        read_vbb(path)
    savemat(path, {"A": np.eye(2)}, appendmat=False)
    with pytest.raises(InputError, match=r"V000\.vbb: not a \.vbb file"):
        read_vbb(path)
    with pytest.raises(InputError, match=r"V000\.vbb: a box of frame 2 .* not finite"):
        read_vbb(write_vbb(path, 3, [(2, "person", [1, 1, np.nan, 1], 0)]))
