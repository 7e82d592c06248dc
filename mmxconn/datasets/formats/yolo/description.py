"""What stands beside YOLO labels: a dataset's YAML file, or a list of class names."""

import os
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml

from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError

YAML_SUFFIXES = (".yaml", ".yml")
# From labelImg and Label Studio; Roboflow; CVAT and Darknet
_LIST_NAMES, _LIST_SUFFIX = ("classes.txt", "_darknet.labels"), ".names"
_USUAL_YAML_STEMS = ("data", "dataset")
_SPLIT_KEYS = dict(train="train", val="val", valid="val", validation="val", test="test")


@dataclass(frozen=True)
class YoloDescription:
    path: Path
    names: dict[int, str]
    fields: dict

    @classmethod
    def read(cls, path: Path) -> "YoloDescription":
        text = InputFile.on_disk(path).read_text()
        if path.suffix.lower() not in YAML_SUFFIXES:
            return cls(path, dict(enumerate(filter(None, map(str.strip, text.splitlines())))), {})
        try:
            # This loader keeps text as text: to the usual one, `no` is False and `010` is 8.
            fields = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f"{path}: not valid YAML: {error}") from error
        fields = fields if isinstance(fields, dict) else {}
        return cls(path, _names(fields, path), fields)

    @property
    def has_keypoints(self) -> bool:
        return "kpt_shape" in self.fields

    def entries(self) -> list[tuple[str, str]]:
        """Each split, with a folder of images or a list of them, as written."""
        return [
            (_SPLIT_KEYS[key.lower()], entry)
            for key, value in self.fields.items()
            if key.lower() in _SPLIT_KEYS
            for entry in (value if isinstance(value, list) else [value])
            if isinstance(entry, str) and entry not in ("", "~", "null", "Null", "None")
        ]

    def locate(self, entry: str) -> Path | None:
        """`path` and the entries were often written for another machine. Roboflow's start with a
        `../` too many. So their ends are looked for beside this file too."""
        here, written = self.path.absolute().parent, entry.replace("\\", "/")
        root = here / str(self.fields.get("path") or "").replace("\\", "/")
        parts = PurePosixPath(written).parts
        # An absent 'valid/images' is not the 'images' of another split.
        is_in_split = len(parts) > 1 and parts[-2].lower() in _SPLIT_KEYS
        ends = [here.joinpath(*parts[n:]) for n in range(1, len(parts) - is_in_split)]
        inside = [here / written.removeprefix("../")] if written.startswith("../") else []
        first = [] if self.fields.get("path") else inside
        beside_parent = here.parent / root.name / written
        places = [*first, root / written, here / written, *inside, beside_parent, *ends]
        return next((place for place in places if place.exists()), None)

    def is_about(self, labels: Path) -> bool | None:
        """Whether one of its folders goes with these labels. None if none of them was found."""
        places = [place for _, entry in self.entries() if (place := self.locate(entry))]
        if not places:
            return None
        folders = [(place if place.is_dir() else self.path.parent).resolve() for place in places]
        labels = labels.resolve()
        return any(
            labels.is_relative_to(each) or each.is_relative_to(labels)
            for folder in folders
            for each in (folder, labels_folder(folder))
        )


def _names(fields: dict, path: Path) -> dict[int, str]:
    names = fields.get("names") or {}
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if isinstance(names, str) or not all(
        str(number).isdecimal() and isinstance(name, str) and name for number, name in pairs
    ):
        raise InputError(f"{path}: `names` must list the classes or number them, got {names!r:.80}")
    if pairs and fields.get("nc", str(len(pairs))) != str(len(pairs)):
        raise InputError(f"{path}: `nc` is {fields['nc']}, but `names` has {len(pairs)}")
    return dict(sorted((int(number), name.strip()) for number, name in pairs))


def labels_folder(images: Path) -> Path:
    """YOLO's rule: the last `images` in the path becomes `labels`."""
    parts = list(images.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def name_files_near(labels: Path) -> list[Path]:
    """In the labels' folder and the two above it, the nearest first."""
    folders = [labels.absolute(), *labels.absolute().parents[:2]]
    return [
        folder / name
        for folder in folders
        if folder.is_dir() and os.access(folder, os.R_OK)
        for name in sorted(os.listdir(folder))
        if name.lower().endswith((_LIST_SUFFIX, *YAML_SUFFIXES)) or name in _LIST_NAMES
        if not name.startswith(".") and (folder / name).is_file()
    ]


def description_near(labels: Path) -> YoloDescription | None:
    """The nearest file that names these labels' classes."""
    found, doubtful = [], []
    for path in name_files_near(labels):
        is_usual = path.suffix.lower() not in YAML_SUFFIXES or path.stem in _USUAL_YAML_STEMS
        # Under another name, any program's settings may lie here, or another dataset's.
        with nullcontext() if is_usual else suppress(InputError):
            description = YoloDescription.read(path)
            is_about = description.is_about(labels) if description.names else False
            if is_about or (is_usual and description.names):
                found.append(description)
            elif is_about is None:
                doubtful.append(description)
    found = found or (doubtful if len(doubtful) == 1 else [])
    for other in found[1:]:
        if _renumbers(other.names, found[0].names):
            raise InputError(
                f"{found[0].path} lists {list(found[0].names.values())}, but {other.path} lists "
                f"{list(other.names.values())}. Remove the one that is not for {labels}."
            )
    return next((each for each in found if each.has_keypoints), found[0] if found else None)


def _renumbers(names: dict[int, str], others: dict[int, str]) -> bool:
    """Also where one list says 'Dogs' for the other's 'dog'."""
    names, others = (
        {number: str(name).casefold().removesuffix("s") for number, name in each.items()}
        for each in (names, others)
    )
    listed = set(others.values())
    return any(name in listed and others.get(number) != name for number, name in names.items())


def numbered_names(
    stated: dict[int, str], given: Sequence[str], also_known: Collection[str]
) -> dict[int, str]:
    """A label holds only a number. It means the name in the file, unless the config's list
    `given` just calls the same classes by other names."""
    by_position = dict(enumerate(given))
    knows_all = bool(stated) and set(stated.values()) <= {*given, *also_known}
    if _renumbers(by_position, stated) or (knows_all and len(given) <= len(stated)):
        return stated
    return {**stated, **by_position}
