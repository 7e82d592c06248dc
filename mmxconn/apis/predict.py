"""Runs a model over files and folders, and saves everything that it finds."""

import os
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from mmxconn.apis.inferencer import MultiTaskInferencer
from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from mmxconn.inference.prediction_files import (
    BoxesFile,
    VideoFile,
    boxes_file,
    draw_prediction,
    save_label_map,
)
from mmxconn.visualization.overlay import save_jpeg

_OVERLAYS, _LABELS, _BOXES = "overlays", "labels", "boxes.json"
_MARKER = ".mmxconn_predictions"


@dataclass(frozen=True, kw_only=True)
class PredictJob:
    inferencer: MultiTaskInferencer
    out_dir: Path
    tasks: Sequence[str] | None = None
    min_score: float = 0.5  # of the boxes that are drawn; all are in the JSON file
    overlays: bool = True

    def run(self, inputs: Sequence[Path]) -> list[str]:
        """Return a message for each input that failed. The others are done all the same."""
        tasks = self.inferencer.check_tasks(self.tasks)
        files, failures = self._find(inputs)
        try:
            with ExitStack() as stack:
                self._claim_out_dir()
                boxes = None
                if "det" in tasks:
                    names = self.inferencer.info.classes["det"]
                    boxes = stack.enter_context(boxes_file(self.out_dir / _BOXES, names))
                for path, name in tqdm(output_names(files).items(), unit=" files"):
                    try:
                        self._predict_file(path, name, boxes)
                    except InputError as error:
                        failures.append(
                            str(error) if str(path) in str(error) else f"{path}: {error}"
                        )
                        tqdm.write(f"error: {failures[-1]}", sys.stderr)
        except OSError as error:
            raise InputError(f"{self.out_dir}: cannot write the results: {error}") from error
        return failures

    def _claim_out_dir(self) -> None:
        """Earlier predictions may be replaced. A dataset's own `labels/` may not."""
        marker = self.out_dir / _MARKER
        for path in (self.out_dir / name for name in (_OVERLAYS, _LABELS, _BOXES)):
            if path.exists() and not marker.exists():
                raise InputError(f"{path}: is not an earlier prediction; use another --out-dir")
        self.out_dir.mkdir(parents=True, exist_ok=True)
        marker.touch()

    def _find(self, inputs: Sequence[Path]) -> tuple[list[Path], list[str]]:
        """An earlier job's results may lie in an input folder. They are no inputs."""
        written = [(self.out_dir / folder).resolve() for folder in (_OVERLAYS, _LABELS)]

        def is_result(path: Path) -> bool:
            return any(path.resolve().is_relative_to(folder) for folder in written)

        files: dict[str, Path] = {}
        failures = []
        for given in inputs:
            if is_result(given):
                raise InputError(
                    f"{given}: results would be written over it; use another --out-dir"
                )
            try:
                found = [path for path in find_media(given) if not is_result(path)]
            except InputError as error:
                failures.append(str(error))
            else:
                files.update({os.path.abspath(path): path for path in found})
        return list(files.values()), failures

    def _predict_file(self, path: Path, name: str, boxes: BoxesFile | None) -> None:
        media, info = open_media(path), self.inferencer.info
        still = media.fps is None
        frames = tqdm(media.frames, path.name, media.count, False, disable=still, unit=" frames")
        with closing(VideoFile(self.out_dir / _OVERLAYS / f"{name}.mp4", media.fps or 0)) as video:
            for each in frames:
                number, image = each.number, each.image
                prediction = self.inferencer.predict(image, self.tasks)
                if boxes:
                    frame = None if still else number
                    boxes.add(replace(prediction, path=path, frame=frame), image.shape)
                if prediction.label_map is not None:
                    label_path = self.out_dir / _LABELS / (name if still else f"{name}/{number:06}")
                    save_label_map(
                        prediction.label_map, info.palettes["seg"], Path(f"{label_path}.png")
                    )
                if self.overlays:
                    picture = draw_prediction(image, prediction, info, self.min_score)
                    if still:
                        save_jpeg(picture, self.out_dir / _OVERLAYS / f"{name}.jpg")
                    else:
                        video.write(picture)


def output_names(files: Collection[Path]) -> dict[Path, str]:
    """Each file's path below the folder that they share, with its extension only if needed."""
    absolute = {path: Path(os.path.abspath(path)) for path in files}
    existing = [path for path in absolute.values() if path.exists()] or list(absolute.values())
    common = os.path.commonpath([path.parent for path in existing]) if existing else ""
    relative = {path: Path(os.path.relpath(full, common)) for path, full in absolute.items()}
    # Folded, because two names that differ in case are one file on macOS and Windows.
    stems = Counter(str(path.with_suffix("")).casefold() for path in relative.values())
    names = {}
    # A video's labels fill a folder, which must not be that of other inputs.
    taken = {str(folder).casefold() for path in relative.values() for folder in path.parents}
    for path, own in relative.items():
        name = str(own.with_suffix(""))
        name = name if stems[name.casefold()] == 1 else str(own)
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[path] = name
    return names
