"""Brings a whole training frame, with its labels, to the source's scale."""

import numpy as np
from mmdet.datasets.transforms import Resize

from mmxconn.datasets.large_frames import reduction_factor
from mmxconn.datasets.scales import rescaled, resize_mask
from mmxconn.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ResizeFrame(Resize):
    """mmdet's `Resize` by a `scale_factor`. A large frame is resized as a prediction's is."""

    @property
    def largest_scale(self) -> float:
        return max(self.scale_factor)

    def transform(self, results: dict) -> dict:
        if "large" not in results:
            return super().transform(results)
        factor, old_size = reduction_factor(results), results["img"].shape[1::-1]
        image = rescaled(results["img"], self.largest_scale * factor)
        size = image.shape[1::-1]
        scales = np.divide(size, old_size)
        results.update(img=image, img_shape=image.shape[:2])
        results["scale_factor"] = tuple((scales / factor).tolist())
        if "gt_seg_map" in results:
            results["gt_seg_map"] = resize_mask(results["gt_seg_map"], *size)
        if "gt_bboxes" in results:
            corners = (results["gt_bboxes"].reshape(-1, 2, 2) * scales).clip(0, size)
            results["gt_bboxes"] = corners.reshape(-1, 4).astype(np.float32)
        return results
