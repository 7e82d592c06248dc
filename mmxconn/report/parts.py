"""What every page is made of."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mmxconn.atomic import atomic_write
from mmxconn.report.markup import Content, Html, joined, tag
from mmxconn.version import __version__

PAGE = "report.html"  # a test's, in its work dir
# The browser itself then refuses to run or fetch anything.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_ROWS_WITHOUT_SCROLLING = 24


def write_page(path: Path, title: str, *content: Content) -> None:
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", title),
        tag("style", Html(style)),
    ]
    body = tag("main", tag("h1", title), content, tag("footer", f"mmxconn {__version__}"))
    page = tag("html", tag("head", head), tag("body", body), lang="en")
    with atomic_write(path) as file:
        file.write(f"<!DOCTYPE html>\n{page}\n".encode())


def table(rows: Sequence[Mapping[str, Content]]) -> Html:
    """The keys are the headings. The first column names each row."""
    headings = list(dict.fromkeys(key for row in rows for key in row))
    body = (
        tag("tr", tag("th", row[headings[0]]), (tag("td", row.get(key)) for key in headings[1:]))
        for row in rows
    )
    head = tag("thead", tag("tr", (tag("th", each) for each in headings)))
    kind = "table long" if len(rows) > _ROWS_WITHOUT_SCROLLING else "table"
    return tag("div", tag("table", head, tag("tbody", body)), class_=kind)


def tiles(values: Mapping[str, str]) -> Html:
    """A row of large figures, each under its name."""
    items = (tag("div", tag("dt", name), tag("dd", value)) for name, value in values.items())
    return tag("dl", items, class_="tiles")


def warning(*content: Content) -> Html:
    return tag("p", content, class_="warning")


def hint(*content: Content) -> Html:
    return tag("p", content, class_="hint")


def folded(summary: Content, *content: Content, is_open: bool = False) -> Html:
    return tag("details", tag("summary", summary), content, open="" if is_open else None)


def legend(entries: Iterable[tuple[str, str]]) -> Html:
    """Each entry is a name and a CSS colour."""
    items = (tag("li", tag("i", style=f"background:{colour}"), name) for name, colour in entries)
    return tag("ul", items, class_="legend")


def stacked_bar(parts: Sequence[tuple[str, float, str]]) -> Html:
    """Each part is a name, an amount and a CSS colour."""
    pieces = (
        tag("i", style=f"flex:{amount};background:{colour}", title=f"{name}: {amount:,}")
        for name, amount, colour in parts
        if amount
    )
    return tag("span", pieces, class_="bar")


def css_colour(rgb: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*rgb)


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def one_decimal(value: float | None) -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:.1f}"


def listed(names: Sequence[Content], most: int = 8) -> Html:
    shown = [part for name in names[:most] for part in (", ", name)][1:]
    return joined([shown, f" and {len(names) - most} more" if len(names) > most else None])
