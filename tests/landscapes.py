"""Drawn landscapes with birds, in the wind-farm datasets' format."""

import cv2
import numpy as np

BIRD, FOREST, SKY, TURBINE = range(4)
_COLOURS = np.array([(40, 40, 40), (40, 110, 50), (235, 200, 160), (250, 250, 250)], np.uint8)


def landscape(width, height, random):
    """The image, its mask and its birds' x, y, w, h. The turbine and birds are on the right."""
    mask = np.full((height, width), SKY, np.uint8)
    mask[height * 4 // 5 :] = FOREST
    mask[height // 2 : height * 9 // 10, width * 7 // 10 : width * 72 // 100] = TURBINE
    birds = []
    for row in range(2):
        w, h = random.integers(20, 36), random.integers(17, 26)
        x, y = random.integers(width // 2, width - w), row * height // 4 + random.integers(8)
        cv2.fillPoly(mask, [np.array([(x, y), (x + w - 1, y), (x + w // 2, y + h - 1)])], BIRD)
        birds.append((x, y, w, h))
    return _COLOURS[mask], mask, birds


def write_birds(root, size=(448, 192), frames=6):
    random = np.random.default_rng(0)
    for name in "AB":
        for folder in ("images", "masks"):
            (root / name / folder).mkdir(parents=True)
        lines = []
        for number in range(frames):
            image, mask, birds = landscape(*size, random)
            cv2.imwrite(str(root / name / "images" / f"IMG_{number}.JPG"), image)
            cv2.imwrite(str(root / name / "masks" / f"IMG_{number}.png"), mask)
            lines += [f"IMG_{number}.JPG", *(f"{x},{y},{w},{h},b" for x, y, w, h in birds)]
            lines += [
                f"{size[0] - 20},{size[1] - 20},9,9,n",
                f"{size[0] - 40},{size[1] - 20},9,9,u",
            ]
        (root / name / "boxes.txt").write_text("\n".join(lines))
    for split, numbers in (("train", range(1, frames)), ("test", [0])):
        (root / "A" / f"{split}.txt").write_text("\n".join(f"IMG_{n}" for n in numbers))
