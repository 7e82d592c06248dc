"""The mmengine metrics. Importing this registers them."""

from mmxconn.evaluation.metrics.detection_rate import DetectionRate
from mmxconn.evaluation.metrics.miss_rate import MissRate

__all__ = ["DetectionRate", "MissRate"]
