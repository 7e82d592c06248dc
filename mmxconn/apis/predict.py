"""Runs a model over files and folders, and saves everything that it finds."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from mmxconn.apis.inferencer import MultiTaskInferencer
from mmxconn.console.lines import complain, say
from mmxconn.console.progress import Bar
from mmxconn.datasets.formats.media import find_media
from mmxconn.errors import InputError
from mmxconn.inference.coco_list import CocoIds
from mmxconn.inference.frame_stream import Failure, Shot, predicted, shots_of
from mmxconn.inference.out_dir import is_result, open_out_dir
from mmxconn.inference.prediction import Prediction, check_min_score
from mmxconn.inference.result_writer import ResultWriter
from mmxconn.inference.stop_signals import StopSignals
from mmxconn.inference.tally import Tally
from mmxconn.inference.threads import FILE_THREADS, Behind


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
    batch_size: int | None = None  # by default the inferencer's

    def run(self, inputs: Sequence[Path]) -> list[str]:
        """Return a message for each input that failed. The others are done all the same."""
        tasks = self.inferencer.check_tasks(self.tasks)
        check_min_score(self.min_score)
        files, failures = self._find(inputs)
        classes = self.inferencer.info.classes["det"] if "det" in tasks else []
        coco, yolo = self.save_coco or self.coco_ids, self.save_yolo or self.yolo_scores
        if (coco or yolo) and "det" not in tasks:
            raise InputError(f"COCO and YOLO files hold boxes, but the tasks are {tasks}")
        ids = CocoIds(self.coco_ids, files, classes) if self.coco_ids else None
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"the batch size is {self.batch_size}; expected 1 or more")
        tally = Tally(self.inferencer.info, self.min_score)

        def report(path: Path, error: InputError) -> None:
            message = str(error) if str(path) in str(error) else f"{path}: {error}"
            failures.append(message)
            complain(f"error: {message}")

        try:
            with (
                StopSignals() as signals,
                open_out_dir(self.out_dir, files, classes) as out,
                Behind(FILE_THREADS) as behind,
                closing(shots_of(files, self.inferencer.info.pixel_range)) as shots,
                Bar("Predicting", len(files)) as bar,
            ):
                if coco:
                    out.add_coco_list(ids)
                if yolo:
                    least_scores = self.inferencer.info.least_scores(self.min_score)
                    out.add_yolo_files(classes, least_scores, self.yolo_scores)
                writer = ResultWriter(
                    out=out,
                    behind=behind,
                    info=self.inferencer.info,
                    identity=self.inferencer.identity,
                    tasks=tasks,
                    overlays=self.overlays,
                    min_score=self.min_score,
                    report=report,
                )
                results = self._predicted(shots, tasks, signals)
                for path, own in groupby(results, key=lambda shot: shot.path):
                    try:
                        with closing(_counted(own, tally)) as counted:
                            writer.write_file(path, counted)
                    except InputError as error:
                        report(path, error)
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

    def _predicted(
        self, shots: Iterable[Shot | Failure], tasks: list[str], signals: StopSignals
    ) -> Iterator[Shot | Failure]:
        def predict(images: list[np.ndarray]) -> list[Prediction]:
            with signals.interruptible():
                return self.inferencer.predict_batch(images, tasks)

        return predicted(shots, predict, self.batch_size or self.inferencer.batch_size)


def _counted(shots: Iterable[Shot | Failure], tally: Tally) -> Generator[Shot, None, None]:
    """One file's. A video has a bar of its own."""
    with ExitStack() as stack:
        bar = None
        for shot in shots:
            if isinstance(shot, Failure):
                raise shot.error
            tally.add(shot.found, shot.seconds)  # type: ignore[arg-type]
            if shot.media.fps:
                bar = bar or stack.enter_context(Bar(shot.path.name, shot.media.count, "frames"))
                bar.note = tally.note()
                bar.advance()
            yield shot
