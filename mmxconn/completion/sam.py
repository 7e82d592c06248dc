"""Outlines the object in a box, with Segment Anything 2.1 (Ravi et al. 2024)."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from mmxconn.cache import cached
from mmxconn.compat.devices import choose_device
from mmxconn.config.completion import sam_version
from mmxconn.datasets.contents import digest
from mmxconn.errors import InputError
from mmxconn.models.precision import run_in_precision
from mmxconn.quiet import only_errors_logged

_INPUT_SIDE = 1024  # SAM resizes every image to this square
_SMALLEST_SIDE = 32  # of a box in that square; SAM's masks have a quarter of its resolution
_BOXES_AT_ONCE = 16


class Sam:
    """`name` is a model on the Hugging Face hub, or a folder with a copy of one.

    It is loaded only for an image whose outlines the user's cache doesn't have.
    """

    def __init__(self, name: str) -> None:
        self.name, self.device = name, choose_device(None)
        self.version = sam_version(name)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import Sam2Model, Sam2Processor
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()  # it would break into the step's own
        folder = Path(self.name).expanduser()
        name = str(folder) if folder.is_dir() else self.name
        try:
            with only_errors_logged():  # it warns that the model could also track in videos
                model = Sam2Model.from_pretrained(name, use_kernels=False)
                return Sam2Processor.from_pretrained(name), model.to(self.device).eval()
        except Exception as error:  # the HTTP library, and so the type, differs between versions
            raise InputError(
                f"{self.name}: could not load this SAM 2 model ({error}). Set `completion.sam` to "
                "a folder with a copy of it, or to None to do without."
            ) from error

    def outline(self, image: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
        """For each box, which of its pixels are the object's.

        `image` is BGR, and `boxes` are whole-numbered (left, top, right, bottom) within it.
        """
        key = f"outlines {self.version} {digest(image.tobytes())} {boxes.tolist()}"
        packed = cached(key, "", lambda: self._packed_outlines(image, boxes))
        return [
            np.unpackbits(packed[str(row)], axis=1, count=right - left).view(bool)
            for row, (left, _, right, _) in enumerate(boxes.tolist())
        ]

    def _packed_outlines(self, image: np.ndarray, boxes: np.ndarray) -> dict[str, np.ndarray]:
        packed = {}
        for (left, top, right, bottom), rows in windows(boxes, image.shape[1], image.shape[0]):
            masks = self._masks(image[top:bottom, left:right], boxes[rows] - (left, top, left, top))
            for row, mask in zip(rows, masks, strict=True):
                packed[str(row)] = np.packbits(mask, axis=1)
        return packed

    @torch.inference_mode()
    def _masks(self, image: np.ndarray, boxes: np.ndarray) -> Iterator[np.ndarray]:
        processor, model = self._loaded
        inputs = processor(
            images=cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
            input_boxes=[boxes.tolist()],
            input_data_format="channels_last",
            return_tensors="pt",
        ).to(self.device)
        maps = run_in_precision(
            "auto", self.device, model.get_image_embeddings, inputs["pixel_values"]
        )
        maps = [level.float() for level in maps]
        for first in range(0, len(boxes), _BOXES_AT_ONCE):
            some = slice(first, first + _BOXES_AT_ONCE)
            found = model(
                image_embeddings=maps,
                input_boxes=inputs["input_boxes"][:, some],
                multimask_output=False,
            )
            for logits, box in zip(found.pred_masks[0, :, 0].cpu(), boxes[some], strict=True):
                yield _within(box, logits.numpy(), image.shape[1], image.shape[0]) > 0


def _within(box: np.ndarray, logits: np.ndarray, width: int, height: int) -> np.ndarray:
    """The box's part of `logits` at the image's size, without enlarging all of them."""
    x, y = logits.shape[1] / width, logits.shape[0] / height
    to_logits = np.array([[x, 0, (box[0] + 0.5) * x - 0.5], [0, y, (box[1] + 0.5) * y - 0.5]])
    size = (int(box[2] - box[0]), int(box[3] - box[1]))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(logits, to_logits, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def windows(boxes: np.ndarray, width: int, height: int) -> Iterator[tuple[list[int], np.ndarray]]:
    """The parts of an image to show to SAM, each with the rows of the boxes that it serves.

    That is the whole image, except for boxes that would vanish when it is shrunk to SAM's input.
    """
    size, sides = np.array([width, height]), boxes[:, 2:] - boxes[:, :2]
    window = np.minimum(size, _INPUT_SIDE)
    is_small = (sides * window / size).min(axis=1) < _SMALLEST_SIDE
    waiting = is_small & (sides <= window).all(axis=1) & (window < size).any()
    if not waiting.all():
        yield [0, 0, width, height], np.flatnonzero(~waiting)
    while waiting.any():
        box = boxes[waiting][0]
        corner = np.clip((box[:2] + box[2:] - window) // 2, 0, size - window)
        inside = ((boxes[:, :2] >= corner) & (boxes[:, 2:] <= corner + window)).all(axis=1)
        yield [*corner.tolist(), *(corner + window).tolist()], np.flatnonzero(waiting & inside)
        waiting &= ~inside
