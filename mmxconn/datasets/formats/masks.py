"""Decodes label images into class indices."""

import csv
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmxconn.datasets.formats.images import open_image
from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError

IGNORED = 255
MAX_CLASSES = _UNKNOWN = 254

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".pbm", ".ppm", ".webp")
JPEG_SUFFIXES = (".jpg", ".jpeg")
_VISIBLE_DIFFERENCE = 16  # between two greys
_CLASS_FILES = ("_classes.csv", "labelmap.txt", "class_names.txt")  # Roboflow, CVAT, labelme

Colour = tuple[int, int, int]
MaskLabels = Mapping[int, int] | Mapping[Colour, int]


def read_mask_values(
    path: str | Path, *, as_colours: bool = False, ids: Container = ()
) -> np.ndarray:
    """For each pixel: its id or palette index, True for white in a file that has black and white
    alone, or else its colour as 0xRRGGBB. `ids` are the ones to expect."""
    with open_image(path) as image:
        is_jpeg = image.format == "JPEG"
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("LA", "RGBA"):
            _check_alpha(np.asarray(image), path)
        if is_jpeg:
            return _black_and_white_of_jpeg(image, path, as_colours or 2 in ids)
        if as_colours:
            pixels = np.asarray(image.convert("RGB"))
            red, green, blue = (pixels[..., channel].astype(np.uint32) for channel in range(3))
            return red << 16 | green << 8 | blue
        # Image optimisers give the two colours of such a palette either order.
        if image.mode == "P" and _is_black_and_white(image.getpalette() or []):
            return np.asarray(image.convert("L")) > 0
        if image.mode == "P" and _has_ids_as_greys(image, ids):
            return np.asarray(image.convert("L"))
        pixels = np.asarray(image)
        if pixels.dtype.kind == "f" and (np.abs(pixels) < 2**24).all() and not (pixels % 1).any():
            return pixels.astype(np.int32)  # as GIS and microscopy programs save ids
        if pixels.ndim == 2:
            return pixels
        if image.mode in ("RGB", "RGBA") and (pixels[..., 1:3] != pixels[..., :1]).any():
            raise InputError(
                f"{path}: this mask has colours, not ids. Give each class its colour, as in "
                "mask_classes=dict(road=(128, 64, 128), ...)."
            )
        return pixels[..., 0]


def _is_black_and_white(palette: list[int]) -> bool:
    colours = set(zip(palette[::3], palette[1::3], palette[2::3], strict=True))
    return (255, 255, 255) in colours and colours <= {(0, 0, 0), (255, 255, 255)}


def _has_ids_as_greys(image: Image.Image, ids: Container) -> bool:
    """Image optimisers store a grey mask's ids in a palette, in any order. But greys that are
    far apart, and are not ids, are there to show the indices."""
    count = int(np.asarray(image).max()) + 1
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    greys = np.unique(palette[:, 0])
    if (palette != palette[:, :1]).any() or len(set(palette[:count, 0])) < count:
        return False
    are_far_apart = len(greys) > 1 and np.diff(greys).min() >= _VISIBLE_DIFFERENCE
    return all(grey in ids for grey in palette[:, 0].tolist()) or not are_far_apart


def _black_and_white_of_jpeg(image: Image.Image, path: str | Path, has_more: bool) -> np.ndarray:
    grey = np.asarray(image.convert("L"))
    is_between = ((grey > 64) & (grey < 192)).astype(np.uint8)
    # Grey along edges is the compression's; a grey area is another class.
    if has_more or 0 < grey.max() <= 64 or cv2.erode(is_between, np.ones((7, 7))).any():
        raise InputError(
            f"{path}: JPEG changes a mask's values, so it can only hold black and white, for two "
            "classes. Export the masks as PNG."
        )
    return grey >= 128


def _check_alpha(pixels: np.ndarray, path: str | Path) -> None:
    clear = pixels[..., -1] == 0
    if clear.any() and (pixels[~clear][:, :-1] == pixels[clear][0, :-1]).all(axis=1).any():
        raise InputError(f"{path}: its shapes are in the transparency; save it with a background")


