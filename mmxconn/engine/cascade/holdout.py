"""Sets aside some of a stock config's training images, for the cascade to calibrate on."""

import hashlib
from pathlib import PurePath

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS


def is_held_out(image: dict, share: float) -> bool:
    """Decided by the video or the file's name alone.

    So an image that two datasets list is on the same side in both, whatever the seed, and stays
    there when the data grows or moves.
    """
    name = str(image.get("video_id", PurePath(image["img_path"]).name))
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big") < share * 2**32


@DATASETS.register_module()
def calibration_split(*, dataset: dict, share: float, held_out: bool) -> BaseDataset:
    """Builds `dataset` with only its held-out images, or only the others."""
    built = DATASETS.build(dataset)
    if isinstance(built, FrameDataset):  # it has held out a part by itself
        if built.split != "train":
            raise InputError(f"the training dataset has split={built.split!r}; expected 'train'")
        return DATASETS.build({**dataset, "split": "val"}) if held_out else built
    total = len(built)
    rows = [row for row in range(total) if is_held_out(built.get_data_info(row), share) == held_out]
    if not held_out:
        if not rows:
            raise InputError(f"held_out_share={share} leaves none of {total} images to train on")
        print_log(
            f"{total - len(rows)} of {total} training images are held out to calibrate the cascade",
            "current",
        )
    built.get_subset_(rows)
    return built
