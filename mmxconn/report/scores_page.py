"""Writes a test's `report.html`."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from mmxconn.console.layout import counted
from mmxconn.evaluation.thresholds import DEFAULT_THRESHOLD
from mmxconn.report.box_section import box_section
from mmxconn.report.markup import Content, tag
from mmxconn.report.parts import folded, hint, one_decimal, table, tiles, warning, write_page
from mmxconn.report.pixel_section import pixel_section
from mmxconn.report.tested import TestedModel, TestedSource

_HEADLINES = {
    **{"mAP": "mAP", "mAP_50": "mAP50", "miss_rate": "Miss rate"},
    **{"box_precision": "Precision", "box_recall": "Recall", "mIoU": "mIoU"},
}
_BY_SIZE = {"mAP_75": "mAP75", "mAP_s": "mAP, small", "mAP_m": "mAP, medium", "mAP_l": "mAP, large"}


def write_scores_page(
    path: Path, name: str, model: TestedModel, sources: Sequence[TestedSource]
) -> None:
    has_boxes = any(source.boxes for source in sources)
    write_page(
        path,
        f"Test of {name}",
        hint(str(model.path)),
        _model_tiles(model, sources),
        table([_summary(source, number) for number, source in enumerate(sources)]),
        hint(
            "Scores are percentages. A lower miss rate is better. Latency is the median time that "
            f"the model took for an image in this test ({model.device}), without reading the file."
        ),
        _against_single_task(model.history),
        hint(f"The model has no thresholds, so boxes count from a score of {DEFAULT_THRESHOLD}.")
        if has_boxes and not model.has_thresholds
        else None,
        (_section(source, number) for number, source in enumerate(sources)),
    )


def _model_tiles(model: TestedModel, sources: Sequence[TestedSource]) -> Content:
    values = {}
    if count := model.parameters:
        values["Parameters"] = f"{count / 1e6:.2f} M" if count >= 1e5 else f"{count:,}"
    values["File size"] = f"{model.path.stat().st_size / 1e6:,.2f} MB"
    ends = (f"{end(source.milliseconds for source in sources):,.1f}" for end in (min, max))
    values["Latency"] = " to ".join(dict.fromkeys(ends)) + " ms"
    return tiles(values)


def _summary(source: TestedSource, number: int) -> dict[str, Content]:
    return {
        "Source": tag("a", source.name, href=f"#source-{number}"),
        "Images": f"{source.images:,}",
        "Latency, ms": one_decimal(source.milliseconds),
        **_named(source.scores, _HEADLINES),
    }


def main_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    """Of one source. VOC's metric also has a `mAP`, from 0 to 1, and COCO's is then `coco_mAP`."""
    own = {key: scores.get(f"coco_{key}", scores.get(key)) for key in _HEADLINES | _BY_SIZE}
    if own["mAP_50"] is None:
        del own["mAP"]
    return {k: float(v) for k, v in own.items() if isinstance(v, Real) and math.isfinite(v)}


def _named(scores: Mapping[str, float], titles: Mapping[str, str]) -> dict[str, str]:
    own = main_scores(scores)
    return {title: one_decimal(own[key]) for key, title in titles.items() if key in own}


def _validations(history: Mapping[str, Any]) -> list[tuple[str, dict]]:
    return [each for own in history.get("single_task", {}).values() for each in own.items()]


def _against_single_task(history: Mapping[str, Any]) -> Content:
    rows, behind = [], []
    for source, scores in _validations(history):
        held_out = history.get("held_out", {}).get(source, {})
        if held_out.get("images") != scores["images"]:
            continue
        for key, title in _HEADLINES.items():
            if key not in scores or key not in held_out:
                continue
            joined, alone = round(held_out[key], 1), round(scores[key], 1)
            lead = alone - joined if key == "miss_rate" else joined - alone
            verdict = (
                "level" if not lead else f"{abs(lead):.1f} {'ahead' if lead > 0 else 'behind'}"
            )
            figures = {"Joined": f"{joined:.1f}", "Single-task": f"{alone:.1f}"}
            rows.append({"Source": source, "Score": title, **figures, "Joined is": verdict})
            if lead < 0:
                behind.append(f"{source} ({title} {joined:.1f} against {alone:.1f})")
    if not rows and history.get("single_task"):
        return hint(
            "It can't be set against the single-task networks that it started from, as they have "
            "no scores on the same held-out images. The ablate tool compares them on the test sets."
        )
    if not rows:
        return None
    caveat = (
        "These scores are on held-out training data, from one run, so a small gap may be chance. "
        "The ablate tool compares them on the test sets, with intervals."
    )
    finding = f"the joined network is behind a single-task network on {', '.join(behind)}."
    return [
        warning("On held-out data, ", finding) if behind else None,
        folded("Against the single-task networks that it started from", table(rows), hint(caveat)),
    ]


def _section(source: TestedSource, number: int) -> Content:
    headlines = _named(source.scores, _HEADLINES | _BY_SIZE)
    rows = [{"Score": key, "Value": _figure(value)} for key, value in source.scores.items()]
    return tag(
        "section",
        tag("h2", source.name, tag("small", counted(source.images, "image"))),
        tiles(headlines),
        folded("All scores, as in scores.json", table(rows), is_open=not headlines)
        if rows
        else None,
        box_section(source, source.boxes, f"boxes-{number}") if source.boxes else None,
        pixel_section(source, source.pixels, f"masks-{number}") if source.pixels else None,
        id=f"source-{number}",
    )


def _figure(value: object) -> str:
    """A user's metric may give anything."""
    if isinstance(value, Integral):
        return f"{value:,}"
    return f"{value:.3f}" if isinstance(value, Real) else str(value)[:200]
