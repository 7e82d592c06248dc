"""The checkpoint that each task of a run starts from, if it starts from one."""

from mmxconn.engine.checkpoints import local_checkpoint, read_meta


def given_checkpoint(settings: dict, task: str) -> str | None:
    return ((settings.get("single_task") or {}).get(task) or {}).get("checkpoint")


def start_checkpoint(settings: dict, task: str) -> str | None:
    return settings.get("load_from") or given_checkpoint(settings, task)


def start_meta(settings: dict, task: str) -> dict:
    """Empty if the file is missing, which training reports before any step."""
    start = start_checkpoint(settings, task)
    return read_meta(path) if start and (path := local_checkpoint(start)).is_file() else {}
