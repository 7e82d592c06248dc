"""Caltech ground truth: a folder or zip of the original .vbb files, or of bbGt text files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mmxconn.datasets.formats.boxes.box_tables import GroundTruth
from mmxconn.datasets.formats.caltech.bbgt import ImageAnnotations, read_bbgt
from mmxconn.datasets.formats.caltech.frames import (
    TEST_SETS,
    TEST_STRIDE,
    Frame,
    parse_frame,
    parse_video,
    set_of,
)
from mmxconn.datasets.formats.caltech.vbb import read_vbb_file
from mmxconn.datasets.formats.input_files import InputFile, files_below, index_files
from mmxconn.errors import InputError

IGNORE_LABELS = ("people", "person?", "ignore")


def read_caltech_annotations(root: Path, frames: Iterable[Frame] | None = None) -> GroundTruth:
    """Read the given frames, or else the benchmark's.

    Those are every 30th frame of a .vbb video and every frame with a bbGt file: of the test sets
    if `root` holds any, otherwise of all its sets.
    """
    with files_below(root) as files:
        if video_files := index_files(files, ".vbb", parse_video):
            annotations = _read_videos(root, video_files, frames)
        elif frame_files := index_files(files, ".txt", lambda path: parse_frame(str(path))):
            annotations = _read_frames(root, frame_files, frames)
        else:
            raise InputError(
                f"{root}: no Caltech annotations here; expected files like set06/V000.vbb or "
                "set06_V000_I00029.txt"
            )
    if not annotations:
        raise InputError(f"{root}: no frame to score; each video has under {TEST_STRIDE} frames")
    return _to_ground_truth(root, annotations)


def _benchmark_videos(videos: Iterable[str]) -> set[str]:
    everything = set(videos)
    return {video for video in everything if set_of(video) in TEST_SETS} or everything


def _read_videos(
    root: Path, files: dict[str, InputFile], frames: Iterable[Frame] | None
) -> dict[Frame, ImageAnnotations]:
    wanted: dict[str, list[int]] = {}
    for frame in frames or ():
        wanted.setdefault(frame.video, []).append(frame.number)
    annotations = {}
    for name in wanted or _benchmark_videos(files):
        if name not in files:
            raise InputError(f"{root}: {name}.vbb is missing")
        video = read_vbb_file(files[name], archive=None if root.is_dir() else root)
        for number in wanted.get(name) or range(TEST_STRIDE - 1, video.frame_count, TEST_STRIDE):
            if number >= video.frame_count:
                raise InputError(
                    f"{files[name].path}: has {video.frame_count} frames, so the image "
                    f"{Frame(name, number)} is not in the ground truth"
                )
            start, stop = np.searchsorted(video.frames, [number, number + 1])
            annotations[Frame(name, number)] = ImageAnnotations(
                labels=video.labels[start:stop],
                boxes=video.boxes[start:stop],
                visibility=video.visibility[start:stop],
                ignored=np.zeros(stop - start, dtype=bool),
            )
    return annotations


def _read_frames(
    root: Path, files: dict[Frame, InputFile], frames: Iterable[Frame] | None
) -> dict[Frame, ImageAnnotations]:
    if frames is None:
        videos = _benchmark_videos(frame.video for frame in files)
        frames = [frame for frame in files if frame.video in videos]
    annotations = {}
    for frame in frames:
        if frame not in files:
            raise InputError(f"{root}: the image {frame} is not in the ground truth")
        annotations[frame] = read_bbgt(files[frame])
    return annotations


def _to_ground_truth(root: Path, annotations: dict[Frame, ImageAnnotations]) -> GroundTruth:
    frames = sorted(annotations)
    images = [annotations[frame] for frame in frames]
    names = [str(frame) for frame in frames]
    labels = np.concatenate([image.labels for image in images])
    ground_truth = GroundTruth(
        source=str(root),
        image_ids=names,
        image_names=names,
        class_names=["person"],
        category_ids=[1],
        images=np.repeat(np.arange(len(images)), [len(image.boxes) for image in images]),
        boxes=np.concatenate([image.boxes for image in images]),
        labels=np.zeros(len(labels), dtype=np.int64),
        ignored=np.concatenate([image.ignored for image in images]) | (labels != "person"),
        visibility=np.concatenate([image.visibility for image in images]),
    )
    # As in the toolbox, any other label ('person-fa') is neither a person nor an ignore region.
    return ground_truth.select_boxes(np.isin(labels, ("person", *IGNORE_LABELS)))
