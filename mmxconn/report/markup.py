"""Builds HTML in which a plain string is always text."""

from collections.abc import Iterable
from html import escape
from typing import Union

from mmxconn.names import printable

_VOID = ("meta", "img")


class Html(str):
    """Markup. Every other string is escaped on its way into an element."""


Content = Union[str, None, Iterable["Content"]]  # noqa: UP007 (a quoted name has no `|`)


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Html:
    """`class_` becomes `class`, and `aria_label` `aria-label`. None leaves an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{joined(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "" if name in _VOID else f"{joined(content)}</{name}>"
    return Html(f"<{name}{written}>{end}")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(content if content.isprintable() else printable(content)))
    return Html("".join(map(joined, content or ())))
