"""Writes settings as a config file. mmengine's writer sorts keys, and doesn't escape quotes."""

import keyword
import math
from typing import Any

from mmengine.config import Config

from mmxconn.engine.checkpoints import to_plain

_WIDTH = 100


class PrintableConfig(Config):
    """A runner saves its config in the log folder, and hands the text to its loggers."""

    @property
    def pretty_text(self) -> str:
        return as_text(self.to_dict())


def as_text(settings: dict) -> str:
    return "".join(f"{key} = {_code(value, len(key) + 3, 0)}\n" for key, value in settings.items())


def _code(value: Any, column: int, indent: int) -> str:
    """On one line if that fits from `column` on, and otherwise with a line for each item."""
    if isinstance(value, dict) and all(map(_is_name, value)):
        opening, items, closing = "dict(", [(f"{k}=", v) for k, v in value.items()], ")"
    elif isinstance(value, dict):
        opening, items, closing = "{", [(f"{_literal(k)}: ", v) for k, v in value.items()], "}"
    elif isinstance(value, list | tuple):
        opening, closing = "[]" if isinstance(value, list) else "()"
        items = [("", item) for item in value]
    else:
        return _literal(value)
    inner = indent + 4
    parts = [label + _code(item, inner + len(label), inner) for label, item in items]
    line = opening + ", ".join(parts) + "," * (opening == "(" and len(parts) == 1) + closing
    if "\n" not in line and column + len(line) < _WIDTH:
        return line
    rows = "".join(f"{' ' * inner}{part},\n" for part in parts)
    return f"{opening}\n{rows}{' ' * indent}{closing}"


def _is_name(key: Any) -> bool:
    # Python would normalise the letters of a name that is not ASCII.
    is_word = isinstance(key, str) and key.isascii() and key.isidentifier()
    return is_word and not keyword.iskeyword(key)


def _literal(value: Any) -> str:
    try:
        value = value if isinstance(value, range) else to_plain(value)
    except TypeError:  # an object that a script put into its config
        value = repr(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value).replace("{{", r"{\x7b")  # mmengine would fill in {{ templates }}
