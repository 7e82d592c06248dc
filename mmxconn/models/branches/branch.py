"""What `MultiTaskDetector` asks of each task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from mmdet.structures import DetDataSample

from mmxconn.models.backbones.protocol import Maps

Samples = list[DetDataSample]
# (layers, their input) -> their output, computed in the model's precision
Run = Callable[[Any, Maps], Any]


class Branch(ABC):
    """One task's layers after the backbone, with its loss, prediction and classes.

    It is no `nn.Module`: the model registers its `parts`, so that a weight's name starts with the
    config key that describes it, as in mmdet and mmseg.
    """

    parts: ClassVar[tuple[str, ...]]  # the attributes that hold layers, or None
    label_field: ClassVar[str]  # a sample with this field has labels for the task
    head: Any  # the first layers that read `features`

    def __init__(self, classes: Sequence[str] | None) -> None:
        self.classes = None if classes is None else tuple(classes)

    def features(self, maps: Maps, run: Run) -> Maps:
        """What the heads read, from the backbone's maps."""
        return maps

    @abstractmethod
    def loss(self, features: Maps, samples: Samples, run: Run) -> dict[str, Any]: ...

    @abstractmethod
    def outputs(self, features: Maps, run: Run) -> dict[str, Any]:
        """The maps that `predict` needs, in the form that `Tiling` can put together."""

    @abstractmethod
    def predict(
        self,
        outputs: dict[str, Any],
        samples: Samples,
        images: int = 1,
        padded: Sequence[int] | None = None,
    ) -> None:
        """Add the results to `samples`, each of which is as large as `images` ordinary ones.

        If the outputs cover padding too, `padded` is the size with that.
        """
