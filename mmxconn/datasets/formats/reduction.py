"""An image at a half, a quarter or an eighth of its size, at which JPEG is quicker to decode."""

from dataclasses import dataclass

import cv2
import numpy as np

_FACTORS = (8, 4, 2)
# The EXIF orientations that bring a file's last column or row to the left, and to the top.
_ENDS_AT_LEFT, _ENDS_AT_TOP = (2, 3, 6, 7), (3, 4, 7, 8)


@dataclass(frozen=True)
class Reduction:
    """Each pixel is the mean of a square of `factor` x `factor` pixels of the upright original.

    The squares start at `left` and `top`. What is left over at the borders is dropped.
    """

    factor: int
    width: int  # of the original
    height: int
    left: int = 0
    top: int = 0

    @classmethod
    def for_scale(cls, scale: float, width: int, height: int, orientation: int = 1) -> "Reduction":
        """The strongest that leaves all the pixels that `scale` needs."""
        fitting = (n for n in _FACTORS if n * scale <= 1 and n <= min(width, height))
        factor = next(fitting, 1)
        # JPEG's squares start at the corner that is stored first, wherever that is once upright.
        left = width % factor if orientation in _ENDS_AT_LEFT else 0
        top = height % factor if orientation in _ENDS_AT_TOP else 0
        return cls(factor, width, height, left, top)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height // self.factor, self.width // self.factor

    @property
    def decoded_shape(self) -> tuple[int, int]:
        """A JPEG decoder makes one more row and column of what is left over."""
        return -(-self.height // self.factor), -(-self.width // self.factor)

    def image(self, pixels: np.ndarray) -> np.ndarray:
        """From the original, or from what a JPEG decoder has reduced."""
        rows, columns = self.shape
        if pixels.shape[:2] == self.decoded_shape:
            return pixels[int(self.top > 0) :, int(self.left > 0) :][:rows, :columns]
        whole = pixels[self.top :, self.left :][: rows * self.factor, : columns * self.factor]
        return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)

    def mask(self, labels: np.ndarray) -> np.ndarray:
        """The label at each square's centre."""
        (rows, columns), step = self.shape, self.factor
        # An even square's centre lies between pixels. OpenCV's exact resizing takes the one
        # after it, so the one before it here keeps the two from adding up.
        first = (step - 1) // 2
        centres = labels[self.top + first :: step, self.left + first :: step]
        return np.ascontiguousarray(centres[:rows, :columns])

    def boxes(self, corners: np.ndarray) -> np.ndarray:
        origin = np.array([self.left, self.top, self.left, self.top], np.float32)
        return (corners - origin) / self.factor
