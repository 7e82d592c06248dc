"""The Penn-Fudan pedestrian photos (Wang, Shi, Song and Shen 2007)."""

import numpy as np

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.boxes.pennfudan import read_pennfudan
from mmxconn.datasets.formats.images import list_images
from mmxconn.datasets.formats.masks import read_mask_values
from mmxconn.datasets.listing import Findings
from mmxconn.registry import DATASETS

_PHOTOS, _TEST_PHOTOS = 170, 50


@DATASETS.register_module()
class PennFudanDataset(FrameDataset):
    """The download has no split, so one is fixed here: 120 photos to train and 50 to test.

    `train.txt` and `test.txt` in the folder, one name a line, take its place.
    """

    METAINFO = dict(classes=("person",), palette=[(220, 20, 60)])
    LAYOUT = """
    PennFudanPed/PNGImages/FudanPed00001.png
    PennFudanPed/Annotation/FudanPed00001.txt

from PennFudanPed.zip at https://www.cis.upenn.edu/~jshi/ped_html/"""
    tasks: tuple[str, ...] = ("det",)

    def list_frames(self, test_set: bool, findings: Findings) -> list[dict]:
        images = {path.stem: path for path in list_images(self.root / "PNGImages")}
        names = self._names(sorted(images), test_set)
        if absent := [name for name in names if name not in images]:
            raise self.missing(f"PNGImages lacks {absent[0]}, which the split lists")
        return [
            dict(
                img_id=name,
                img_path=str(images[name]),
                instances=[
                    dict(bbox=box, bbox_label=0, ignore_flag=False)
                    for box in read_pennfudan(self.root / "Annotation" / f"{name}.txt")
                ],
            )
            for name in names
        ]

    def _names(self, found: list[str], test_set: bool) -> list[str]:
        lists = [self.root / "train.txt", self.root / "test.txt"]
        if any(path.exists() for path in lists):
            if not all(path.exists() for path in lists):
                raise self.missing("train.txt and test.txt go together, but only one is here")
            return sorted(lists[test_set].read_text(encoding="utf-8-sig").split())
        # With a photo more or less, the permutation would move test photos into training.
        if len(found) != _PHOTOS:
            raise self.missing(f"PNGImages holds {len(found)} photos, not {_PHOTOS}")
        shuffled = np.random.RandomState(0).permutation(found).tolist()
        return sorted(shuffled[:_TEST_PHOTOS] if test_set else shuffled[_TEST_PHOTOS:])


@DATASETS.register_module()
class PennFudanMasksDataset(PennFudanDataset):
    """The same photos and split with the download's masks, to score a segmenter on them."""

    METAINFO = dict(classes=("background", "person"), palette=[(0, 0, 0), (220, 20, 60)])
    tasks = ("seg",)
    mask_labels = {0: 0, **dict.fromkeys(range(1, 256), 1)}  # the files number the people

    def list_frames(self, test_set: bool, findings: Findings) -> list[dict]:
        frames = super().list_frames(test_set, findings)
        for frame in frames:
            mask = self.root / "PedMasks" / f"{frame['img_id']}_mask.png"
            if not mask.is_file():
                raise self.missing(f"PedMasks/{mask.name} is missing")
            del frame["instances"]
            frame["seg_map_path"] = str(mask)
        return frames

    def decode_instances(self, frame: dict) -> np.ndarray:
        return read_mask_values(frame["seg_map_path"]).astype(np.int32)
