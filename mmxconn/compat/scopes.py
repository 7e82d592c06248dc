"""mmengine deep-copies every scope that it knows whenever it builds something in another one.

Each runner adds a scope, so in a study or a notebook every run would be slower than the last.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.registry import DefaultScope

_NAME = "overwritten"


@contextmanager
def _overwritten(scope_name: str | None) -> Iterator[None]:
    if scope_name is None:
        yield
        return
    before = DefaultScope._instance_dict
    DefaultScope._instance_dict = OrderedDict(before)
    DefaultScope._instance_dict.pop(_NAME, None)  # the current scope is the one added last
    DefaultScope.get_instance(_NAME, scope_name=scope_name)
    try:
        yield
    finally:
        DefaultScope._instance_dict = before


def switch_without_copying() -> None:
    DefaultScope.overwrite_default_scope = staticmethod(_overwritten)