def read_mask(path: str | Path, labels: MaskLabels) -> np.ndarray:
    """Return the uint8 class of each pixel. `labels` maps the file's ids or colours to classes."""
    as_colours = isinstance(next(iter(labels)), tuple)
    values = read_mask_values(path, as_colours=as_colours, ids=labels)
    if values.dtype == bool:  # beside more ids than two, white is what is left of 255
        values = values * np.uint8(1 if 1 in labels and 2 not in labels else 255)
    if values.dtype.kind not in "ui" or not 0 <= values.min() <= values.max() < 2**24:
        raise InputError(f"{path}: expected whole-number ids, got {values.dtype} pixels")
    numbers = {_number(value): label for value, label in labels.items()}
    table = np.full(max(256, int(values.max()) + 1, max(numbers) + 1), _UNKNOWN, np.uint8)
    table[list(numbers)] = list(numbers.values())
    mask = cv2.LUT(values, table[:256]) if values.dtype == np.uint8 else table[values]
    if mask.max() >= _UNKNOWN and (unknown := mask == _UNKNOWN).any():
        found = np.unique(values[unknown]).tolist()
        shown = [tuple(each.to_bytes(3, "big")) if as_colours else each for each in found[:8]]
        more = f" and {len(found) - 8} more" if len(found) > 8 else ""
        raise InputError(
            f"{path}: unknown label values {shown}{more}; expected some of {list(labels)[:40]}"
        )
    return mask


def read_mask_instances(path: str | Path, labels: MaskLabels) -> np.ndarray:
    """A number above 0 for each id or colour of the classes that have several, and 0 elsewhere."""
    values = read_mask_values(path, as_colours=isinstance(next(iter(labels)), tuple), ids=labels)
    counts = Counter(label for label in labels.values() if label != IGNORED)
    of_objects = [_number(value) for value, label in labels.items() if counts[label] > 1]
    return (values.astype(np.int32) + 1) * np.isin(values, of_objects)


def read_palette_indices(path: str | Path) -> dict[Colour, int]:
    """The index of each colour that a palette image uses, unless the palette repeats it."""
    with open_image(path) as image:
        values = image.getpalette() if image.mode == "P" else None
        colours = list(zip(*((values or [])[start::3] for start in range(3)), strict=True))
        if all(len(set(colour)) == 1 for colour in colours):  # greys are read by their own rule
            return {}
        used = (index for index, count in enumerate(image.histogram()[: len(colours)]) if count)
        return {colours[index]: index for index in used if colours.count(colours[index]) == 1}


def class_files_near(masks: Path) -> list[Path]:
    paths = (folder / name for folder in (masks, masks.parent) for name in _CLASS_FILES)
    return [path for path in paths if path.is_file()]


def read_classes_near(folders: Sequence[Path]) -> dict[str, int | Colour]:
    """Each class's id or colour, from the list that a tool saved beside the masks."""
    found = {near[0]: _read_classes(near[0]) for near in map(class_files_near, folders) if near}
    if not found:
        cause = f"set mask_classes, as no {' or '.join(_CLASS_FILES)} names the masks' classes"
        raise InputError(f"{folders[0]}: {cause if folders[0].exists() else 'no such folder'}")
    (first, classes), *others = found.items()
    if not classes or "" in classes:
        raise InputError(f"{first}: expected a name for each class, got {list(classes)}")
    for path, other in others:
        if other != classes:
            raise InputError(f"{path} has {other}, but {first} has {classes}")
    return classes


def _read_classes(path: Path) -> dict:
    lines = list(filter(None, map(str.strip, InputFile.on_disk(path).read_text().splitlines())))
    try:
        if path.name == "_classes.csv":  # under the heading "Pixel Value, Class"
            rows = csv.reader(lines[1:], skipinitialspace=True)
            return {name.strip(): int(value) for value, name in rows}
        if path.name == "labelmap.txt":  # name:red,green,blue:parts:actions
            fields = (line.rsplit(":", 3) for line in lines if not line.startswith("#"))
            return {name: tuple(map(int, colour.split(","))) for name, colour, _, _ in fields}
    except ValueError as error:
        raise InputError(f"{path}: not a list of classes ({error}); set mask_classes") from error
    return {name: number for number, name in enumerate(lines)}


def _number(value: int | Colour) -> int:
    return int.from_bytes(bytes(value), "big") if isinstance(value, tuple) else value
