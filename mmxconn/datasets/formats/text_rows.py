"""Rows of values as Matlab's `load -ascii` takes them."""

from collections.abc import Iterator

from mmxconn.datasets.formats.input_files import InputFile
from mmxconn.errors import InputError

_AS_SPACES = str.maketrans(',;"', "   ")


def split_rows(file: InputFile) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and fields, skipping blank lines and `%` or `#` comments."""
    text = file.read_text().translate(_AS_SPACES)
    for number, line in enumerate(text.splitlines(), start=1):
        fields = line.split()
        if fields and fields[0][0] not in "%#":
            yield number, fields


def parse_numbers(fields: list[str], place: str) -> list[float]:
    try:
        return [float(field) for field in fields]
    except ValueError as error:
        shown = " ".join(fields)[:80]
        raise InputError(f"{place}: expected only numbers, got {shown!r}") from error
