"""Saves each frame's results. Pictures are drawn and encoded beside the model."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmxconn.errors import InputError
from mmxconn.inference.frame_stream import Shot
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.out_dir import OutDir
from mmxconn.inference.pictures import draw_prediction, save_label_map
from mmxconn.inference.threads import Behind, is_huge
from mmxconn.inference.video_file import VideoFile
from mmxconn.visualization.overlay import save_jpeg


@dataclass(frozen=True, kw_only=True)
class ResultWriter:
    out: OutDir
    behind: Behind
    info: ModelInfo
    identity: str  # of the model
    tasks: Sequence[str]
    overlays: bool
    min_score: float | None
    report: Callable[[Path, InputError], None]  # for a picture that JPEG cannot hold

    def write_file(self, path: Path, shots: Iterable[Shot]) -> None:
        out = self.out
        with ExitStack() as stack:
            for shot in shots:
                found: Any = shot.found
                if not found.frame:  # an input that gives nothing keeps its earlier results
                    out.begin(path, self.tasks, self.identity)
                    video = VideoFile(out.overlay_file(path, ".mp4"), shot.media.fps or 0)
                    stack.enter_context(closing(video))
                    in_order = stack.enter_context(Behind(threads=1))
                if found.boxes is not None:
                    out.add_boxes(path, found, shot.frame.image.shape)
                if found.label_map is not None:
                    file = out.label_file(path, found.frame)
                    self.behind.run(save_label_map, found.label_map, self.info, file)
                if self.overlays and shot.media.fps:
                    in_order.run(self._add_to_video, shot, video)
                elif self.overlays:
                    self.behind.run(self._save_overlay, shot, out.overlay_file(path, ".jpg"))
                if is_huge(*shot.frame.image.shape[1::-1]):
                    self.behind.wait()
        if "det" in self.tasks:
            out.note_all_boxes(path)

    def _add_to_video(self, shot: Any, video: VideoFile) -> None:
        picture = draw_prediction(shot.frame.image, shot.found, self.info, self.min_score)
        video.write(picture, shot.frame.seconds)

    def _save_overlay(self, shot: Any, file: Path) -> None:
        try:
            save_jpeg(
                draw_prediction(shot.frame.image, shot.found, self.info, self.min_score), file
            )
        except InputError as error:
            self.report(shot.path, error)
