"""A user's own images, with boxes, masks or both."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.datasets.base import FrameDataset
from mmxconn.datasets.folder.class_names import ClassNames, MaskClasses, make_palette
from mmxconn.datasets.folder.pairing import Locations, Pairing
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.datasets.formats.masks import IGNORED, read_mask_values
from mmxconn.datasets.formats.yolo.description import name_files_near
from mmxconn.datasets.listing import Findings
from mmxconn.datasets.splits.splitting import Splitting
from mmxconn.datasets.subsample import evenly_spaced
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS

_MASKS_INSPECTED = 100


@DATASETS.register_module()
class FolderDataset(FrameDataset):
    """docs/own_data.md describes the arguments. Relative paths lie in `data_root`."""

    USE_ONLY = (*FrameDataset.USE_ONLY, "test_share", "folders")

    def __init__(
        self,
        *,
        images: str,
        boxes: str | None = None,
        box_classes: Sequence[str] = (),
        box_format: str | None = None,
        masks: str | None = None,
        mask_classes: Sequence[str] | Mapping[str, Any] = (),
        mask_suffix: str = "",
        merge: Mapping[str, str] | None = None,
        ignore: Sequence[str] = (),
        background: Sequence[str] = (),
        only: str | None = None,
        test: Mapping[str, str | None] | None = None,
        test_share: float = 0.2,
        folders: str | Mapping[str, str] | None = None,
        columns: tuple[float, float] = (0, 1),
        data_root: str = "",
        **kwargs: Any,
    ) -> None:
        if not boxes and not masks:
            raise InputError(f"the dataset of {images} needs `boxes`, `masks` or both")
        if not 0 <= test_share <= 1 or not 0 <= columns[0] < columns[1] <= 1:
            raise InputError(
                f"expected shares of 0 to 1: test_share={test_share}, columns={columns}"
            )
        self._paths = dict(images=images, boxes=boxes, masks=masks, only=only)
        if not set(test or ()) <= set(self._paths):
            raise InputError(f"`test` has {list(test or ())}; it takes {list(self._paths)}")
        merge, ignore = merge or {}, [ignore] if isinstance(ignore, str) else ignore
        background = [background] if isinstance(background, str) else background
        self._boxes = None
        if boxes:
            self._boxes = ClassNames("box_classes", box_classes, merge, ignore, background)
        elif background:
            raise InputError(f"the dataset of {images} has `background`, which is for boxes")
        self._masks = MaskClasses(mask_classes, merge, ignore) if masks else None
        self._check_names(merge, ignore)
        self.tasks = ("det",) * bool(boxes) + ("seg",) * bool(masks)
        self._box_format, self._mask_suffix = box_format, mask_suffix
        self._test, self._columns = test, columns
        self._splitting = Splitting(test_share, folders)
        self.has_named_test_set = (bool(test) or test_share == 1) and not kwargs.get("fold")
        super().__init__(data_root=data_root, metainfo=self.task_metainfo(self.tasks[0]), **kwargs)

    def _check_names(self, merge: Mapping[str, str], ignore: Sequence[str]) -> None:
        """With boxes, a name may be one that only the files hold. With masks, it is a typo."""
        if self._masks and not self._boxes:
            for name in [*merge, *ignore]:
                if name not in self._masks.given:
                    raise InputError(f"`merge` or `ignore` has {name!r}, but mask_classes doesn't")

    def task_metainfo(self, task: str) -> dict:
        if task == "seg" and self._masks:
            return dict(classes=self._masks.classes, palette=self._masks.palette)
        classes = self._boxes.classes if self._boxes else ()
        return dict(classes=classes, palette=make_palette(len(classes)))

    def missing(self, what: str) -> InputError:
        return InputError(
            f"{self.root / str(self._paths['images'])}: {what} with labels "
            f"(test_share is {self._splitting.test_share})"
        )

    def input_paths(self, test_set: bool) -> list[Path]:
        where = self._locations(test_set)
        paths = [where.images, where.boxes, where.masks, where.only]
        if where.boxes:
            paths += name_files_near(where.boxes)
        return [path for path in (*paths, self._locations(not test_set).masks) if path]

    def list_frames(self, test_set: bool, findings: Findings) -> Iterator[dict]:
        where = self._locations(test_set)
        pairing = Pairing(where, self._box_format, self._boxes, self._mask_suffix, findings)
        if self._masks:
            findings.facts["white_is_a_class"] = self._white_is_a_class(self._masks)
        return map(self._within_columns, pairing.frames())

    def choose_frames(self) -> np.ndarray:
        is_listed_apart = bool(self._test) and self.split == "test" and self.fold is None
        self.listing = self.listed(test_set=is_listed_apart)
        if self._masks:
            self.mask_labels = labels = self._masks.labels
            if self.listing.findings.facts["white_is_a_class"]:
                self.mask_labels = {0: labels[0], IGNORED: labels[1]}
        if is_listed_apart:
            rows = np.arange(len(self.listing))
        else:
            rows = self._splitting.rows(self, self.listed(test_set=True) if self._test else None)
        if not len(rows) and not self.faults and (self.split != "val" or not len(self.listing)):
            raise self.missing(f"no {'test' if self.split == 'test' else 'training'} images")
        return rows

    def _locations(self, test_set: bool) -> Locations:
        paths = {**self._paths, **(self._test if test_set and self._test else {})}
        return Locations(**{k: self.root / Path(v).expanduser() for k, v in paths.items() if v})

    def _white_is_a_class(self, classes: MaskClasses) -> bool:
        """With ids 0 and 1 alone, 255 is either white for class 1, or the usual 'unlabelled'.

        Masks of every split decide, so that it means the same in all.
        """
        if set(classes.labels) != {0, 1, IGNORED} or len(classes.given) != 2:
            return False
        for folder in dict.fromkeys(self._locations(test_set).masks for test_set in (False, True)):
            paths = files_in(folder, [".png"]) if folder and folder.is_dir() else []
            paths = [path for path in paths if path.stem.endswith(self._mask_suffix)]
            for path in evenly_spaced(paths, _MASKS_INSPECTED):
                with suppress(InputError):  # reported when the frame is loaded
                    values = read_mask_values(path)
                    if values.dtype != bool and (values == 1).any():
                        return False
        return True

    def image_sizes(self) -> np.ndarray:
        sizes = super().image_sizes()
        left, right = (np.round(share * sizes[:, 0]).astype(int) for share in self._columns)
        return np.column_stack([right - left, sizes[:, 1]])

    def _column_range(self, frame: dict) -> tuple[int, int]:
        return round(self._columns[0] * frame["width"]), round(self._columns[1] * frame["width"])

    def _within_columns(self, frame: dict) -> dict:
        left, right = self._column_range(frame)
        if "instances" in frame and right - left < frame["width"]:
            for instance in frame["instances"]:
                x1, y1, x2, y2 = instance["bbox"]
                instance["bbox"] = [max(x1, left) - left, y1, min(x2, right) - left, y2]
                instance["ignore_flag"] |= min(x2, right) - max(x1, left) < (x2 - x1) / 2
            frame["instances"] = [i for i in frame["instances"] if i["bbox"][0] < i["bbox"][2]]
        return frame

    def decode_image(self, frame: dict) -> np.ndarray:
        image = super().decode_image(frame)
        if image.shape[:2] != (frame["height"], frame["width"]):
            raise InputError(
                f"{frame['img_path']}: is {image.shape[1]}x{image.shape[0]} when upright, but its "
                f"labels were read for the {frame['width']}x{frame['height']} in its header"
            )
        return self._cut(image, frame)

    def decode_mask(self, frame: dict) -> np.ndarray:
        return self._cut(super().decode_mask(frame), frame)

    def _cut(self, pixels: np.ndarray, frame: dict) -> np.ndarray:
        """A mask of another size is left as it is: it may cover just the columns that are used."""
        if pixels.shape[:2] != (frame["height"], frame["width"]):
            return pixels
        return np.ascontiguousarray(pixels[:, slice(*self._column_range(frame))])
