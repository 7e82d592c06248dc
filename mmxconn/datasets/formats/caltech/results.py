"""Caltech's result files: `setSS/VNNN.txt`, with rows `frame x y w h score`, frames from 1."""

import logging
from array import array
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import (
    Detections,
    GroundTruth,
    check_boxes,
    person_label,
)
from mmxconn.datasets.formats.caltech.frames import (
    TEST_SETS,
    TEST_STRIDE,
    parse_frame,
    parse_video,
    set_of,
)
from mmxconn.datasets.formats.input_files import InputFile, files_below, index_files
from mmxconn.datasets.formats.text_rows import parse_numbers, split_rows
from mmxconn.errors import InputError

logger = logging.getLogger(__name__)

_FRAMES_FROM_ONE = "frames are counted from 1, so image I00029 is frame 30"


@dataclass(frozen=True, kw_only=True)
class _VideoResults:
    path: Path
    rows: np.ndarray  # (n, 6), as in the file.
    images: np.ndarray  # Each row's image; -1 on frames that aren't scored.
    one_frame_early: np.ndarray  # Rows on the frame before a scored one.
    scored_frames: int
    last_scored_frame: int


def read_caltech_results(root: Path, ground_truth: GroundTruth) -> Detections:
    """Read a detector's folder or zip. Rows on frames between the scored ones are skipped."""
    image_of = _images_by_video(ground_truth)
    with files_below(root) as listing:
        files = index_files(listing, ".txt", parse_video)
        _check_videos(root, files, list(image_of), ground_truth.source)
        videos = [_read_video(files[video], images) for video, images in image_of.items()]
    _check_frame_numbering(videos)

    rows = np.concatenate([video.rows for video in videos])
    images = np.concatenate([video.images for video in videos])
    label = person_label(ground_truth.class_names, ground_truth.source)
    detections = Detections(
        images=images, boxes=rows[:, 1:5], scores=rows[:, 5], labels=np.full(len(rows), label)
    )
    return detections.select(images >= 0)


def write_caltech_results(root: Path, detections: Detections, ground_truth: GroundTruth) -> None:
    """Write a file for every video, an empty one too, with digits enough to score the same."""
    lines: list[list[str]] = [[] for _ in ground_truth.image_ids]
    table = np.column_stack([detections.boxes, detections.scores]).tolist()
    for image, values in zip(detections.images.tolist(), table, strict=True):
        lines[image].append(",".join(map(repr, values)))
    for video, images in _images_by_video(ground_truth).items():
        path = root / f"{video}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(f"{frame},{line}\n" for frame, image in images.items() for line in lines[image])
        )


def _images_by_video(ground_truth: GroundTruth) -> dict[str, dict[int, int]]:
    """Map each video's scored frames, counted from 1, to their images."""
    videos: dict[str, dict[int, int]] = {}
    for image, name in enumerate(ground_truth.image_names):
        frame = parse_frame(name)
        if frame is None:
            raise InputError(
                f"{ground_truth.source}: the image {name!r} is not named like set06_V000_I00029, "
                "so its detections can't be in Caltech's format; use COCO's JSON results format"
            )
        videos.setdefault(frame.video, {})[frame.number + 1] = image
    return videos


def _check_videos(root: Path, files: dict[str, InputFile], videos: list[str], source: str) -> None:
    missing = [video for video in videos if video not in files]
    if missing:
        raise InputError(
            f"{root / missing[0]}.txt is missing ({len(missing)} of {len(videos)} videos have no "
            "file); a video without detections needs an empty file"
        )
    scored_sets = {set_of(video) for video in videos}
    for video in files.keys() - videos:
        if set_of(video) in scored_sets and len(_read_rows(files[video])[0]):
            raise InputError(f"{files[video].path}: the video is not in the ground truth {source}")
    # Published results often cover the training sets too, so those go without a word.
    unscored_test_sets = {set_of(video) for video in files}.intersection(TEST_SETS) - scored_sets
    if unscored_test_sets:
        logger.warning(
            "%s: %s not scored, as the ground truth %s has no such set",
            root,
            ", ".join(sorted(unscored_test_sets)),
            source,
        )


