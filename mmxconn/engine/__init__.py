"""Importing this package registers the loops and hooks."""

from mmxconn.engine.cascade.holdout import calibration_split
from mmxconn.engine.cascade.hooks import CascadeCalibrationHook, CascadeReportHook
from mmxconn.engine.eval_loops import MultiTaskTestLoop, MultiTaskValLoop
from mmxconn.engine.hooks.checkpoint import MultiTaskCheckpointHook
from mmxconn.engine.hooks.curves import TrainingCurvesHook
from mmxconn.engine.log_processor import TaskLogProcessor
from mmxconn.engine.runner import MultiTaskRunner
from mmxconn.engine.train_loop import MultiTaskLoop

__all__ = [
    "CascadeCalibrationHook",
    "CascadeReportHook",
    "MultiTaskCheckpointHook",
    "MultiTaskLoop",
    "MultiTaskRunner",
    "MultiTaskTestLoop",
    "MultiTaskValLoop",
    "TaskLogProcessor",
    "TrainingCurvesHook",
    "calibration_split",
]
