"""The checkpoints in a work dir: which one to resume, and keeping an earlier run's."""

import logging
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.dist import is_main_process
from mmengine.logging import print_log

from mmxconn.atomic import PARTIAL_SUFFIX
from mmxconn.engine.checkpoints import read_meta
from mmxconn.engine.distributed import on_main_process
from mmxconn.errors import InputError

DECODED_FRAMES = ".decoded_frames"  # only while a step trains
FINAL = "final.pth"
_POINTER = "last_checkpoint"


def periodic_checkpoints(work_dir: Path) -> list[Path]:
    """Oldest first."""
    numbered = [
        (int(match[1]), path)
        for path in work_dir.glob("*.pth")
        if (match := re.fullmatch(r"(?:iter|epoch)_(\d+)", path.stem))
    ]
    return [path for _, path in sorted(numbered)]


def resumable_checkpoints(work_dir: Path) -> list[Path]:
    """Oldest first. mmengine's own hook may save elsewhere, and then leaves a pointer."""
    found = periodic_checkpoints(work_dir)
    if not found and (pointer := work_dir / _POINTER).is_file():
        return [Path(pointer.read_text(encoding="utf-8").strip())]
    return found


def first_readable(checkpoints: Iterable[Path]) -> Path | None:
    for path in checkpoints:
        try:
            read_meta(path)
        except InputError as error:
            print_log(f"Passing over {error}", "current", logging.WARNING)
        else:
            return path
    return None


def newest_good_checkpoint(work_dir: Path) -> Path | None:
    candidates = resumable_checkpoints(work_dir)
    if path := first_readable(reversed(candidates)):
        return path
    if candidates:
        raise InputError(f"{work_dir}: none of its checkpoints can be read, so none can be resumed")
    return None


def set_aside_earlier_run(
    work_dir: Path, config_name: str = "", keep: Path | None = None
) -> dict[Path, Path]:
    """Move an earlier run's checkpoints to where a new run neither replaces nor resumes them.

    Returns each one's new path by its old.
    """
    checkpoints = [
        *periodic_checkpoints(work_dir),
        *work_dir.glob("best_*.pth"),
        *work_dir.glob(FINAL),
        *work_dir.glob(_POINTER),
    ]
    checkpoints = [path for path in checkpoints if not (keep and path.samefile(keep))]
    if not checkpoints:
        return {}
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("earlier_%Y%m%d_%H%M%S_"), dir=work_dir))
    folder.chmod(work_dir.stat().st_mode)
    if (work_dir / config_name).is_file():  # copied, as it may be the file that the user runs
        shutil.copy(work_dir / config_name, folder)
    moved = {path.resolve(): path.rename(folder / path.name) for path in checkpoints}
    print_log(f"Moved the earlier run's checkpoints to {folder}", "current", logging.WARNING)
    return moved


@contextmanager
def exclusive(work_dir: Path) -> Iterator[None]:
    """Keep other training runs out. The system drops the lock if this process is killed."""
    lock = FileLock(work_dir / ".lock")

    def acquire() -> None:
        try:
            work_dir.mkdir(parents=True, exist_ok=True)
            with suppress(NotImplementedError):  # some cluster file systems have no locks
                lock.acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"{work_dir}: another run is training here; use --work-dir") from error
        except OSError as error:
            raise InputError(f"{work_dir}: cannot write here: {error}") from error
        for pattern in ("*.pth.*", "single_task/*/*.pth.*"):
            for left_by_a_kill in work_dir.glob(pattern + PARTIAL_SUFFIX):
                left_by_a_kill.unlink()

    on_main_process(acquire)
    try:
        yield
    finally:
        if is_main_process():
            lock.release()
