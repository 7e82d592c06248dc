"""Predicts an image that is too large to run whole.

Boxes are decoded from a region's assembled maps, so that no tile's border can split or double one.
Only the segmenter's coarse logits are ever assembled for the whole image.
"""

import math
from collections.abc import Callable, Mapping

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmxconn.models.branches.branch import Branch
from mmxconn.models.detectors.tiling import BLENDED, Outputs, Tile, Tiling, assembled, cropped


def predict_in_tiles(
    network: Callable[[Tensor], Outputs],
    branches: Mapping[str, Branch],
    tiling: Tiling,
    image: Tensor,
    sample: DetDataSample,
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
            found.append(_owned_by(region, part.pred_instances, sample.scale_factor))
        return region, {BLENDED: outputs[BLENDED]} if "seg" in branches else {}

    logits = assembled(map(run, tiling.regions(size)), size)
    if "det" in branches:
        instances = InstanceData.cat(found)
        sample.pred_instances = instances[instances.scores.argsort(descending=True, stable=True)]
    if "seg" in branches:
        branches["seg"].predict(logits, [sample])


def _owned_by(region: Tile, found: InstanceData, factors: tuple[float, float]) -> InstanceData:
    """Move a region's boxes into the whole image, and keep those centred on its own part."""
    kept = torch.ones_like(found.scores, dtype=torch.bool)
    for axis, span in enumerate(reversed(region)):
        sides = found.bboxes[:, axis::2]
        sides += span.start / factors[axis]
        centres = sides.mean(dim=1) * factors[axis]
        if span.own_start > span.start:
            kept &= centres >= span.own_start
        if span.own_stop < span.stop:
            kept &= centres < span.own_stop
    return found[kept]
