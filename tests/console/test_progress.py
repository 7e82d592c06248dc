import itertools
import os
import re
import sys
import time
from contextlib import suppress

import pytest

from mmxconn.console.lines import say
from mmxconn.console.progress import Bar, progress, stage


@pytest.fixture(autouse=True)
def _each_look_at_the_clock_takes_a_second(monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)


def test_a_pipe_gets_few_plain_lines(capsys):
    with stage("step 2 of 4"):
        assert list(progress(range(200), "[b]")) == list(range(200))
    lines = capsys.readouterr().err.splitlines()
    assert 3 < len(lines) < 12
    assert all(re.fullmatch(r"step 2 of 4: \[b\]: \d+/200 files  \d:\d\d left", x) for x in lines)


def test_other_processes_are_silent(capsys, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    list(progress(range(20), "Reading"))
    say("hello")
    assert capsys.readouterr() == ("", "")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_one_line_that_an_error_takes_away(monkeypatch):
    screen, keyboard = os.openpty()
    with open(keyboard, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        for name, value in dict(TERM="xterm", COLUMNS="70", LINES="20").items():
            patch.setenv(name, value)
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        with pytest.raises(KeyError), stage("step 2 of 4"):
            bar = Bar("", 10, "").open()
            bar.note = "[/x] loss 0.5 " * 9
            bar.advance()
            list(progress(range(2), "validating"))
            raise KeyError
        assert sys.stdout is terminal
    content = b""
    with suppress(OSError):  # it arrives in parts, and Linux ends them with an error
        while part := os.read(screen, 2**16):
            content += part
    os.close(screen)
    shown = content.decode()
    frames = re.sub(r"\x1b\[[\d;?]*\w", "", shown).split("\r")
    assert re.match(
        r"step 2 of 4 [━╸╺ ]+ 1/10  0:\d\d left  \[/x\] loss 0.5", next(filter(None, frames))
    )
    assert any(each.startswith("step 2 of 4: validating") for each in frames)
    assert max(map(len, frames)) < 70 and shown.count("\n") <= 1 and shown.endswith("\x1b[2K")


def test_unequal_parts_are_named_with_no_time_left(capsys):
    with Bar("Exporting", 3, "") as bar:
        for part in ("tracing", "checking", "int8"):
            time.monotonic(), time.monotonic()
            bar.begin(part)
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Exporting: 1/3  tracing", "Exporting: 2/3  checking"]
