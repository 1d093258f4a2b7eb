"""What a terminal shows: prose, diffs and the grid, read back from a pseudo-terminal."""

import os
import pty
import re
import sys
from dataclasses import replace

import pytest

from tvmrepro.cli import output, results
from tvmrepro.install.model import Identity
from tvmrepro.records.runs import Run
from tvmrepro.text import printable
from tvmrepro.verdict.model import Verdict

SENTENCE = "Leaving out the pass cures the script, and so does an older release of TVM. " * 2


@pytest.fixture
def screen(monkeypatch):
    """`screen(width, show)` gives what `show()` wrote to a terminal."""

    def capture(width, show):
        reader, writer = pty.openpty()
        with open(writer, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
            for name, value in {"COLUMNS": str(width), "TERM": "xterm", "NO_COLOR": ""}.items():
                patch.setenv(name, value)
            patch.setattr(sys, "stdout", terminal)
            patch.setattr(sys, "stderr", terminal)
            output.console.cache_clear()
            show()
            print("\0", end="", flush=True)
            data = b""
            while not data.endswith(b"\0"):
                data += os.read(reader, 65536)
        os.close(reader)
        return data[:-1].decode().replace("\r\n", "\n")

    output.console.cache_clear()
    yield capture
    output.console.cache_clear()


def run_of(name, version, verdict=Verdict.REPRODUCED, device="cpu"):
    tvm = Identity("release", version, version=version)
    return Run("id", "", name, "hash", tvm, device, verdict, f"{name} broke", runs=1)


def test_prose_wraps_between_words_and_leaves_whole_what_is_copied(screen):
    path, command = "/a/long" * 8, "tvmrepro history 20260101-000000-abcdef --log --json"
    text = f"{SENTENCE}See {path} or `git bisect run x` or this: {command}"
    lines = printable(screen(40, lambda: output.note(text))).splitlines()
    assert " ".join(lines).split() == f"hint: {text}".split()
    assert [line.strip() for line in lines if len(line) > 40] == [path, command]
    assert all(re.match(r" {6}\S", line) for line in lines[1:])
    assert any("`git bisect run x`" in line for line in lines)


def test_piped_prose_is_one_line(screen, capsys):
    output.prose(SENTENCE * 3, indent=2, hang=4)
    assert capsys.readouterr().out == f"  {SENTENCE * 3}\n"


def test_diff_is_coloured_and_no_text_drives_the_terminal(screen):
    shown = screen(40, lambda: output.diff("--- a\n@@ -1 +1 @@\n--- x\n+\x1b[2Jy\u202ez"))
    assert "\x1b[1m--- a" in shown and "\x1b[31m--- x" in shown and "\x1b[32m+yz" in shown


def test_matrix_is_a_grid_with_a_legend_and_reasons(screen):
    runs = [run_of("one", "0.25.0"), run_of("one", "0.26.0", Verdict.PASSED)]
    runs += [run_of("other", "0.25.0"), run_of("other", "0.26.0")]
    shown = screen(80, lambda: results.print_matrix([replace(r, confined=True) for r in runs]))
    assert "\x1b[1;31mreproduced" in shown and "\x1b[1;32mpassed" in shown
    assert printable(shown).splitlines() == [
        "On cpu  0.25.0          0.26.0",
        "one     reproduced [1]  passed",
        "other   reproduced [2]  reproduced [2]",
        "",
        "reproduced: the bug shows   passed: no sign of the bug",
        "",
        "[1] one broke",
        "[2] other broke",
        "Every run was confined.",
    ]


@pytest.mark.parametrize(("count", "suffix"), [(6, ""), (6, ".dev1234+g0123456789"), (30, "")])
def test_grid_fits_eighty_columns_and_loses_no_cell(screen, count, suffix):
    versions = [f"0.{minor}.0{suffix}" for minor in range(count)]
    cases = [("long-" * 12, "cpu"), ("short", "cpu"), ("short", "rpc")]
    runs = [run_of(name, v, device=device) for name, device in cases for v in versions]
    shown = printable(screen(80, lambda: results.print_matrix(runs)))
    assert max(map(len, shown.splitlines())) <= 80
    assert len(re.findall(r"X \[\d\]", shown)) == len(runs) and "X reproduced" in shown
    assert all(word in shown for word in (*versions, "long-" * 12, "short on rpc"))


def test_run_says_that_it_was_confined(screen):
    run = replace(run_of("one", "0.25.0"), confined=True)
    assert "cpu, confined" in screen(80, lambda: results.print_run(run))
    assert "cpu, confined" in screen(200, lambda: results.print_history([run]))


@pytest.mark.parametrize("width", [50, 80, 100, 140])
def test_history_never_cuts_an_id_or_a_name(screen, width):
    run = replace(run_of("kill-inside-dataflow", "0.27.0.post1"), id="20260101-000000-abcdef123")
    shown = printable(screen(width, lambda: results.print_history([run])))
    assert {run.id, run.recipe, "0.27.0.post1", "reproduced", "broke"} <= set(shown.split())
    assert max(map(len, shown.splitlines())) <= width
