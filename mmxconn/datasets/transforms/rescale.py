"""Brings a test image to the scale that the model trained at."""

from collections import defaultdict

from mmcv.transforms import BaseTransform

from mmxconn.datasets.scales import SourceScale, rescaled, scale_for
from mmxconn.registry import TRANSFORMS


@TRANSFORMS.register_module()
class Rescale(BaseTransform):
    """Resizes the image alone. Labels stay in the original's coordinates, as predictions will.

    `scales` has each task's choices. Where the tasks' scales for an image differ, the result is a
    list: the frame once for each scale, with the `tasks` that it is for.
    """

    def __init__(self, *, scales: dict[str, list[SourceScale]]) -> None:
        self.scales = scales

    def transform(self, results: dict) -> dict | list[dict]:
        height, width = results["img"].shape[:2]
        tasks_by_scale = defaultdict(list)
        for task, choices in self.scales.items():
            tasks_by_scale[scale_for(choices, width, height)].append(task)
        views = []
        for scale, tasks in tasks_by_scale.items():
            image = rescaled(results["img"], scale)
            factors = (image.shape[1] / width, image.shape[0] / height)
            view = dict(img=image, img_shape=image.shape[:2], scale_factor=factors)
            views.append({**results, **view, "tasks": tuple(tasks)})
        return views if len(views) > 1 else views[0]
