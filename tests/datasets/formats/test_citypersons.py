import numpy as np
import pytest
from scipy.io import savemat

from mmxconn.datasets.formats.boxes.citypersons import read_citypersons_mat
from mmxconn.errors import InputError


def write_mat(path, tables):
    cells = np.empty((1, len(tables)), dtype=object)
    for image, table in enumerate(tables):
        cells[0, image] = {"cityname": "ulm", "im_name": f"ulm_{image}.png", "bbs": table}
    savemat(path, {"anno_train_aligned": cells})
    return path


def test_reads_mixed_integer_types_and_empty_images(tmp_path):
    tables = [
        np.uint16([[1, 5, 6, 300, 700, 24000, 5, 6, 300, 350]]),
        np.zeros((0, 0), dtype=np.uint8),
        np.int16([[2, -9, 6, 20, 50, 25000, 0, 6, 10, 50], [1, 1, 1, 20, 50, 24001, 0, 0, 0, 0]]),
    ]
    ground_truth = read_citypersons_mat(write_mat(tmp_path / "anno.mat", tables))
    assert (ground_truth.image_ids, ground_truth.image_names[2]) == ([1, 2, 3], "ulm_2.png")
    assert ground_truth.images.tolist() == [0, 2, 2]
    assert ground_truth.boxes[1].tolist() == [-9, 6, 20, 50]
    assert ground_truth.ignored.tolist() == [False, True, False]
    assert ground_truth.visibility.tolist() == [0.5, 0.5, 0]


def test_other_mat_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"short\.mat: not CityPersons.*5 columns"):
        read_citypersons_mat(write_mat(tmp_path / "short.mat", [np.ones((2, 5))]))
    savemat(tmp_path / "other.mat", {"x": np.eye(2)})
    with pytest.raises(InputError, match=r"other\.mat: not CityPersons"):
        read_citypersons_mat(tmp_path / "other.mat")
