"""Finds a dataset's masks, which may share a folder with its images or with other labels."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mmxconn.datasets.folder.locations import Locations
from mmxconn.datasets.formats.boxes.format_of import format_of_file
from mmxconn.datasets.formats.file_names import IMAGE_SUFFIXES, files_in
from mmxconn.datasets.formats.masks import JPEG_SUFFIXES, MASK_SUFFIXES, read_mask_values
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError

_MASKS_INSPECTED = 100


def find_mask_files(where: Locations) -> list[Path] | None:
    """None where `masks` has outlines to draw them from."""
    if where.masks is None:
        return []
    if where.masks.is_file():
        return None
    files = files_in(where.masks)
    namesakes = defaultdict(list)
    for path in files:
        if path.stem.endswith(where.mask_suffix):
            namesakes[str(path).removesuffix(path.suffix)].append(path)
    # Among the images, and without a suffix, only a mask has a namesake.
    is_shared = where.images.is_relative_to(where.masks) and not where.mask_suffix
    pictures = {*IMAGE_SUFFIXES, *MASK_SUFFIXES}
    groups = [
        {path.suffix.lower(): path for path in paths if path.suffix.lower() in pictures}
        for paths in namesakes.values()
        if not (is_shared and paths[0].is_relative_to(where.images))
        or sum(path.suffix.lower() in pictures for path in paths) > 1
    ]
    if masks := _first_of_each(groups, MASK_SUFFIXES):
        return masks
    if not where.mask_suffix and any(map(format_of_file, files)):
        return None
    return _first_of_each(groups, JPEG_SUFFIXES)


def _first_of_each(groups: list[dict[str, Path]], suffixes: tuple[str, ...]) -> list[Path]:
    found = (next((group[end] for end in suffixes if end in group), None) for group in groups)
    return [path for path in found if path]


def any_mask_has_a_one(parts: Iterable[Locations]) -> bool:
    for where in parts:
        paths = find_mask_files(where) if where.masks and where.masks.is_dir() else None
        for path in evenly_spaced(paths or [], _MASKS_INSPECTED):
            with suppress(InputError):  # reported when the frame is loaded
                values = read_mask_values(path, ids=(0, 1, 255))
                if values.dtype != bool and (values == 1).any():
                    return True
    return False
