"""The command that a user might run next, in the form of the one that is running."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from mmxconn.console.lines import say


def say_next(tool: str, *arguments: str | Path) -> None:
    say("\nNext", "bold")
    say(f"  {command(tool, *arguments)}")


def command(tool: str, *arguments: str | Path) -> str:
    """Ready to paste into a shell. A test's arguments start with the config and the checkpoint."""
    words = [_as_argument(each) for each in arguments]
    own = Path(sys.argv[0])
    script = own.with_name(f"{tool}.py") if own.parent.name == "tools" else None
    mim = _program(Path(sysconfig.get_path("scripts"), "mim"))
    if script and script.is_file() and ".mim" not in script.parts:
        start = [_program(Path(sys.executable)), str(script)]
    elif tool == "train":
        start = [mim, "train", "mmxconn"]
    elif tool == "test":
        start, words = [mim, "test", "mmxconn"], [words[0], "--checkpoint", *words[1:]]
    else:
        start = [mim, "run", "mmxconn", tool]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*start, *words])


def _program(path: Path) -> str:
    """Its name alone, unless the environment that has it is not the active one."""
    found = shutil.which(path.name)
    if not path.exists() or (found and Path(found).parent == path.parent):
        return path.name
    return str(path.relative_to(Path.cwd()) if Path.cwd() in path.parent.parents else path)


def _as_argument(word: str | Path) -> str:
    """A file's name must not read as a flag."""
    looks_like_flag = isinstance(word, Path) and str(word).startswith("-")
    return os.path.join(os.curdir, word) if looks_like_flag else str(word)
