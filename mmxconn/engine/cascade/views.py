"""Flipped and resized views of held-out images, which make a small set go further."""

import itertools

import torch
import torch.nn.functional as F
from mmengine.dataset import BaseDataset
from mmengine.structures import InstanceData

from mmxconn.datasets.base import FrameDataset
from mmxconn.errors import InputError

# (zoom, flip). The first is the image as a test sees it.
VIEWS = tuple(itertools.product((1.0, 0.8, 1.25), (False, True)))


def load_view(
    dataset: BaseDataset, index: int, zoom: float, flip: bool
) -> tuple[dict, InstanceData]:
    """A batch of one image, and its objects in the coordinates that predictions will have."""
    item = dataset[index]
    if not isinstance(item, dict) or not torch.is_tensor(item.get("inputs")):
        raise InputError("calibration needs a test pipeline that gives one packed image a sample")
    sample = item["data_samples"]
    # A test pipeline need not load labels, so they come from the dataset's own list.
    instances = [i for i in dataset.get_data_info(index)["instances"] if not i.get("ignore_flag")]
    boxes = torch.tensor([list(each["bbox"]) for each in instances], dtype=torch.float).view(-1, 4)
    labels = torch.tensor([each["bbox_label"] for each in instances], dtype=torch.long)
    if isinstance(dataset, FrameDataset):  # its pipeline may have renumbered the classes
        labels = sample.gt_instances.labels

    old_height, old_width = sample.img_shape[:2]
    image = item["inputs"]
    if flip:
        # Any padding stays on the right.
        image = torch.cat([image[..., :old_width].flip(-1), image[..., old_width:]], dim=-1)
        boxes = _mirrored(boxes, old_width / sample.scale_factor[0])
    if zoom != 1:
        size = [round(side * zoom) for side in image.shape[1:]]
        image = F.interpolate(image[None].float(), size, mode="bilinear", antialias=True)[0]
    zooms = [image.shape[axis] / item["inputs"].shape[axis] for axis in (2, 1)]
    sample.set_metainfo(
        dict(
            img_shape=(round(old_height * zooms[1]), round(old_width * zooms[0])),
            scale_factor=(sample.scale_factor[0] * zooms[0], sample.scale_factor[1] * zooms[1]),
        )
    )
    if "proposals" in sample:
        proposals = sample.proposals.bboxes
        proposals = _mirrored(proposals, old_width) if flip else proposals
        sample.proposals.bboxes = proposals * proposals.new_tensor(zooms * 2)
    return dict(inputs=[image], data_samples=[sample]), InstanceData(bboxes=boxes, labels=labels)


def _mirrored(boxes: torch.Tensor, width: float) -> torch.Tensor:
    left, top, right, bottom = boxes.unbind(dim=1)
    return torch.stack([width - right, top, width - left, bottom], dim=1)
