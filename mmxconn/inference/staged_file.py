"""Runs an exported file a stage at a time, so that it takes an image just as a checkpoint does."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import cv2
import numpy as np

from mmxconn.datasets.scales import rescaled
from mmxconn.datasets.tiling import BLENDED, Outputs, Tile, assembled, covered, cropped, moved_from
from mmxconn.inference.engines import Session
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction
from mmxconn.inference.stages import OUTPUTS, Stages, flattened

# The part of the file between these inputs and these outputs.
Part = Callable[[tuple[str, ...], tuple[str, ...]], Session]
_VALUES_AT_ONCE = 2**24  # a label map's pixels times its classes


class StagedFile:
    """`network` runs the convolutions, and `ending` makes results of their maps."""

    def __init__(self, info: ModelInfo, stages: Stages, *, network: Part, ending: Part) -> None:
        self._info, self.stages, self._network, self._ending = info, stages, network, ending

    def __call__(self, image: np.ndarray, tasks: Collection[str]) -> Prediction:
        fields: dict = {}
        for own in self.stages.passes:
            for scale, group in self._info.passes(set(own) & set(tasks), image.shape).items():
                pixels = cv2.cvtColor(rescaled(image, scale), cv2.COLOR_BGR2RGB)
                fields |= self._run(pixels.transpose(2, 0, 1)[None], image.shape[:2], sorted(group))
        return Prediction(**fields)

    def maps(self, pixels: np.ndarray, tasks: Sequence[str]) -> Outputs:
        """Of (1, 3, H, W) RGB pixels, for tasks that share a pass."""
        name = self.stages.name(tasks[0], "pixels")
        session = self._network((name,), tuple(self.stages.map_names(tasks)))
        values = session({name: np.ascontiguousarray(pixels[0].transpose(1, 2, 0))})
        return self.stages.as_outputs(tasks, values)

    def _run(self, pixels: np.ndarray, original: tuple[int, ...], tasks: list[str]) -> dict:
        size, divisor = pixels.shape[2:], self.stages.size_divisor
        factors = size[1] / original[1], size[0] / original[0]
        if size[0] * size[1] <= self.stages.tiling.max_pixels:
            outputs, padded = self.maps(pixels, tasks), [side + -side % divisor for side in size]
            fields = self.boxes(outputs, size, factors) if "det" in tasks else {}
        else:
            outputs, fields = self._in_tiles(pixels, factors, tasks)
            padded = covered(outputs[BLENDED][0][0].shape[2:], size, divisor) if outputs else []
        if "seg" in tasks:
            fields["label_map"] = self._label_map(outputs, size, padded, original)
        return fields

    def _in_tiles(
        self, pixels: np.ndarray, factors: Sequence[float], tasks: list[str]
    ) -> tuple[Outputs, dict]:
        """The logits, and the boxes."""
        tiling, size, found = self.stages.tiling, (pixels.shape[2], pixels.shape[3]), []

        def run(region: Tile) -> tuple[Tile, Outputs]:
            part = cropped(pixels, region)
            outputs = tiling.run(partial(self.maps, tasks=tasks), part)
            if "det" in tasks:
                own = self.boxes(outputs, part.shape[2:], factors)
                kept = moved_from(region, own["boxes"], factors)
                found.append([column[kept] for column in own.values()])
            return region, {BLENDED: outputs[BLENDED]} if "seg" in tasks else {}

        logits = assembled(map(run, tiling.regions(size)), size)
        if not found:
            return logits, {}
        boxes, scores, labels = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-scores, kind="stable")
        return logits, dict(boxes=boxes[order], scores=scores[order], labels=labels[order])

    def boxes(self, outputs: Outputs, size: Sequence[int], factors: Sequence[float]) -> dict:
        values = self._end("det", outputs, np.array(size, np.int64), np.array(factors, np.float32))
        return dict(zip(OUTPUTS["det"], values, strict=True))

    def _label_map(
        self, outputs: Outputs, size: Sequence[int], padded: Sequence[int], original: Sequence[int]
    ) -> np.ndarray:
        sizes, labels = np.array([size, padded, original], np.int64), np.empty(original, np.uint8)
        band = max(1, _VALUES_AT_ONCE // (original[1] * len(self._info.classes["seg"])))
        for rows in np.split(
            np.arange(original[0], dtype=np.int64), range(band, original[0], band)
        ):
            (labels[rows[0] : rows[-1] + 1],) = self._end("seg", outputs, *sizes, rows)
        return labels

    def _end(self, task: str, outputs: Outputs, *geometry: np.ndarray) -> list[np.ndarray]:
        """`geometry` is what GEOMETRY names."""
        names = tuple(self.stages.last_inputs(task))
        maps = flattened({kind: outputs[kind] for kind in self.stages.maps[task]})
        return self._ending(names, OUTPUTS[task])(dict(zip(names, [*geometry, *maps], strict=True)))
