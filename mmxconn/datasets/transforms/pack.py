"""The last transform of every pipeline."""

from mmdet.datasets.transforms import PackDetInputs
from mmengine.structures import PixelData

from mmxconn.registry import TRANSFORMS

_META_KEYS = (
    *("img_id", "sample_idx", "img_path", "seg_map_path", "instance_map_path"),
    *("ori_shape", "img_shape", "scale_factor", "tasks", "known_classes", "label_groups"),
)


@TRANSFORMS.register_module()
class PackMultiTaskInputs(PackDetInputs):
    """mmdet's packing, except that a sample carries only the kinds of label that it has.

    An image without `gt_instances` has no box labels; one with none in it has no objects.
    """

    def __init__(self) -> None:
        super().__init__(meta_keys=_META_KEYS)

    def transform(self, results: dict) -> dict:
        packed = super().transform(results)
        sample = packed["data_samples"]
        if "gt_bboxes" not in results:
            del sample.gt_instances, sample.ignored_instances
        if "gt_seg_map" in results:
            sample.gt_sem_seg = PixelData(data=sample.gt_sem_seg.sem_seg)
        return packed