def _read_rows(file: InputFile) -> tuple[np.ndarray, list[int]]:
    values, lines = array("d"), []
    name = str(file.path)
    for line, fields in split_rows(file):
        place = f"{name}, line {line}"
        if len(fields) != 6:
            raise InputError(
                f"{place}: expected 6 values (frame x y w h score, with '.' as the decimal mark), "
                f"got {len(fields)}"
            )
        values.extend(parse_numbers(fields, place))
        lines.append(line)
    return np.array(values).reshape(-1, 6), lines


def _read_video(file: InputFile, image_of: dict[int, int]) -> _VideoResults:
    rows, lines = _read_rows(file)
    check_boxes(rows[:, 1:5], lambda row: f"{file.path}, line {lines[row]}", scores=rows[:, 5])
    frames = rows[:, 0]
    images = np.array([image_of.get(frame, -1) for frame in frames.tolist()], dtype=np.int64)
    last = max(image_of)
    faults = {
        "is not a whole number": frames != np.floor(frames),
        f"can't be: {_FRAMES_FROM_ONE}, and these seem counted from 0": frames < 1,
        f"is not in the ground truth, which ends at frame {last}": frames >= last + TEST_STRIDE,
        "is not in the ground truth": (images < 0) & (np.nan_to_num(frames) % TEST_STRIDE == 0),
    }
    for fault, bad_rows in faults.items():
        if bad_rows.any():
            row = bad_rows.argmax()
            raise InputError(f"{file.path}, line {lines[row]}: frame {frames[row]:g} {fault}")
    return _VideoResults(
        path=file.path,
        rows=rows,
        images=images,
        one_frame_early=(images < 0) & np.isin(frames + 1, list(image_of)),
        scored_frames=len(image_of),
        last_scored_frame=last,
    )


def _check_frame_numbering(videos: list[_VideoResults]) -> None:
    """Catch frames counted from 0, which the toolbox would score as no detections at all."""
    videos = [video for video in videos if len(video.rows)]
    # A detector that ran on every frame has rows one frame early too, and rightly so.
    ran_on_scored_frames_only = all(
        ((video.images >= 0) | video.one_frame_early).all() for video in videos
    )
    for video in videos:
        if ran_on_scored_frames_only and video.one_frame_early.all():
            raise InputError(
                f"{video.path}: frame {video.rows[0, 0]:g} seems counted from 0; {_FRAMES_FROM_ONE}"
            )
    if videos and all((video.images < 0).all() for video in videos):
        raise InputError(
            f"{videos[0].path}: no row here or in the other videos is on a scored frame (the "
            f"first is on {videos[0].rows[0, 0]:g}). Are they counted from 0? In this format "
            f"{_FRAMES_FROM_ONE}"
        )
    _check_not_numbered_by_image(videos)


def _check_not_numbered_by_image(videos: list[_VideoResults]) -> None:
    """Catch rows numbered 1, 2, 3 for frames 30, 60, 90: they end within each video's first
    thirtieth, where a detector that ran on every frame would go on."""
    counts = [video.scored_frames for video in videos]
    end_early = any(
        all(
            video.rows[:, 0].max() <= count <= video.last_scored_frame / 2
            for video, count in zip(videos, ends, strict=True)
        )
        for ends in (counts, accumulate(counts))  # counted in each video, or through all
    )
    unscored = [video for video in videos if (video.images < 0).any()]
    if end_early and unscored:
        video = unscored[0]
        raise InputError(
            f"{video.path}: its rows end at frame {video.rows[:, 0].max():g} of "
            f"{video.last_scored_frame}, so they seem to count the {video.scored_frames} scored "
            f"images, not the video's frames. In this format {_FRAMES_FROM_ONE}"
        )
