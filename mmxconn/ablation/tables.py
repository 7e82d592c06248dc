"""A study's findings as an outline of text and tables, and that as Markdown; and as CSV."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tabulate import tabulate

from mmxconn.ablation.cost import TIMED_SIZE, Cost
from mmxconn.ablation.findings import Finding
from mmxconn.ablation.planning import Study
from mmxconn.ablation.variant_files import BASELINE, COMPLETED_ROWS
from mmxconn.evaluation.bootstrap import CONFIDENCE
from mmxconn.names import printable

_TITLES = {"det": "Detection", "seg": "Segmentation"}


@dataclass(frozen=True, kw_only=True)
class Report:
    name: str
    study: Study
    findings: list[Finding]
    on_completed: list[Finding]  # `completed` against `single_task_completed`, if both ran
    costs: dict[str, Cost]
    updates: dict[str, dict[str, int]]  # by variant and task


class Heading(str):
    pass


class Bullets(list[str]):
    pass


Block = Heading | str | Bullets | list[dict[str, str]]  # a paragraph; a table's rows


def title_of(report: Report) -> str:
    return f"Did joint training help? {report.name}"


def outline(report: Report) -> list[Block]:
    """All of it is plain text."""
    count = len(report.study.repeats)
    spread = f"as mean ± standard deviation over {count}"
    if report.study.is_cross_validation:
        scope, chance = f"{spread} folds of the training data", "the spread between folds"
    elif count > 1:
        scope, chance = f"on the test sets, {spread} seeds", "the seeds and the choice of images"
    else:
        scope, chance = "on the test sets, from one seed", "the choice of images, but not the seed"
    parts: list[Block] = [
        _answer(report.findings),
        f"Scores are percentages of the final weights, {scope}. "
        f"Differences from {BASELINE} are paired, and their {CONFIDENCE:.0%} intervals "
        f"cover {chance}. About one in twenty excludes zero by chance.",
    ]
    for task, title in _TITLES.items():
        if findings := [each for each in report.findings if each.task == task]:
            parts += [Heading(title), _grid(findings, _score_cell)]
            if compared := [each for each in findings if each.difference]:
                parts += [f"Differences from {BASELINE}:", _grid(compared, _difference_cell)]
    if compared := [each for each in report.on_completed if each.difference]:
        parts += [
            Heading("What the connections add to completed labels"),
            f"Differences from {COMPLETED_ROWS[0]}, which has the same labels.",
            _grid(compared, _difference_cell),
        ]
    parts += [Heading("Cost"), *_cost_table(report)]
    parts += [
        f"Left out: {name}, since {reason}." for name, reason in report.study.left_out.items()
    ]
    return parts


def _answer(findings: Sequence[Finding]) -> Block:
    by_variant: dict[str, dict[str, list[str]]] = {}
    for each in findings:
        if each.difference:
            scores = by_variant.setdefault(each.variant, {}).setdefault(each.verdict, [])
            scores.append(f"{each.source} {each.score}")
    lines = Bullets()
    for variant, by_verdict in by_variant.items():
        noise = by_verdict.pop("within noise", None)
        clauses = [f"{word} on {', '.join(scores)}" for word, scores in by_verdict.items()]
        if noise:
            clauses.append("otherwise within noise" if clauses else "within noise on every score")
        lines.append(f"{variant}: {'; '.join(clauses)}.")
    return lines or "Only the baseline ran."


def _grid(findings: Sequence[Finding], cell: Callable[[Finding], str]) -> Block:
    rows: dict[str, dict[str, str]] = {}
    for each in findings:
        row = rows.setdefault(each.variant, {"Variant": each.variant})
        row[f"{each.source} {each.score}"] = cell(each)
    return list(rows.values())


def _score_cell(finding: Finding) -> str:
    spread = "" if finding.deviation is None else f" ± {finding.deviation:.1f}"
    return f"{finding.mean:.1f}{spread}"


def _difference_cell(finding: Finding) -> str:
    if (gap := finding.difference) is None:
        return ""
    # Another digit where an end would print as zero, and leave the verdict unexplained.
    form = "+.2f" if min(abs(gap.low), abs(gap.high)) < 0.05 else "+.1f"
    return f"{gap.estimate:{form}} ({gap.low:{form}} to {gap.high:{form}}), {finding.verdict}"


def _cost_table(report: Report) -> list[Block]:
    rows = [
        {
            "Variant": variant,
            "Parameters, millions": f"{cost.parameters / 1e6:.2f}",
            "Latency, ms": f"{cost.milliseconds:.0f}",
            **{f"{task} updates": str(report.updates[variant].get(task, 0)) for task in _TITLES},
        }
        for variant, cost in report.costs.items()
    ]
    note = (
        "Latency is the median for both tasks on one {}x{} image ({}). ".format(
            *TIMED_SIZE, report.costs[BASELINE].device
        )
        + f"{BASELINE} is both networks. Updates are those after the single-task steps."
    )
    return [rows, note]


def as_markdown(report: Report) -> str:
    parts = [f"# {_text(title_of(report))}", *map(_markdown, outline(report))]
    return "\n\n".join(parts) + "\n"


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return "## " * isinstance(block, Heading) + _text(block)
    if isinstance(block, Bullets):
        return "\n".join(f"- {_text(line)}" for line in block)
    rows = [{_text(key): _text(value) for key, value in row.items()} for row in block]
    return tabulate(rows, "keys", tablefmt="github", disable_numparse=True)


def _text(text: str) -> str:
    """Escaped for Markdown. An underscore inside a word means nothing there."""
    special = r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", printable(text))


def as_csv(report: Report) -> str:
    """A row for each variant and score, with each run's value at the end."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        [
            *("variant", "source", "score", "mean", "deviation", "difference", "low", "high"),
            *("verdict", "updates", "parameters", "latency_ms", *report.study.repeats),
        ]
    )
    for each in report.findings:
        cost, difference = report.costs[each.variant], each.difference
        interval = (difference.estimate, difference.low, difference.high) if difference else ()
        row = [
            *(each.variant, each.source, each.score, each.mean, each.deviation),
            *(interval or [None] * 3),
            *(each.verdict, report.updates[each.variant][each.task]),
            *(cost.parameters, cost.milliseconds, *each.values),
        ]
        writer.writerow(map(_csv_cell, row))
    return file.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run a name that starts like a formula
        return re.sub(r"^(?=\s*[=+\-@])", "'", printable(value))
    return round(value, 4) if isinstance(value, float) else value
