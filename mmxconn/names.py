"""Compares a user's names, and makes them safe to print and to put into file names."""

import re


def plain_spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def is_background(name: str) -> bool:
    return plain_spelling(name) == "background"


def printable(text: str) -> str:
    """Show a line break or an escape code in a name, in place of obeying it."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def file_stem(source_name: str) -> str:
    return re.sub(r"[^\w-]", "_", source_name)


def unused_stem(name: str, used: set[str]) -> str:
    """A name may hold slashes, and two may differ only in what a file name can't hold."""
    stem = file_stem(name)
    if stem.lower() in used:
        stem = f"{stem}_{len(used) + 1}"
    used.add(stem.lower())
    return stem
