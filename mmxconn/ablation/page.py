"""A study's findings as a page, from the parts of a test's."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np

from mmxconn.ablation.tables import Block, Bullets, Heading, Report, outline, title_of
from mmxconn.report.charts import MISS_RATE_AXIS, Axis, Line, charts
from mmxconn.report.markup import Content, tag
from mmxconn.report.parts import PAGE, hint, table, warning, write_page

# By source: the FPPI values, and by variant each run's miss rates at them, from 0 to 1.
Curves = Mapping[str, tuple[np.ndarray, Mapping[str, np.ndarray]]]


def write_study_page(path: Path, report: Report, curves: Curves) -> None:
    behind = [
        warning(f"{each.variant} is behind the single-task network on {each.source} {each.score}.")
        for each in report.findings
        if each.verdict.startswith("worse")
    ]
    write_page(
        path,
        title_of(report),
        behind,
        tag("section", map(_html, outline(report))),
        tag("section", tag("h2", "Miss-rate curves"), _charts(curves)) if curves else None,
        tag("section", tag("h2", "Each run's own report"), _links(report, path.parent)),
    )


def _html(block: Block) -> Content:
    if isinstance(block, str):
        return tag("h3", block) if isinstance(block, Heading) else hint(block)
    if isinstance(block, Bullets):
        return tag("ul", (tag("li", line) for line in block))
    return table(block)


def _charts(curves: Curves) -> Content:
    plots = []
    for source, (fppi, by_variant) in curves.items():
        decades = 10.0 ** np.arange(np.floor(np.log10(fppi[0])), np.ceil(np.log10(fppi[-1])) + 1)
        ticks = np.union1d(decades, [decades[0] * 10]).tolist()  # a range may be a single point
        lines = [
            Line(
                name=name, x=fppi, y=100 * runs.mean(0), band=(100 * runs.min(0), 100 * runs.max(0))
            )
            for name, runs in by_variant.items()
        ]
        plots.append(
            (source, Axis("False boxes per image", ticks, is_log=True), MISS_RATE_AXIS, lines)
        )
    names = list(dict.fromkeys(line.name for *_, lines in plots for line in lines))
    return [hint("Each variant's mean, and the range of its runs."), charts(names, plots)]


def _links(report: Report, folder: Path) -> Content:
    rows: dict[str, dict[str, Content]] = {}
    for label, runs in report.study.repeats.items():
        for variant, run in runs.items():
            page = (run.work_dir / PAGE).relative_to(folder)
            link = tag("a", PAGE, href=quote(os.fsencode(page.as_posix())))
            rows.setdefault(variant, {"Variant": variant})[label] = link
    return table(list(rows.values()))
