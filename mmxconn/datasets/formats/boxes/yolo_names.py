"""The class lists that labelling tools save beside YOLO labels."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError

# labelImg and Label Studio; CVAT; Roboflow and Ultralytics
NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def check_class_order(labels: Path, class_names: Sequence[str]) -> None:
    """A label holds a number only, so another order in the config would swap classes unnoticed."""
    folders = [labels, *labels.absolute().parents[:2]]
    for path in (folder / name for folder in folders for name in NAME_FILES):
        listed = _read_names(path) if path.is_file() else {}
        if any(name in class_names and class_names.index(name) != n for n, name in listed.items()):
            raise InputError(
                f"{path}: lists {list(listed.values())}, but box_classes is {list(class_names)}"
            )


def _read_names(path: Path) -> dict:
    text = InputFile.on_disk(path).read_text()
    if path.suffix != ".yaml":
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    try:
        content = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from error
    if not isinstance(content, dict):
        return {}
    if "kpt_shape" in content:
        raise InputError(f"{path}: describes keypoint labels; export the boxes alone")
    names = content.get("names") or ()
    return names if isinstance(names, dict) else dict(enumerate(names))
