"""Makes an int8 file that is expected to score within a point of the fp32 one, or none."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmxconn.console.progress import progress
from mmxconn.datasets.tiling import BLENDED
from mmxconn.errors import InputError
from mmxconn.export.calibration import pixels_of
from mmxconn.export.expected_loss import ExpectedLoss
from mmxconn.export.onnx_file import TracedModel
from mmxconn.export.quantisation import Quantiser
from mmxconn.inference.engines import choose_engine, reference_engine
from mmxconn.inference.onnx_runtime import OnnxRuntime
from mmxconn.inference.prediction import Prediction

_MOST_POINTS = 1.0
_NAMES_SHOWN = 12
_SPARED_SHARES = (0, 0.15, 0.4, 0.7)  # of the convolutions; each is tried if the one before fails


def save_int8(
    traced: TracedModel, file: Path, exact: Path, fitted: Sequence[Path], checked: Sequence[Path]
) -> str:
    """`exact` is the fp32 file. Return what the check found."""
    info, stages, quantisers = traced.info, traced.stages, {}
    for tasks in stages.passes:
        stage = stages.name(tasks[0], "network")
        images = pixels_of(progress(fitted, "Calibrating int8"), info, tasks)
        quantisers[stage] = Quantiser(traced.graphs[stage], images)
    reference = OnnxRuntime(exact, engine=reference_engine())
    for spared in _SPARED_SHARES:
        traced.save(file, {stage: each.network(spared) for stage, each in quantisers.items()})
        points, unjudged = _estimate(file, reference, checked)
        findings = ", ".join(f"{value:.2f} of {score}" for score, value in points.items())
        if all(value <= _MOST_POINTS for value in points.values()):
            break
    else:
        raise InputError(
            f"the int8 export would lose over {_MOST_POINTS:g} point, and was not saved. Estimated "
            f"on {len(checked)} images: {findings}. Give 64 or more images that cover all the "
            "kinds that it will see, or export in fp32."
        )
    lines = [f"int8 against PyTorch, estimated points lost: {findings or 'unknown'}."]
    if spared:
        lines.append(f"For that, {spared:.0%} of the convolutions stay fp32, which is slower.")
    if unjudged:
        more = f" and {len(unjudged) - _NAMES_SHOWN} more" if unjudged[_NAMES_SHOWN:] else ""
        lines.append(
            f"warning: the {len(checked)} checked images show too little of "
            f"{', '.join(unjudged[:_NAMES_SHOWN])}{more}. For these, int8 is unchecked and may "
            "lose much. Add images that show them, or score the file with `test`."
        )
    return "\n".join(lines)


def _estimate(file: Path, exact: Any, images: Sequence[Path]) -> tuple[dict[str, float], list[str]]:
    """The most points that any engine loses, since they round differently; and unjudged classes."""
    losses = {
        OnnxRuntime(file, engine=engine): ExpectedLoss(exact.info)
        for engine in {choose_engine(None, "cpu"), reference_engine()}
    }
    for tasks in exact.staged.stages.passes:
        for pixels in pixels_of(progress(images, "Checking int8"), exact.info, tasks):
            boxes, logits = _results(exact, pixels, tasks)
            for runtime, loss in losses.items():
                other_boxes, other_logits = _results(runtime, pixels, tasks)
                if "det" in tasks:
                    loss.add_boxes(boxes, other_boxes)
                if "seg" in tasks:
                    loss.add_logits(logits, other_logits)
    by_engine = [loss.points() for loss in losses.values()]
    worst = {score: np.max([0, *(each[score] for each in by_engine)]) for score in by_engine[0]}
    return worst, loss.unjudged()


def _results(runtime: Any, pixels: np.ndarray, tasks: list[str]) -> tuple[Prediction, Any]:
    outputs = runtime.staged.maps(pixels.transpose(2, 0, 1)[None], tasks)
    boxes = runtime.staged.boxes(outputs, pixels.shape[:2], (1, 1)) if "det" in tasks else {}
    return Prediction(**boxes), outputs[BLENDED][0][0][0] if "seg" in tasks else None
