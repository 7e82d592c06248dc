"""A prediction as pictures: an overlay to look at, and a label map to read back."""

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from mmxconn.atomic import atomic_write
from mmxconn.colours import box_colours, mask_colours
from mmxconn.inference.model_info import ModelInfo
from mmxconn.visualization.overlay import Box, draw_overlay

if TYPE_CHECKING:  # a prediction draws itself with this module
    from mmxconn.inference.prediction import Prediction

_LONG_LEGEND = 24


def draw_prediction(
    image: np.ndarray,
    prediction: "Prediction",
    info: ModelInfo,
    min_score: float | None = None,
    *,
    legend: bool = True,
) -> np.ndarray:
    """A long legend has only the mask classes that show, except in a video, whose size is fixed."""
    parts: dict[str, Any] = {}
    if prediction.label_map is not None:
        names: list = list(info.classes["seg"])
        if len(names) > _LONG_LEGEND and prediction.frame is None:
            counts = cv2.calcHist([prediction.label_map], [0], None, [256], [0, 256]).ravel()
            names = [name if count else None for name, count in zip(names, counts, strict=False)]
        parts["label_map"] = prediction.label_map
        parts["mask_colours"] = zip(names, mask_colours(info.palettes["seg"]), strict=True)
    if prediction.boxes is not None:
        names = info.classes["det"]
        colours = box_colours(info.palettes["det"], info.palettes.get("seg", ()))
        if len(names) <= _LONG_LEGEND:  # each box has its caption anyway
            parts["box_colours"] = zip(names, colours, strict=True)
        least_scores = info.least_scores(min_score)
        parts["boxes"] = [
            Box(box, f"{names[label]} {score:.2f}", colours[label])
            for box, score, label in prediction.detections()
            if score >= least_scores[label]
        ]
    return draw_overlay(image, **parts, legend=legend)


def save_label_map(label_map: np.ndarray, info: ModelInfo, path: Path) -> None:
    """Pixels hold class indices; the palette is only how viewers show them."""
    image, notes = Image.fromarray(label_map), PngImagePlugin.PngInfo()
    image.putpalette(np.array(info.palettes["seg"], np.uint8).tobytes())
    notes.add_text("classes", json.dumps(info.classes["seg"]))  # a folder may mix models' labels
    with atomic_write(path) as file:
        image.save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE, bits=8, pnginfo=notes)
