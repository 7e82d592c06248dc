"""Importing this package registers every transform."""

from mmxconn.datasets.transforms.colours import RandomColours
from mmxconn.datasets.transforms.made_labels import AddMadeLabels
from mmxconn.datasets.transforms.model_classes import ToModelClasses
from mmxconn.datasets.transforms.pack import PackMultiTaskInputs
from mmxconn.datasets.transforms.patches import RandomPatches
from mmxconn.datasets.transforms.rescale import Rescale
from mmxconn.datasets.transforms.resize_frame import ResizeFrame

__all__ = [
    "AddMadeLabels",
    "PackMultiTaskInputs",
    "RandomColours",
    "RandomPatches",
    "Rescale",
    "ResizeFrame",
    "ToModelClasses",
]
