"""Results as plain data, with all that is needed to tell whether two numbers are comparable."""

import math
from dataclasses import asdict
from typing import Any

from mmxconn.evaluation.bootstrap import CONFIDENCE, Bootstrap
from mmxconn.evaluation.protocols import Range
from mmxconn.evaluation.scoring import SubsetResult


def result_record(result: SubsetResult, bootstrap: Bootstrap | None = None) -> dict[str, Any]:
    miss_rates = result.class_miss_rates()
    record: dict[str, Any] = {
        "protocol": result.protocol.name,
        "annotations": result.source,
        "subset": result.subset.name,
        "height": _json_range(result.subset.height),
        "visibility": _json_range(result.subset.visibility),
        "reference_fppi": list(result.protocol.references),
        "images": result.image_count,
        "boxes": result.box_count,
        "counted_boxes": result.counted_box_count,
        "detections": result.detection_count,
        "miss_rate": result.miss_rate,
        "classes": {
            name: {"counted_boxes": curve.box_count, "miss_rate": miss_rates[name]}
            for name, curve in result.curves.items()
        },
    }
    if not result.protocol.official:
        record["AP50"] = result.average_precision
        for name, curve in result.curves.items():
            record["classes"][name]["AP50"] = 100 * curve.average_precision()
    if bootstrap is not None:
        record["bootstrap"] = {
            **asdict(bootstrap.interval()),
            "confidence": CONFIDENCE,
            "resamples": len(bootstrap.samples),
            "seed": bootstrap.seed,
        }
    return record


def _json_range(bounds: Range) -> list[float | str]:
    """JSON has no infinity."""
    return ["inf" if math.isinf(bound) else bound for bound in bounds]
