"""What a trained model says of an image."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from mmxconn.atomic import atomic_write
from mmxconn.errors import InputError
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.pictures import draw_prediction
from mmxconn.inference.rereading import read_again

MinScore = float | Literal["auto"] | None  # `auto` is each class's threshold
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_NOTEBOOK_SIZE = (1600, 1600)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """In the original image's pixels. The fields of a task that wasn't run are None."""

    boxes: np.ndarray | None = None  # (N, 4) x1, y1, x2, y2, the best first
    scores: np.ndarray | None = None
    labels: np.ndarray | None = None
    label_map: np.ndarray | None = None  # (H, W) uint8
    path: Path | None = None  # None for an array
    frame: int | None = None  # in a video, from 0
    # The inferencer fills in the rest.
    info: ModelInfo | None = field(default=None, repr=False)
    image: np.ndarray | None = field(default=None, repr=False)  # BGR; None if it is in `path`
    is_filtered: bool = field(default=False, repr=False)  # by score; then all boxes are drawn

    @property
    def classes(self) -> dict[str, list[str]]:
        """The names that `labels` (under `det`) and `label_map` (under `seg`) count."""
        return self._info.classes

    @property
    def names(self) -> list[str] | None:
        """Each box's class."""
        return None if self.labels is None else [self.classes["det"][n] for n in self.labels]

    def detections(self) -> Iterator[tuple[list[float], float, int]]:
        """Each box with its score and label."""
        columns = (np.asarray(each).tolist() for each in (self.boxes, self.scores, self.labels))
        return zip(*columns, strict=True)

    def mask(self, name: str) -> np.ndarray:
        """True where the label map has this class."""
        if self.label_map is None:
            raise InputError("this prediction has no label map")
        return self.label_map == self._label("seg", name)

    def filter(
        self, min_score: MinScore = None, classes: str | int | Iterable[str | int] | None = None
    ) -> "Prediction":
        """A prediction with the boxes that reach `min_score` and are of these names or labels."""
        check_min_score(min_score)
        if self.boxes is None or self.scores is None or self.labels is None:
            return self
        kept = np.ones(len(self.labels), bool)
        if min_score is not None:
            least = self._info.least_scores()[self.labels] if min_score == "auto" else min_score
            kept &= self.scores.astype(float) >= least
        if classes is not None:
            wanted: Any = [classes] if isinstance(classes, str | int | np.integer) else classes
            kept &= np.isin(self.labels, [self._label("det", each) for each in wanted])
        return replace(
            self,
            boxes=self.boxes[kept],
            scores=self.scores[kept],
            labels=self.labels[kept],
            is_filtered=self.is_filtered or min_score is not None,
        )

    def draw(self, image: np.ndarray | None = None, *, legend: bool = True) -> np.ndarray:
        """A new BGR picture. Boxes show from their thresholds, or all if filtered by score."""
        image = self._picture() if image is None else image
        if self.label_map is not None and image.shape != (*self.label_map.shape, 3):
            raise InputError(
                f"expected an image of {(*self.label_map.shape, 3)}, got {image.shape}"
            )
        min_score = 0 if self.is_filtered else None
        return draw_prediction(image, self, self._info, min_score, legend=legend)

    def save(self, path: str | Path) -> Path:
        """What `draw` gives; or the boxes, if the name ends in `.json`."""
        path, content = Path(path), io.BytesIO()
        if (suffix := path.suffix.lower()) not in (*_PICTURE_SUFFIXES, ".json"):
            raise InputError(f"{path}: expected a name with .json or one of {_PICTURE_SUFFIXES}")
        if self.path and path.exists() and self.path.exists() and path.samefile(self.path):
            raise InputError(f"{path}: is the input, and would be written over")
        if suffix == ".json":
            content.write(json.dumps(self._records(), indent=1).encode())
        else:
            self._drawn().save(content, Image.registered_extensions()[suffix], quality=90)
        try:
            with atomic_write(path) as file:
                file.write(content.getbuffer())
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error}") from error
        return path

    def to_supervision(self, task: str | None = None) -> Any:
        """`supervision.Detections`: the boxes, or for `seg` one mask for each class that shows."""
        try:
            import supervision
        except ImportError as error:
            raise InputError("to_supervision needs: pip install supervision") from error
        task = task or ("seg" if self.boxes is None else "det")
        if task == "det" and self.labels is not None:
            labels = self.labels
            own: dict[str, Any] = dict(xyxy=np.array(self.boxes), confidence=np.array(self.scores))
        elif task == "seg" and self.label_map is not None:
            labels = np.unique(self.label_map)
            masks = self.label_map == labels[:, None, None]
            own = dict(xyxy=supervision.mask_to_xyxy(masks), mask=masks)
        else:
            raise InputError(f"this prediction has no result for the task {task!r}")
        names = np.array(self.classes[task])[labels]
        return supervision.Detections(
            **own, class_id=labels.astype(int), data={"class_name": names}
        )

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        picture, content = self._drawn(), io.BytesIO()
        picture.thumbnail(_NOTEBOOK_SIZE)
        picture.save(content, "PNG")
        return content.getvalue()

    @property
    def _info(self) -> ModelInfo:
        if self.info is None:
            raise InputError("this prediction is not from an inferencer, so it has no class names")
        return self.info

    def _label(self, task: str, name: str | int) -> int:
        names = self.classes[task]
        if name in names:
            return names.index(str(name))
        if name in range(len(names)):
            return int(name)
        raise InputError(f"{name!r} is not among the model's {task} classes, {names}")

    def _picture(self) -> np.ndarray:
        if self.image is not None:
            return self.image
        if self.path is None:
            raise InputError("this prediction has no picture, so pass one as `image`")
        return read_again(self.path, self.frame, self._info.pixel_range)

    def _drawn(self) -> Image.Image:
        return Image.fromarray(self.draw()[..., ::-1])

    def _records(self) -> list[dict]:
        if self.boxes is None:
            raise InputError("this prediction has no boxes to save as JSON")
        return [
            dict(box=box, score=score, label=label, name=self.classes["det"][label])
            for box, score, label in self.detections()
        ]


def check_min_score(min_score: MinScore) -> None:
    is_number = isinstance(min_score, int | float | np.floating)
    if not (0 <= float(min_score or 0) <= 1 if is_number else min_score in (None, "auto")):
        raise InputError(f"min_score is {min_score!r}; expected a number from 0 to 1, or 'auto'")
