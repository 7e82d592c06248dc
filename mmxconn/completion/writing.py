"""Fills a folder with one source's made labels. It goes on where it stopped, on all ranks."""

import json
import shutil
from pathlib import Path

import numpy as np
from mmengine.dist import get_dist_info
from PIL import Image

from mmxconn.atomic import atomic_write
from mmxconn.completion.makers import Maker
from mmxconn.console.progress import Bar
from mmxconn.datasets.made_labels import MadeLabels, write_index
from mmxconn.datasets.scales import rescaled
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.engine.distributed import on_main_process, raise_on_all_ranks
from mmxconn.errors import InputError
from mmxconn.visualization.contact_sheet import save_contact_sheet
from mmxconn.visualization.overlay import GREY, Box, draw_overlay

SHEET = "contact_sheet.jpg"
_PARTS = "unfinished"
_ON_A_SHEET, _PICTURE_SIDE = 16, 640


def write_labels(maker: Maker, folder: Path) -> None:
    """Every rank calls this, and takes its share of the frames."""
    rank, ranks = get_dist_info()
    count = len(maker.frames)
    with Bar(f"Completing {maker.source.name}", count, "frames") as bar:
        for first in range(0, count, ranks):
            errors = []
            try:
                if first + rank < count and not _part(folder, first + rank).exists():
                    _write_frame(maker, first + rank, folder)
            except InputError as error:
                errors.append(error)
            raise_on_all_ranks(errors)  # so no rank ever waits for longer than a frame takes
            bar.advance(min(ranks, count - first))
    on_main_process(lambda: _finish(maker, folder))


def _part(folder: Path, index: int) -> Path:
    return folder / _PARTS / f"{index}.json"


def _write_frame(maker: Maker, index: int, folder: Path) -> None:
    frame = maker.frame(index)
    boxes, mask = maker.make(frame)
    height, width = frame["img"].shape[:2]
    entry = dict(name=str(frame["img_id"]), file_name=frame["img_path"], width=width, height=height)
    if mask is not None:
        # Numbered, since names repeat in other folders and in a video.
        entry["mask"] = f"masks/{index:06d}_{Path(frame['img_path']).stem[:48]}.png"
        picture = Image.fromarray(mask)
        picture.putpalette(_palette(maker).tobytes())
        with atomic_write(folder / entry["mask"]) as file:
            picture.save(file, "PNG", compress_level=3, bits=8)
    with atomic_write(_part(folder, index)) as file:
        file.write(json.dumps([entry, boxes.rows()]).encode())


def _palette(maker: Maker) -> np.ndarray:
    """Groups are grey, and unlabelled pixels black."""
    colours, own = np.zeros((256, 3), np.uint8), maker.network.palettes["seg"]
    colours[: len(own) + len(maker.values.groups)] = [*own, *[GREY] * len(maker.values.groups)]
    return colours


def _finish(maker: Maker, folder: Path) -> None:
    images = [json.loads(_part(folder, n).read_bytes()) for n in range(len(maker.frames))]
    digests = {str(name): digest for name, digest in maker.frames.frame_digests().items()}
    for entry, _ in images:
        entry["digest"] = digests[entry["name"]]
    shown = evenly_spaced(range(len(images)), _ON_A_SHEET)
    save_contact_sheet(
        [_picture(maker, n, images[n][0], images[n][1], folder) for n in shown], folder / SHEET
    )
    known = maker.known_classes(
        {label for _, rows in images for _, label, ignored in rows if not ignored}
    )
    box_classes, mask_classes = (maker.network.classes.get(task, ()) for task in ("det", "seg"))
    write_index(
        folder,
        images,
        box_classes=box_classes,
        known_classes=[label in known for label in range(len(box_classes))],
        mask_classes=mask_classes,
        label_groups=maker.values.groups,
    )
    shutil.rmtree(folder / _PARTS)


def _picture(maker: Maker, index: int, entry: dict, rows: list, folder: Path) -> np.ndarray:
    """The made labels alone, over the image."""
    image = maker.frames.decode_image(maker.frames.get_data_info(index))
    scale = min(1, _PICTURE_SIDE / max(image.shape))
    image, mask, colours = rescaled(image, scale), None, []
    if "mask" in entry:
        with Image.open(folder / entry["mask"]) as whole:
            mask = np.asarray(whole.resize(image.shape[1::-1], Image.Resampling.NEAREST))
        colours = [("", tuple(colour)) for colour in _palette(maker).tolist()]
    palettes = maker.network.palettes
    boxes = [
        Box(np.multiply(corners, scale), "", GREY)
        if is_ignored
        else Box(
            np.multiply(corners, scale), maker.network.classes["det"][label], palettes["det"][label]
        )
        for corners, label, is_ignored in rows
    ]
    return draw_overlay(image, label_map=mask, mask_colours=colours, boxes=boxes, legend=False)


def summary(folder: Path, tasks: tuple[str, ...]) -> str:
    made = MadeLabels(folder)
    parts = {
        "det": f"{(~made.ignored).sum():,} boxes and {made.ignored.sum():,} ignore regions",
        "seg": f"{len(made.digests):,} masks",
    }
    return f"{', '.join(parts[task] for task in tasks)}, model-labelled; see {folder / SHEET}"
