"""A user's own images, with boxes, masks or both."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.colours import distinct_colours
from mmxconn.datasets.base import FrameDataset, data_folder
from mmxconn.datasets.folder.labels import Labels, LabelSettings
from mmxconn.datasets.folder.locations import Layout
from mmxconn.datasets.folder.mask_files import any_mask_has_a_one
from mmxconn.datasets.folder.objects import draw_classes, draw_instances
from mmxconn.datasets.folder.pairing import Pairing
from mmxconn.datasets.folder.unlabelled import unlabelled_frames
from mmxconn.datasets.formats.boxes.box_tables import ANY_CLASS
from mmxconn.datasets.formats.images import read_orientation
from mmxconn.datasets.formats.masks import IGNORED, read_mask_instances
from mmxconn.datasets.formats.reduction import Reduction
from mmxconn.datasets.formats.video_frames import read_video_frame
from mmxconn.datasets.large_frames import LARGE_PIXELS
from mmxconn.datasets.listing import Findings
from mmxconn.datasets.splits.splitting import TRAIN, Splitting, has_labels
from mmxconn.errors import InputError
from mmxconn.registry import DATASETS


@DATASETS.register_module()
class FolderDataset(FrameDataset):
    """docs/own_data.md describes the arguments. Relative paths lie in `data_root`."""

    USE_ONLY = (*FrameDataset.USE_ONLY, "test_share", "folders", "trained_elsewhere")

    def __init__(
        self,
        *,
        data: str | None = None,
        images: str | None = None,
        boxes: str | bool | None = None,
        box_classes: Sequence[str] = (),
        box_format: str | None = None,
        crowds: str | None = None,
        masks: str | bool | None = None,
        mask_classes: Sequence[str] | Mapping[str, Any] = (),
        mask_suffix: str = "",
        image_suffix: str = "",
        instance_ids: bool = False,
        merge: Mapping[str, str] | None = None,
        ignore: Sequence[str] = (),
        background: Sequence[str] = (),
        only: str | None = None,
        test: Mapping[str, str | None] | None = None,
        test_share: float = 0.2,
        folders: str | Mapping[str, str] | None = None,
        columns: tuple[float, float] = (0, 1),
        frames_per_second: float = 2,
        data_root: str = "",
        trained_elsewhere: bool = False,
        **kwargs: Any,
    ) -> None:
        if not 0 <= test_share <= 1 or not 0 <= columns[0] < columns[1] <= 1:
            raise InputError(
                f"expected shares of 0 to 1: test_share={test_share}, columns={columns}"
            )
        if not frames_per_second > 0:
            raise InputError(f"frames_per_second is {frames_per_second}; expected more than 0")
        root = data_folder() / Path(data_root).expanduser()
        if data:
            others = (images, only, test, image_suffix, mask_suffix)
            if any(others) or {boxes, masks} - {None, True, False}:
                raise InputError(
                    f"{data} says where its files lie. Beside `data`, `boxes` and `masks` are True "
                    "or False, and `images`, `only`, `test` and the suffixes are left out."
                )
            layout = Layout.of_export(root / Path(data).expanduser(), boxes, masks)
            if mask_classes and masks is None and not layout.parts[0].masks:
                raise InputError(f"{data} gives boxes alone; mask_classes needs masks=True")
        elif images:
            paths = dict(images=images, boxes=boxes, masks=masks, only=only)
            layout = Layout.of_paths(
                root, paths, test, image_suffix=image_suffix, mask_suffix=mask_suffix
            )
        else:
            raise InputError("a FolderDataset needs `images`, or a whole export as `data`")
        settings = LabelSettings(
            box_classes=box_classes or (),
            mask_classes=mask_classes or (),
            merge=merge or {},
            ignore=[ignore] if isinstance(ignore, str) else ignore,
            background=[background] if isinstance(background, str) else background,
            box_format=box_format,
            crowds=crowds,
        )
        self.labels, self._layout = Labels(layout, settings), layout
        self.tasks = ("det",) * bool(self.labels.boxes) + ("seg",) * bool(self.labels.masks)
        self._test, self._columns = test, columns
        self._instance_ids, self._frames_per_second = instance_ids, frames_per_second
        trained_elsewhere = trained_elsewhere or bool(layout.training_fault)
        self._splitting = Splitting(test_share, folders, trained_elsewhere)
        splits = [part.split for part in layout.parts if len(layout.parts) > 1]
        is_named = bool(test) or trained_elsewhere or "val" in splits or "test" in splits
        self.has_named_test_set = (is_named or test_share == 1) and not kwargs.get("fold")
        metainfo = self.task_metainfo(self.tasks[0] if self.tasks else "det")
        super().__init__(data_root=data_root, metainfo=metainfo, **kwargs)

    def task_metainfo(self, task: str) -> dict:
        if task == "seg" and self.labels.masks:
            return dict(classes=self.labels.masks.classes, palette=self.labels.masks.palette)
        classes = self.labels.boxes.classes if self.labels.boxes else ()
        return dict(classes=classes, palette=distinct_colours(len(classes)))

    def classes(self, task: str) -> tuple[str, ...]:
        names = self.labels.masks if task == "seg" else self.labels.boxes
        return names.classes if names else ()

    def missing(self, what: str) -> InputError:
        return InputError(
            f"{self._layout.parts[0].images}: {what} with labels "
            f"(test_share is {self._splitting.test_share})"
        )

    def input_paths(self, test_set: bool) -> list[Path]:
        parts = self._layout.test_parts if test_set else self._layout.parts
        paths = [path for part in parts for path in (part.images, part.only) if path]
        return paths + self._layout.label_paths()

    def list_frames(self, test_set: bool, findings: Findings) -> Iterator[dict]:
        if not self.tasks:
            where = self._layout.parts[0]
            return unlabelled_frames(where, self.labels, self._frames_per_second, findings)
        return map(self._within_columns, self._labelled_frames(test_set, findings))

    def _labelled_frames(self, test_set: bool, findings: Findings) -> Iterator[dict]:
        findings.warnings += [f"Skipped: {each}" for each in self._layout.skipped]
        parts = self._layout.test_parts if test_set else self._layout.parts
        listed: dict[str, str | None] = {}
        # An image that an export has in two splits is never trained on.
        for where in sorted(parts, key=lambda part: (part.split == "train", part.split == "val")):
            repeated = 0
            for frame in Pairing(where, self.labels, findings).frames():
                if frame["img_id"] in listed:
                    repeated += listed[frame["img_id"]] != where.split
                else:
                    listed[frame["img_id"]] = where.split
                    yield frame
            if repeated:
                findings.warnings.append(
                    f"{where.only or where.images}: {repeated} images are in another split too, "
                    f"and are left out of {where.split}."
                )
        findings.facts["white_is_a_class"] = self._white_is_a_class()

    def was_trained_elsewhere(self, trained_on: np.ndarray) -> bool:
        if self._test or self.fold is not None:
            return False
        listing = self.listed(test_set=False)
        is_held_out = (self._splitting.named_splits(listing) != TRAIN).all()
        return bool(is_held_out and not np.isin(listing.image_digests(), trained_on).any())

    def choose_frames(self) -> np.ndarray:
        if self._layout.training_fault and (self.split != "test" or self.fold is not None):
            raise InputError(self._layout.training_fault)
        if not self.tasks:  # nothing could be scored, so nothing is held out
            self.listing = self.listed(test_set=False)
            if not len(self.listing) and not self.faults:
                raise InputError(f"{self._layout.parts[0].images}: holds no images or videos")
            return np.arange(len(self.listing) if self.split == "train" else 0)
        is_listed_apart = bool(self._test) and self.split == "test" and self.fold is None
        self.listing = self.listed(test_set=is_listed_apart)
        if self.labels.masks:
            self.mask_labels = labels = self.labels.masks.labels
            if self.listing.findings.facts["white_is_a_class"]:
                self.mask_labels = {0: labels[0], IGNORED: labels[1]}
        if is_listed_apart:
            rows = np.arange(len(self.listing))
            if len(rows) and not self.faults and not has_labels(self.listing, rows):
                where = self._layout.test_parts[0]
                raise InputError(
                    f"{where.boxes or where.masks}: has no object in any of the {len(rows)} test "
                    "images. Give `test` labelled images, or leave it out."
                )
        else:
            rows = self._splitting.rows(self, self.listed(test_set=True) if self._test else None)
        if not len(rows) and not self.faults and (self.split != "val" or not len(self.listing)):
            raise self.missing(f"no {'test' if self.split == 'test' else 'training'} images")
        return rows

    def _white_is_a_class(self) -> bool:
        """With ids 0 and 1 alone, 255 is either white for class 1, or the usual 'unlabelled'.

        Masks of every split decide, so that it means the same in all.
        """
        classes = self.labels.masks
        if not classes or set(classes.labels) != {0, 1, IGNORED} or len(classes.given) != 2:
            return False
        return not any_mask_has_a_one(self._layout.all_parts)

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

    def reduction_for(self, index: int, scale: float) -> Reduction | None:
        frame = self.get_data_info(index)
        size = frame["width"], frame["height"]
        if size[0] * size[1] <= LARGE_PIXELS or tuple(self._columns) != (0, 1):
            return None
        orientation = 1 if "frame_number" in frame else read_orientation(frame["img_path"])
        return Reduction.for_scale(scale, *size, orientation)

    def decode_image(self, frame: dict) -> np.ndarray:
        if "frame_number" in frame:
            place = Path(frame["img_path"]), frame["frame_number"], frame.get("timestamp")
            image = read_video_frame(*place, self.pixel_range)
        else:
            image = super().decode_image(frame)
        if "large" in frame and image.shape[:2] == frame["large"].reduction.decoded_shape:
            return image
        if image.shape[:2] != (frame["height"], frame["width"]):
            raise InputError(
                f"{frame['img_path']}: is {image.shape[1]}x{image.shape[0]} when upright, but its "
                f"labels were read for the {frame['width']}x{frame['height']} in its header"
            )
        return self._cut(image, frame)

    def decode_mask(self, frame: dict) -> np.ndarray:
        mask = draw_classes(frame) if "outlines" in frame else super().decode_mask(frame)
        return self._cut(mask, frame)

    def mask_classes_in(self, rows: Sequence[int]) -> np.ndarray:
        if "outlines" not in self.listing.fields or tuple(self._columns) != (0, 1):
            return super().mask_classes_in(rows)
        # Drawing every mask of a large set would take minutes.
        present = np.zeros((len(rows), len(self.classes("seg"))), bool)
        for index, row in enumerate(rows):
            labels = [label for label, _, _ in self.listing.frame(row)["outlines"]]
            present[index, [label for label in labels if label != ANY_CLASS]] = True
        return present

    def decode_instances(self, frame: dict) -> np.ndarray | None:
        if "outlines" in frame:
            return self._cut(draw_instances(frame), frame)
        if self._instance_ids and "seg_map_path" in frame:
            return self._cut(read_mask_instances(frame["seg_map_path"], self.mask_labels), frame)
        numbers = super().decode_instances(frame)
        return None if numbers is None else self._cut(numbers, frame)

    def _cut(self, pixels: np.ndarray, frame: dict) -> np.ndarray:
        """A mask of another size is left as it is: it may cover just the columns that are used."""
        if pixels.shape[:2] != (frame["height"], frame["width"]):
            return pixels
        return np.ascontiguousarray(pixels[:, slice(*self._column_range(frame))])
