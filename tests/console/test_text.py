import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mmxconn.console.commands import command
from mmxconn.console.layout import listed, table
from mmxconn.console.lines import say
from mmxconn.console.scores import headlines, score_tables

NAMES = ["[/bold]", "[red]x:smile:", "a/b", "$(touch x); 'y'", "-rf"]


@pytest.fixture(autouse=True)
def _eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name, capsys):
    scores = {f"{name}/mAP": 12.5, f"{name}/{name}_mAP": 25.0, f"{name}/{name}_IoU": 50.0}
    say(score_tables(scores, {name: [name]}), "bold")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]
    boxes, masks = [f"{name}: boxes mAP", f"{name} 25.00"], [f"{name}: masks IoU", f"{name} 50.00"]
    assert lines == [name, "mAP 12.50", *boxes, *masks]
    assert headlines(scores, [name]) == {name: "mAP 12.50"}


def test_control_characters_are_shown_and_not_obeyed():
    assert table(["a\x1b[2J", "b"], [["c\nd", "1"]]).split() == [r"a\x1b[2J", "b", r"c\nd", "1"]
    assert listed({"a\r": "b\0"}) == r"a\r  b\x00"


@pytest.mark.parametrize("name", NAMES)
def test_a_shell_reads_the_next_command_as_it_is_meant(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["mine.py"])
    _, *words = shlex.split(command("test", Path(name), Path("final.pth")))
    config = words.pop(2)
    assert Path(config) == Path(name) and not config.startswith("-")
    assert words == ["test", "mmxconn", "--checkpoint", "final.pth"]


def test_wide_tables_and_long_lists_fit_and_lose_nothing():
    header = ["source", *(f"column_{n}" for n in range(20))]
    text = table(header, [["row", *map(str, range(100, 120))]])
    assert set(text.split()) == {*header, "row", *map(str, range(100, 120))}
    assert all(block.startswith("source") for block in text.split("\n\n"))
    names = listed({"classes": ", ".join(["traffic light"] * 20)})
    assert names.count("traffic light") == 20
    assert max(map(len, f"{text}\n{names}".splitlines())) <= 80


def test_a_scripts_own_stdout_need_only_write_and_flush(monkeypatch):
    written = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(write=written.append, flush=list))
        say("é", "bold")
    assert "".join(written) == "é\n"


def test_a_small_percentage_is_not_written_like_a_share():
    scores = {"a/mAP": 0.842, "a/mAP_50": 8.42, "a/bbox_mAP": 0.842, "voc/mAP": 0.842}
    assert headlines(scores) == dict(a="mAP 0.84  mAP_50 8.42  bbox_mAP 0.842", voc="mAP 0.842")
    tables = score_tables({"a/b_IoU": 0.98, "a/b_threshold": 0.98}, dict(a=["b"]))
    assert [word for word in tables.split() if word[0] == "0"] == ["0.980", "0.98"]
