"""Tables and lists as plain text, the same on a terminal, in a pipe and in the log file."""

import io
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mmxconn.names import printable

_NARROWEST, _WIDEST = 60, 100


def width() -> int:
    return max(_NARROWEST, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Names on the left, and numbers under `header`. Columns that don't fit go on below."""
    header, *rows = ([printable(cell) for cell in row] for row in [header, *rows])
    widths = [max(map(cell_len, column)) + 2 for column in zip(header, *rows, strict=True)]
    blocks: list[list[int]] = [[0]]
    for column in range(1, len(header)):
        if len(blocks[-1]) > 1 and sum(widths[n] for n in [*blocks[-1], column]) - 2 > width():
            blocks.append([0])
        blocks[-1].append(column)
    parts = []
    for block in blocks:
        columns = (Column(Text(header[n]), justify="right" if n else "left") for n in block)
        drawn = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            drawn.add_row(*(Text(row[n]) for n in block))
        text = io.StringIO()
        Console(file=text, width=sum(widths), color_system=None, force_jupyter=False).print(drawn)
        parts.append("\n".join(line.rstrip() for line in text.getvalue().splitlines()))
    return "\n\n".join(parts)


def listed(entries: Mapping[str, str], indent: str = "", most_lines: int | None = None) -> str:
    """A column of labels, each with its text. A long list wraps after a comma."""
    labels = [printable(label) for label in entries]
    room = max(map(cell_len, labels), default=0) + 2
    paragraphs = (
        textwrap.fill(
            re.sub(r"(?<![,;:]) ", "\0", printable(text)),
            max(width(), room + _NARROWEST // 2),
            initial_indent=indent + label + " " * (room - cell_len(label)),
            subsequent_indent=indent + " " * room,
            break_long_words=False,
            break_on_hyphens=False,
            max_lines=most_lines,
            placeholder=" ...",
        ).replace("\0", " ")
        or indent + label
        for label, text in zip(labels, entries.values(), strict=True)
    )
    return "\n".join(paragraphs)


def wrapped(markdown: str) -> str:
    """Tables stay as they are."""
    lines = markdown.splitlines()
    return "\n".join(
        line if line.startswith("|") else textwrap.fill(line, width()) for line in lines
    )


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
