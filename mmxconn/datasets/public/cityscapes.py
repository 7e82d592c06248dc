"""Cityscapes (Cordts et al. 2016), read from the `labelIds` files of the download."""

from pathlib import Path

from mmseg.datasets import CityscapesDataset as StockCityscapes

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.formats.images import list_images
from mmxconn.datasets.formats.masks import IGNORED
from mmxconn.datasets.listing import Findings
from mmxconn.registry import DATASETS

_STOCK = StockCityscapes.METAINFO
# The label id of each of the 19 evaluated classes, in mmseg's order.
LABEL_IDS = dict(
    zip(
        _STOCK["classes"],
        (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33),
        strict=True,
    )
)
_COLOURS = dict(zip(_STOCK["classes"], _STOCK["palette"], strict=True))
_CLASSES = tuple(name for name in LABEL_IDS if name != "rider")


@DATASETS.register_module()
class CityscapesDataset(FrameDataset):
    """18 classes: riders count as `person`, as in Caltech. The `val` folder is the test set."""

    METAINFO = dict(classes=_CLASSES, palette=[_COLOURS[name] for name in _CLASSES])
    LAYOUT = """
    cityscapes/leftImg8bit/{train,val}/CITY/NAME_leftImg8bit.png
    cityscapes/gtFine/{train,val}/CITY/NAME_gtFine_labelIds.png
    cityscapes/gtFine/{train,val}/CITY/NAME_gtFine_instanceIds.png

from leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip at
https://www.cityscapes-dataset.com/downloads/"""
    tasks = ("seg",)
    mask_labels = {
        **dict.fromkeys(range(max(LABEL_IDS.values())), IGNORED),
        **{LABEL_IDS[name]: index for index, name in enumerate(_CLASSES)},
        LABEL_IDS["rider"]: _CLASSES.index("person"),
    }

    def input_paths(self, test_set: bool) -> list[Path]:
        folder = "val" if test_set else "train"
        return [self.root / "leftImg8bit" / folder, self.root / "gtFine" / folder]

    def list_frames(self, test_set: bool, findings: Findings) -> list[dict]:
        folder = "val" if test_set else "train"
        frames = []
        for city in sorted((self.root / "leftImg8bit" / folder).glob("[!.]*")):
            for image in list_images(city):
                name = image.stem.removesuffix("_leftImg8bit")
                labels = self.root / "gtFine" / folder / city.name
                files = dict(
                    seg_map_path=labels / f"{name}_gtFine_labelIds.png",
                    instance_map_path=labels / f"{name}_gtFine_instanceIds.png",
                )
                for path in files.values():
                    if not path.is_file():
                        raise self.missing(f"{path.relative_to(self.root)} is missing")
                paths = {key: str(path) for key, path in files.items()}
                frames.append(dict(img_id=name, img_path=str(image), group=city.name, **paths))
        return frames
