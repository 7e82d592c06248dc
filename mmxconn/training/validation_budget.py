"""Keeps validation and calibration together within a tenth of a training step.

Work is counted, never timed, so that every rank and a resumed run decide alike. Its unit is one
pixel's way forward through the network.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mmxconn.config.plan import Network
from mmxconn.config.sources import AUTO, Source
from mmxconn.datasets.sampling.turns import DEFAULT_INTERVAL, Turns
from mmxconn.datasets.scales import scale_for
from mmxconn.engine.cascade.setup import calibration_of
from mmxconn.engine.cascade.views import VIEWS
from mmxconn.errors import InputError
from mmxconn.training.evaluating import rescale, scored_sources

_SHARE = 0.1
_LEAST_BUDGET = 2_000_000  # a few seconds, so that a trial run still has scores
_LEAST_INTERVAL, _MOST_VALIDATIONS = 500, 20
_TRAINING_PIXEL = 2  # nearer 3 with its way back, but frozen layers have none
# For each pixel of the original: decoding it, and making and scoring its label.
# Above what one thread measures, since more threads speed up the network and not this.
_ORIGINAL_PIXEL = {"det": 0.15, "seg": 0.6}
# For each image: NMS and matching, or the hundreds of RoIs that a test has.
_IMAGE, _IMAGE_WITH_ROIS = 100_000, 300_000
_VIEW = float(np.mean([zoom**2 for zoom, _ in VIEWS]))


@dataclass(frozen=True)
class Validation:
    interval: int
    rows: dict[str, list[int]]  # for each source that is scored on only some of its images
    views: int  # the most that a calibration can afford
    share: float  # of the step's counted work

    def describe(self) -> str:
        parts = "".join(f", on {len(rows)} of {name}'s images" for name, rows in self.rows.items())
        return f"Validating every {self.interval} iterations{parts}: {self.share:.0%} of the work"


def plan_validation(network: Network, all_steps: Sequence[Network] = ()) -> Validation:
    """Where only some images are affordable, `all_steps` score the same ones, to be comparable."""
    own = _Costs.of(network)
    counts = own.affordable_images()
    for other in all_steps if own.interval == AUTO else ():
        if other.name != network.name:
            for name, count in _Costs.of(other).affordable_images().items():
                if name in counts:
                    counts[name] = min(counts[name], count)
    scoring = sum(own.scoring[name].mean() * count for name, count in counts.items())
    if own.interval == AUTO:
        affordable = own.budget // max(1, scoring + own.most_views * own.view)
        times = min(affordable, own.iterations // _LEAST_INTERVAL, _MOST_VALIDATIONS)
        interval = math.ceil(own.iterations / max(1, times))
    else:
        interval = int(own.interval)
    times = math.ceil(own.iterations / interval)
    views = int((own.budget / times - scoring) / max(1, own.view))
    views = min(max(views, own.least_views), own.most_views)
    rows = {
        name: ((np.arange(count) + 0.5) * len(own.scoring[name]) / count).astype(int).tolist()
        for name, count in counts.items()
        if count < len(own.scoring[name])
    }
    work = times * (scoring + views * own.view)
    return Validation(interval, rows, views, work / (work + own.training))


@dataclass(frozen=True, kw_only=True)
class _Costs:
    iterations: int
    interval: int | str
    training: float
    scoring: dict[str, np.ndarray]  # by source: of each held-out image
    view: float  # of a mean view in a calibration
    least_views: int
    most_views: int

    @classmethod
    def of(cls, network: Network) -> "_Costs":
        iterations, interval = network.loop["max_iters"], network.loop.get("val_interval", AUTO)
        numbers = (iterations, 1 if interval == AUTO else interval)
        if not all(isinstance(each, int | float) and each >= 1 for each in numbers):
            raise InputError(
                f"max_iters and val_interval must be 1 or more, got {iterations} and {interval!r}"
            )
        scoring = {
            source.name: _image_costs(network, source, network.meanings(source))
            for source in scored_sources(network, "val")
        }
        calibration = calibration_of(network.model)
        with_boxes = [s for s in network.sources_of("val") if calibration and "det" in s.tasks]
        views = np.concatenate([[], *(_image_costs(network, s, ["det"]) for s in with_boxes)])
        most = min(len(views) * len(VIEWS), calibration.most_views) if calibration else 0
        least = 1 if interval == AUTO else len(views)
        return cls(
            iterations=int(iterations),
            interval=interval,
            training=_training_cost(network, int(iterations)),
            scoring={name: costs for name, costs in scoring.items() if len(costs)},
            view=_VIEW * views.mean() if len(views) else 0,
            least_views=most if calibration and calibration.max_images else least,
            most_views=most,
        )

    @property
    def budget(self) -> float:
        return max(_LEAST_BUDGET, self.training * _SHARE / (1 - _SHARE))

    def affordable_images(self) -> dict[str, int]:
        """By source, for a single validation. A calibration may claim half of the budget."""
        left = self.budget - min(self.most_views * self.view, self.budget / 2)
        counts = {}
        # The cheap sources first, so that the others get what those leave of their equal parts.
        ordered = sorted(self.scoring.items(), key=lambda each: each[1].sum())
        for done, (name, costs) in enumerate(ordered):
            affordable = max(1, int(left / (len(ordered) - done) / costs.mean()))
            counts[name] = min(len(costs), affordable) if self.interval == AUTO else len(costs)
            left -= counts[name] * costs.mean()
        return counts


def _training_cost(network: Network, iterations: int) -> float:
    frames = {source.name: network.training_frames(source) for source in network.tuned_sources}
    turns = Turns(frames, network.loop.get("interval", DEFAULT_INTERVAL), network.source_weights())
    pixels = 0.0
    for name, batches in turns.batches(iterations).items():
        source = network.source(name)
        if source.patches:
            each = math.prod(source.patches["size"]) * source.patches.get("count", 1)
        else:
            each = frames[name].image_sizes().prod(axis=1).mean() * source.scale**2
        pixels += batches * source.batch_size * each
    return pixels * _TRAINING_PIXEL


def _image_costs(network: Network, source: Source, tasks: Sequence[str] | dict) -> np.ndarray:
    """Of predicting each of the source's held-out images, and scoring it."""
    choices = rescale(network, source, list(tasks))["scales"].values()
    has_rois = "det" in tasks and network.model.get("roi_head")
    original = sum(_ORIGINAL_PIXEL[task] for task in tasks)

    @cache
    def cost(width: int, height: int) -> float:
        scales = {scale_for(each, width, height) for each in choices}  # a pass for each
        pixels = width * height * (original + sum(scale**2 for scale in scales))
        return pixels + (_IMAGE_WITH_ROIS if has_rois else _IMAGE)

    return np.array([cost(*size) for size in source.frames("val").image_sizes().tolist()])
