import pytest

from mmxconn.datasets.formats.file_names import NameIndex, files_in

KEYS = ["v1/0", "v2/0", "v2/1", "train/images/7", "val/images/7", "top", "a/top"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v1/0.JPG", ["v1/0"]),
        ("C:\\shots\\v2\\0.png", ["v2/0"]),
        ("./1.png", ["v2/1"]),
        ("elsewhere/1", ["v2/1"]),
        ("0.png", ["v1/0", "v2/0"]),
        ("v1/1", []),
        ("val/labels/7", ["val/images/7"]),
        ("b/top", ["top"]),
        ("2", []),
    ],
)
def test_a_name_finds_its_image(name, expected):
    assert [KEYS[row] for row in NameIndex(KEYS).matches(name)] == expected


def test_links_are_followed_but_not_in_circles(tmp_path):
    for name in ("images/b/1.png", "outside/2.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "images/a").symlink_to(tmp_path / "outside")
    (tmp_path / "images/b/up").symlink_to(tmp_path / "images")
    found = files_in(tmp_path / "images", [".png"])
    assert found == [tmp_path / "images/a/2.png", tmp_path / "images/b/1.png"]
