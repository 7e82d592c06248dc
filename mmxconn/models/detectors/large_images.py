"""Predicts an image that is too large to run whole.

Boxes are decoded from a region's assembled maps, so that no tile's border can split or double one.
Only the segmenter's coarse logits are ever assembled for the whole image.
"""

import math
from collections.abc import Callable, Mapping

from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmxconn.datasets.tiling import (
    BLENDED,
    Outputs,
    Tile,
    Tiling,
    assembled,
    covered,
    cropped,
    moved_from,
)
from mmxconn.models.branches.branch import Branch


def predict_in_tiles(
    network: Callable[[Tensor], Outputs],
    branches: Mapping[str, Branch],
    tiling: Tiling,
    image: Tensor,
    sample: DetDataSample,
    size_divisor: int,
) -> None:
    """Add the results of `branches` to `sample`. `network` runs a part of the (C, H, W) `image`."""
    size = sample.img_shape[0], sample.img_shape[1]
    found = []

    def run(region: Tile) -> tuple[Tile, Outputs]:
        pixels = cropped(image[None], region)
        outputs = tiling.run(network, pixels)
        if "det" in branches:
            part = DetDataSample(metainfo={**sample.metainfo, "img_shape": tuple(pixels.shape[2:])})
            images = math.ceil(pixels[0, 0].numel() / tiling.max_pixels)
            branches["det"].predict(outputs, [part], images)
            own = part.pred_instances
            found.append(own[moved_from(region, own.bboxes, sample.scale_factor)])
        return region, {BLENDED: outputs[BLENDED]} if "seg" in branches else {}

    logits = assembled(map(run, tiling.regions(size)), size)
    if "det" in branches:
        instances = InstanceData.cat(found)
        sample.pred_instances = instances[instances.scores.argsort(descending=True, stable=True)]
    if "seg" in branches:
        padded = covered(logits[BLENDED][0][0].shape[2:], size, size_divisor)
        branches["seg"].predict(logits, [sample], padded=padded)
