"""mmengine's `CheckpointHook` takes any score that it doesn't know as better when higher."""

from mmengine.hooks import CheckpointHook


def with_less_keys(*names: str) -> list[str]:
    """Its `less_keys`, which replace its own."""
    return [*CheckpointHook._default_less_keys, *names]
