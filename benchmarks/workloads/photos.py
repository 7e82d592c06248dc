"""Large photos for timing: small real ones side by side, with drawn labels that mean nothing."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from mmxconn.datasets.formats.images import list_images, read_image

BOX_CLASSES = ["a", "b", "c"]
MASK_CLASSES = ["ground", *"defghij"]
_TILE = (800, 600)
_OBJECTS = 24


def write_photos(
    root: Path,
    tiles: Path,
    size: tuple[int, int],
    count: int,
    *,
    quality: int,
    turned: bool = False,
) -> None:
    """Into `images`, `boxes` and `masks`. With `turned`, as a phone that is held upright does."""
    files, random = list_images(tiles), np.random.default_rng(0)
    for name in ("images", "boxes", "masks"):
        (root / name).mkdir(parents=True)
    columns, rows = (-(-side // tile) for side, tile in zip(size, _TILE, strict=True))
    small = [cv2.resize(read_image(f), _TILE, interpolation=cv2.INTER_CUBIC) for f in files[:30]]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if turned else 1
    for _ in range(count):
        name = random.bytes(4).hex()  # numbers would pass for a video's frames
        chosen = random.integers(len(small), size=(rows, columns))
        pixels = np.vstack([np.hstack([small[n] for n in row]) for row in chosen])
        pixels = cv2.cvtColor(pixels[: size[1], : size[0]], cv2.COLOR_BGR2RGB)
        Image.fromarray(pixels).save(root / f"images/{name}.jpg", quality=quality, exif=exif)
        upright = size[::-1] if turned else size
        mask, lines = np.zeros(upright[::-1], np.uint8), []
        for number in range(_OBJECTS):
            centre, sides = random.uniform(0.1, 0.9, 2), random.uniform(0.05, 0.2, 2)
            shape = ((centre * upright).tolist(), (sides * upright).tolist(), 0)
            cv2.ellipse(mask, shape, (number % len(MASK_CLASSES),), -1)
            lines.append(" ".join(map(str, [number % len(BOX_CLASSES), *centre, *sides])))
        cv2.imwrite(str(root / f"masks/{name}.png"), mask)
        (root / f"boxes/{name}.txt").write_text("\n".join(lines))


def labels(*kinds: str) -> dict:
    """`FolderDataset`'s settings for `boxes`, `masks` or both."""
    known = dict(
        boxes=dict(boxes="boxes", box_classes=BOX_CLASSES),
        masks=dict(masks="masks", mask_classes=MASK_CLASSES),
    )
    return {key: value for kind in kinds for key, value in known[kind].items()}
