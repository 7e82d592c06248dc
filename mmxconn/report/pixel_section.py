"""The part of a test's page about one source's masks."""

from functools import partial

import numpy as np

from mmxconn.console.layout import counted
from mmxconn.report.confusion import confusion_matrix
from mmxconn.report.markup import Content, tag
from mmxconn.report.parts import hint, one_decimal, stacked_bar, table
from mmxconn.report.pictures import pixel_pictures
from mmxconn.report.pixel_tally import PixelTally
from mmxconn.report.tested import TestedSource
from mmxconn.report.weak_classes import ClassNotes, largest

_ENOUGH_IMAGES = 5
_OTHER = "another class"  # one of the model's that this source doesn't label


def pixel_section(source: TestedSource, tally: PixelTally, anchor: str) -> Content:
    names, confusion = source.classes["seg"], tally.confusion
    true, predicted = confusion.sum(axis=1)[:-1], confusion.sum(axis=0)[:-1]
    right = confusion.diagonal()[:-1]
    union = true + predicted - right
    notes = ClassNotes(
        anchor, names, 100 * right / np.maximum(union, 1), tally.images, _ENOUGH_IMAGES
    )

    def row(label: int) -> dict[str, Content]:
        wholes = dict(IoU=union[label], Precision=predicted[label], Recall=true[label])
        wrong = confusion[label] * (np.arange(len(confusion)) != label)
        return {
            "Class": notes.name(label),
            "Images": f"{tally.images[label]:,}",
            "Pixels": _percent(true[label], true.sum()),
            **{t: one_decimal(100 * right[label] / n if n else None) for t, n in wholes.items()},
            "Most taken for": [*names, _OTHER][wrong.argmax()] if wrong.any() else None,
            "Found and missed": stacked_bar(
                [("found", right[label], "var(--found)"), ("missed", wrong.sum(), "var(--unseen)")]
            ),
        }

    def examples(label: int) -> Content:
        return [pixel_pictures(source, each, label) for each in tally.worst.of_class(label)]

    worst = [pixel_pictures(source, each) for each in tally.worst.overall]
    return [
        tag("h3", "Masks"),
        notes.too_few("images"),
        hint("The worst class first. Unlabelled pixels don't count."),
        table([row(label) for label in notes.worst_first]),
        notes.explanations("IoU", partial(_reasons, source, tally), examples),
        tag("h4", "Confusion matrix"),
        hint("Percent of each true class's pixels."),
        confusion_matrix(confusion, names, _OTHER, in_percent=True),
        tag("h4", "Worst images"),
        hint(
            "By share of wrong pixels. The third picture shows the class with the most missed ones."
            if worst
            else "No pixel is wrong."
        ),
        worst,
    ]


def _reasons(source: TestedSource, tally: PixelTally, label: int) -> list[str]:
    names, others = [*source.classes["seg"], _OTHER], np.arange(len(tally.confusion)) != label
    row, column = tally.confusion[label], tally.confusion[:, label]
    reasons = [] if column.any() else ["The model never predicted this class."]
    for counts, text in (
        (row, "{} of its pixels were taken for another class: {}."),
        (column, "{} of the pixels predicted as it are of another class: {}."),
    ):
        share = partial(_percent, whole=counts.sum())
        if wrong := (counts * others).sum():
            reasons.append(text.format(share(wrong), largest(counts * others, names, share)))
    if (trained := source.examples.get("seg", {}).get(names[label])) is not None:
        reasons.append(
            f"It has {_percent(trained, 1)} of the pixels in a sample of the training masks."
        )
    images = counted(tally.images[label], "image")
    return [
        *reasons,
        f"It has {_percent(row.sum(), tally.confusion.sum())} of the test's pixels, in {images}.",
    ]


def _percent(part: float, whole: float | np.integer) -> str:
    share = 100 * part / max(float(whole), 1)
    if 0 < share < 0.001:
        return "<0.001%"
    return f"{share:.0f}%" if share >= 10 else f"{share:.2g}%"
