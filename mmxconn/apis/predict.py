"""Runs a model over files and folders, and saves everything that it finds."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from mmxconn.apis.inferencer import MultiTaskInferencer
from mmxconn.console.lines import complain, say
from mmxconn.console.progress import Bar
from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.coco_list import CocoIds
from mmxconn.inference.out_dir import OutDir, is_result, open_out_dir
from mmxconn.inference.pictures import draw_prediction, save_label_map
from mmxconn.inference.stop_signals import StopSignals
from mmxconn.inference.tally import Tally
from mmxconn.inference.video_file import VideoFile
from mmxconn.visualization.overlay import save_jpeg


@dataclass(frozen=True, kw_only=True)
class PredictJob:
    inferencer: MultiTaskInferencer
    out_dir: Path
    tasks: Sequence[str] | None = None
    min_score: float | None = None  # of the boxes that are drawn, in place of the thresholds
    overlays: bool = True
    save_coco: bool = False
    coco_ids: Path | None = None  # an annotation file; implies `save_coco`
    save_yolo: bool = False
    yolo_scores: bool = False  # implies `save_yolo`

    def run(self, inputs: Sequence[Path]) -> list[str]:
        """Return a message for each input that failed. The others are done all the same."""
        tasks = self.inferencer.check_tasks(self.tasks)
        files, failures = self._find(inputs)
        classes = self.inferencer.info.classes["det"] if "det" in tasks else []
        coco, yolo = self.save_coco or self.coco_ids, self.save_yolo or self.yolo_scores
        if (coco or yolo) and "det" not in tasks:
            raise InputError(f"COCO and YOLO files hold boxes, but the tasks are {tasks}")
        ids = CocoIds(self.coco_ids, files, classes) if self.coco_ids else None
        tally = Tally(self.inferencer.info, self.min_score)
        try:
            with (
                StopSignals() as signals,
                open_out_dir(self.out_dir, files, classes) as out,
                Bar("Predicting", len(files)) as bar,
            ):
                if coco:
                    out.add_coco_list(ids)
                if yolo:
                    least_scores = self.inferencer.info.least_scores(self.min_score)
                    out.add_yolo_files(classes, least_scores, self.yolo_scores)
                for path in files:
                    try:
                        self._predict_file(path, tasks, out, signals, tally)
                    except InputError as error:
                        message = str(error) if str(path) in str(error) else f"{path}: {error}"
                        failures.append(message)
                        complain(f"error: {message}")
                    bar.note = tally.note()
                    bar.advance()
        except OSError as error:
            raise InputError(f"{self.out_dir}: cannot write the results: {error}") from error
        say(tally.summary())
        return failures

    def _find(self, inputs: Sequence[Path]) -> tuple[list[Path], list[str]]:
        """An earlier job's results may lie in an input folder. They are no inputs."""
        files: dict[str, Path] = {}
        failures = []
        for given in inputs:
            if is_result(given, self.out_dir):
                raise InputError(
                    f"{given}: results would be written over it; use another --out-dir"
                )
            try:
                found = find_media(given, leave_out=lambda path: is_result(path, self.out_dir))
            except InputError as error:
                failures.append(str(error))
            else:
                files.update({os.path.abspath(path): path for path in found})
        return list(files.values()), failures

    def _predict_file(
        self, path: Path, tasks: list[str], out: OutDir, stop: StopSignals, tally: Tally
    ) -> None:
        info = self.inferencer.info
        media = open_media(path, info.pixel_range)
        with ExitStack() as stack:
            bar = stack.enter_context(Bar(path.name, media.count, "frames")) if media.fps else None
            for frame in media.frames:
                began = time.perf_counter()
                with stop.interruptible():
                    found = replace(self.inferencer.predict(frame.image, tasks), frame=frame.number)
                tally.add(found, time.perf_counter() - began)
                if bar:
                    bar.note = tally.note()
                    bar.advance()
                if not frame.number:  # an input that gives nothing keeps its earlier results
                    out.begin(path, tasks, self.inferencer.identity)
                    video = VideoFile(out.overlay_file(path, ".mp4"), media.fps or 0)
                    stack.enter_context(closing(video))
                if found.boxes is not None:
                    out.add_boxes(path, found, frame.image.shape)
                if found.label_map is not None:
                    save_label_map(found.label_map, info, out.label_file(path, frame.number))
                if self.overlays:
                    picture = draw_prediction(frame.image, found, info, self.min_score)
                    if media.fps:
                        video.write(picture, frame.seconds)
                    else:
                        save_jpeg(picture, out.overlay_file(path, ".jpg"))
        if "det" in tasks:
            out.note_all_boxes(path)
