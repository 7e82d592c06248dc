"""Sets aside some of a stock config's training images, for the cascade to calibrate on."""

from pathlib import PurePath

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.holdout import lot
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS


def is_held_out(image: dict, share: float) -> bool:
    """By the video or the file's name, so that two datasets that list an image agree on it."""
    return lot(str(image.get("video_id", PurePath(image["img_path"]).name))) < share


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
