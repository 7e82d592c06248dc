"""What boxes and masks share: which classes need a closer look, and which can't be judged."""

from collections.abc import Callable, Sequence

import numpy as np

from mmxconn.console.layout import counted
from mmxconn.report.markup import Content, tag
from mmxconn.report.parts import folded, hint, listed, warning

WEAK = 50  # F1 or IoU, in percent
_WITH_PICTURES, _OPEN = 6, 2


class ClassNotes:
    """`scores` are percentages, and `examples` count each class's boxes or images in the test."""

    def __init__(
        self,
        anchor: str,
        names: Sequence[str],
        scores: np.ndarray,
        examples: np.ndarray,
        least: int,
    ) -> None:
        self._anchor, self._names, self._scores = anchor, names, scores
        self._examples, self._least = examples, least
        # Among equals, the class with more examples has more to tell.
        order = np.lexsort((-examples, scores, examples == 0))
        self.worst_first: list[int] = order.tolist()
        self._weak = [n for n in self.worst_first if examples[n] and scores[n] < WEAK]

    def name(self, label: int) -> Content:
        """For a table: leads to the class's explanation, if it has one."""
        name = self._names[label]
        link = tag("a", name, href=f"#{self._anchor}-{label}") if label in self._weak else name
        is_few = self._examples[label] < self._least
        return [link, tag("small", "too few", class_="badge") if is_few else None]

    def too_few(self, what: str) -> Content:
        rare = [
            n for n in np.argsort(self._examples, kind="stable") if self._examples[n] < self._least
        ]
        if not rare:
            return None
        return warning(
            f"{counted(len(rare), 'class has', 'classes have')} too few examples to judge, "
            f"under {self._least} {what}: ",
            listed([f"{self._names[n]} ({self._examples[n]})" for n in rare]),
            ".",
        )

    def explanations(
        self, score: str, reasons: Callable[[int], list[str]], pictures: Callable[[int], Content]
    ) -> Content:
        if not self._weak:
            return None
        cards = [
            folded(
                [tag("b", self._names[label]), f" has an {score} of {self._scores[label]:.1f}"],
                # A browser unfolds what a link's target is inside.
                tag(
                    "ul", (tag("li", each) for each in reasons(label)), id=f"{self._anchor}-{label}"
                ),
                pictures(label) if rank < _WITH_PICTURES else None,
                is_open=rank < _OPEN,
            )
            for rank, label in enumerate(self._weak)
        ]
        first, rest = cards[:_WITH_PICTURES], cards[_WITH_PICTURES:]
        return [
            tag("h4", "Why classes score low"),
            hint(f"Those with an {score} under {WEAK}, the worst first."),
            first,
            folded(counted(len(rest), "more class", "more classes"), rest) if rest else None,
        ]


def largest(counts: np.ndarray, names: Sequence[str], form: Callable[[int], str]) -> str:
    """The three largest, as in 'cat (12), dog (3)'."""
    order = np.argsort(-counts, kind="stable")[:3]
    return ", ".join(f"{names[n]} ({form(int(counts[n]))})" for n in order if counts[n])
