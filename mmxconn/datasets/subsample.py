"""A sample of a dataset that is spread over all of it, since neighbouring frames are alike."""

import math
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def evenly_spaced(items: Sequence[Item], most: int) -> list[Item]:
    """Every n-th item from the first, with the least n that gives at most `most`."""
    return list(items[:: math.ceil(len(items) / most) or 1])
