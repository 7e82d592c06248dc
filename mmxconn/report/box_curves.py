"""A source's precision-recall, F1 and miss-rate curves."""

from collections.abc import Sequence

import numpy as np

from mmxconn.report.box_tally import LEVELS, BoxTally
from mmxconn.report.charts import FPPI_AXIS, MISS_RATE_AXIS, Axis, Line, charts
from mmxconn.report.markup import Content
from mmxconn.report.parts import hint
from mmxconn.report.tested import TestedSource

_PERCENT = (0, 20, 40, 60, 80, 100)


def box_curves(source: TestedSource, tally: BoxTally, labels: Sequence[int]) -> Content:
    """The legend or the menu has the classes in the order of `labels`."""
    precision_recall, f1, miss_rate = [], [], []
    for label in labels:
        name = source.classes["det"][label]
        if not (true := tally.fates[label].sum()):
            continue
        found, false = _from_each_level(tally, label)
        hits, sure = tally.confusion[label, label], tally.confusion[:, label].sum()
        rows = np.flatnonzero(tally.hits[label] + tally.false[label])[::-1]
        recall, precision = 100 * found[rows] / true, 100 * found[rows] / (found + false)[rows]
        precision_recall.append(
            Line(
                name=name,
                x=np.append(np.zeros_like(recall[:1]), recall),
                y=np.append(precision[:1], precision),
                dot=(100 * hits / true, 100 * hits / sure) if sure else None,
            )
        )
        dot = (tally.thresholds[label], 200 * hits / (true + sure))
        f1.append(Line(name=name, x=LEVELS, y=f1_by_level(tally, label), dot=dot))
        miss_rate.append(_miss_rate_line(name, false[rows] / tally.images, 100 - recall))
    if not f1:
        return hint("The test images have no box to find.")

    title = "Miss rate"
    if result := source.miss_rates:  # its protocol may count other boxes than the dataset does
        own = result.curves.items()
        miss_rate = [_miss_rate_line(name, each.fppi, 100 * each.miss_rates) for name, each in own]
        title += f" ({result.protocol.name}, {result.subset.name})" * result.protocol.official
    plots = [
        (
            "Precision and recall",
            Axis("Recall, %", _PERCENT),
            Axis("Precision, %", _PERCENT),
            precision_recall,
        ),
        (
            "F1 by threshold",
            Axis("Threshold", (0, 0.2, 0.4, 0.6, 0.8, 1)),
            Axis("F1, %", _PERCENT),
            f1,
        ),
        (title, FPPI_AXIS, MISS_RATE_AXIS, miss_rate),
    ]
    names = list(dict.fromkeys(line.name for line in f1 + miss_rate))
    return [hint("A dot marks the class's threshold."), charts(names, plots)]


def f1_by_level(tally: BoxTally, label: int) -> np.ndarray:
    found, false = _from_each_level(tally, label)
    return 200 * found / np.maximum(tally.fates[label].sum() + found + false, 1)


def _from_each_level(tally: BoxTally, label: int) -> tuple[np.ndarray, np.ndarray]:
    return tally.hits[label, ::-1].cumsum()[::-1], tally.false[label, ::-1].cumsum()[::-1]


def _miss_rate_line(name: str, fppi: np.ndarray, rates: np.ndarray) -> Line:
    """From the left edge to the right one, as the score reads it."""
    shown = fppi <= FPPI_AXIS.ticks[-1]
    fppi, rates = fppi[shown], np.append(100, rates[shown])
    steps = np.concatenate([[0], np.repeat(fppi, 2), [np.inf]])
    return Line(name=name, x=steps, y=np.repeat(rates, 2))
