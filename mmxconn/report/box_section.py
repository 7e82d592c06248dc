"""The part of a test's page about one source's boxes."""

from functools import partial
from statistics import median

import numpy as np

from mmxconn.console.layout import counted
from mmxconn.report.box_curves import box_curves, f1_by_level
from mmxconn.report.box_outcomes import Fate
from mmxconn.report.box_tally import LEVELS, BoxTally
from mmxconn.report.confusion import confusion_matrix
from mmxconn.report.markup import Content, tag
from mmxconn.report.parts import hint, legend, one_decimal, stacked_bar, table
from mmxconn.report.pictures import box_picture, outcome_legend
from mmxconn.report.tested import TestedSource
from mmxconn.report.weak_classes import ClassNotes, largest

_ENOUGH_BOXES = 10
_FATES = {
    Fate.FOUND: ("found", "var(--found)"),
    Fate.UNSURE: ("score too low", "var(--unsure)"),
    Fate.MISPLACED: ("box fits badly", "var(--misplaced)"),
    Fate.CONFUSED: ("taken for another class", "var(--confused)"),
    Fate.UNSEEN: ("not detected", "var(--unseen)"),
}
_COLUMNS = {"mAP": "mAP", "mAP_50": "mAP50", "mAP_75": "mAP75"}


def box_section(source: TestedSource, tally: BoxTally, anchor: str) -> Content:
    names, confusion = source.classes["det"], tally.confusion
    true, predicted = confusion.sum(axis=1)[:-1], confusion.sum(axis=0)[:-1]
    f1 = 200 * confusion.diagonal()[:-1] / np.maximum(true + predicted, 1)
    notes = ClassNotes(anchor, names, f1, true, _ENOUGH_BOXES)
    miss_rates = source.miss_rates.class_miss_rates() if source.miss_rates else {}

    def row(label: int) -> dict[str, Content]:
        found, name = confusion[label, label], names[label]
        scores = source.box_scores
        shares = dict(Precision=predicted[label], Recall=true[label])
        return {
            "Class": notes.name(label),
            "Boxes": f"{true[label]:,}",
            **{t: one_decimal(scores.get(name, {}).get(k)) for k, t in _COLUMNS.items() if scores},
            **({"Miss rate": one_decimal(miss_rates.get(name))} if miss_rates else {}),
            "Threshold": "*" * (name in source.rare_classes) + f"{tally.thresholds[label]:.3f}",
            **{t: one_decimal(100 * found / n if n else None) for t, n in shares.items()},
            "F1": one_decimal(f1[label] if true[label] else None),
            "False": f"{predicted[label] - found:,}",
            "Its true boxes": stacked_bar(
                [(text, tally.fates[label, fate], hue) for fate, (text, hue) in _FATES.items()]
            ),
        }

    def examples(label: int) -> Content:
        pictures = (box_picture(source, each, label) for each in tally.worst.of_class(label))
        return outcome_legend(with_ignored=True), tag("div", pictures, class_="gallery")

    worst = [box_picture(source, each) for each in tally.worst.overall]
    return [
        tag("h3", "Boxes"),
        notes.too_few("boxes"),
        hint(
            "The worst class first. A box is found by a prediction of its class with an IoU of 0.5 "
            "or more and a score that reaches the class's threshold."
        ),
        table([row(label) for label in notes.worst_first]),
        legend(_FATES.values()),
        hint("* The common threshold, as training held out too few boxes of this class.")
        if set(names) & set(source.rare_classes)
        else None,
        notes.explanations("F1", partial(_reasons, source, tally), examples),
        tag("h4", "Curves"),
        box_curves(source, tally, notes.worst_first),
        tag("h4", "Confusion matrix"),
        hint(
            "Boxes at the thresholds. The background column has the missed ones, its row the false."
        ),
        confusion_matrix(confusion, names, "background", in_percent=False),
        tag("h4", "Worst images"),
        hint("By missed and false boxes." if worst else "No box was missed or false."),
        worst and [outcome_legend(with_ignored=True), tag("div", worst, class_="gallery")],
    ]


def _reasons(source: TestedSource, tally: BoxTally, label: int) -> list[str]:
    names, fates = source.classes["det"], tally.fates[label]
    total, threshold = int(fates.sum()), tally.thresholds[label]
    others = np.arange(len(names) + 1) != label
    taken_for = largest((tally.confusion[label] * others)[:-1], names, "{:,}".format)
    now = np.searchsorted(LEVELS[1:], threshold, side="right")
    unsure = tally.hits[label, : max(now, 1)].cumsum()
    typical = max(LEVELS[np.searchsorted(unsure, unsure[-1] / 2)], LEVELS[1])
    causes = {
        Fate.CONFUSED: f"taken for another class: {taken_for}.",
        Fate.UNSURE: f"found, but at scores of about {typical:.2g}, under the threshold.",
        Fate.MISPLACED: "near a prediction of the class that fits too badly, at an IoU under 0.5.",
        Fate.UNSEEN: "not detected, at any score.",
    }
    reasons = [
        f"{fates[fate]:,} of {counted(total, 'box', 'boxes')}: {causes[fate]}"
        for fate in sorted(causes, key=lambda fate: -fates[fate])
        if fates[fate]
    ]
    lie_on = tally.confusion[:, label] * others
    if lie_on.any():
        on = largest(lie_on, [*names, "background"], "{:,}".format)
        reasons.append(f"{counted(int(lie_on.sum()), 'false box', 'false boxes')}, on {on}.")
    elif not tally.hits[label].any() and not tally.false[label].any():
        reasons.append("The model never predicted this class.")

    f1 = f1_by_level(tally, label)
    best = np.flatnonzero(f1 == f1.max())[-1]
    if f1[best] > f1[now] + 10:
        reasons.append(
            f"On these images a threshold of {LEVELS[best]:.3g} gives F1 {f1[best]:.0f}."
        )
    return reasons + _circumstances(source, tally, label)


def _circumstances(source: TestedSource, tally: BoxTally, label: int) -> list[str]:
    notes, totals = [], tally.fates.sum(axis=1)
    trained = source.examples.get("det", {})
    if (count := trained.get(source.classes["det"][label])) is not None:
        usual = f"; the median class has {median(trained.values()):,.0f}" * (len(trained) > 1)
        notes.append(f"The training data has {counted(int(count), 'box', 'boxes')} of it{usual}.")
    side = np.exp(tally.log_sides[label] / totals[label])
    note = f"Its boxes are about {side:.0f} pixels across"
    if rest := totals.sum() - totals[label]:
        other = np.exp((tally.log_sides.sum() - tally.log_sides[label]) / rest)
        note += f"; those of the other classes, {other:.0f}"
    return [*notes, f"{note}."]
