"""A prediction as pictures: an overlay to look at, and a label map to read back."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from mmxconn.atomic import atomic_write
from mmxconn.inference.model_info import ModelInfo
from mmxconn.inference.prediction import Prediction
from mmxconn.visualization.overlay import Box, box_palette, draw_overlay


def draw_prediction(
    image: np.ndarray, prediction: Prediction, info: ModelInfo, min_score: float | None = None
) -> np.ndarray:
    parts: dict[str, Any] = {}
    if prediction.label_map is not None:
        parts["label_map"] = prediction.label_map
        parts["mask_colours"] = zip(info.classes["seg"], info.palettes["seg"], strict=True)
    if prediction.boxes is not None:
        names, colours = info.classes["det"], box_palette(info.palettes["det"])
        parts["box_colours"] = zip(names, colours, strict=True)
        least_scores = info.least_scores(min_score)
        parts["boxes"] = [
            Box(box, f"{names[label]} {score:.2f}", colours[label])
            for box, score, label in prediction.detections()
            if score >= least_scores[label]
        ]
    return draw_overlay(image, **parts)


def save_label_map(label_map: np.ndarray, info: ModelInfo, path: Path) -> None:
    """Pixels hold class indices; the palette is only how viewers show them."""
    image, notes = Image.fromarray(label_map), PngImagePlugin.PngInfo()
    image.putpalette(np.array(info.palettes["seg"], np.uint8).tobytes())
    notes.add_text("classes", json.dumps(info.classes["seg"]))  # a folder may mix models' labels
    with atomic_write(path) as file:
        image.save(file, "PNG", compress_level=3, bits=8, pnginfo=notes)
