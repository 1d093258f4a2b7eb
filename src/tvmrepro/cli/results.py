"""Runs as people and programs read them."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tvmrepro import api
from tvmrepro.cli import output

if TYPE_CHECKING:
    from rich.text import Text

_ROOM_FOR_EVIDENCE = 50
_ROOM_FOR_NOTES = 5
_FRAMES_SHOWN = 3
_TESTS_SHOWN = 20
_REWRITES_SHOWN = 8


def _count(run: api.Run) -> str:
    return f" (failed in {run.reproduced_runs} of {run.runs} runs)" if run.runs > 1 else ""


def print_run(run: api.Run) -> None:
    """The verdict, and the few lines that show it."""
    tvm = "" if run.tvm.kind == "none" else f" on TVM {run.tvm.label}"
    device = "its own device" if run.own_device and run.device == "cpu" else run.device
    device += f" of the worker {run.worker.name}" if run.worker else ""
    output.prose(
        output.verdict_text(run.verdict.value),
        f"  {run.recipe}{tvm}, {device}{', confined' * run.confined}{_count(run)}",
        hang=len(run.verdict.value) + 2,
    )
    if run.reason:
        output.prose(run.reason, indent=2, hang=2)
    if run.failure is not None and run.verdict is not api.Verdict.NOT_APPLICABLE:
        for frame in run.failure.frames[:_FRAMES_SHOWN]:
            if frame not in run.reason:
                output.say((f"    in {frame}", "dim"))
    if run.failure is not None and run.failure.line:
        output.say((f"    at line {run.failure.line}: {run.failure.statement}", "dim"))
    _print_tests(run)
    print_rewrites(run.rewrites)
    if kept := api.written_files(run):
        output.say((f"  what it wrote is kept in {kept}", "dim"))
    for warning in run.warnings:
        output.note(warning, "warning")


def _print_tests(run: api.Run) -> None:
    """Of a long list, only those that did not pass."""
    many = len(run.tests) > _TESTS_SHOWN
    shown = [test for test in run.tests if not many or test.verdict is not api.Verdict.PASSED]
    for test in shown if len(run.tests) > 1 else ():
        verdict = output.verdict_text(test.verdict.value)
        output.say("  ", verdict, " " * (16 - len(verdict)), test.id.partition("::")[2])
    if many:
        output.say((f"  {len(run.tests) - len(shown)} of {len(run.tests)} tests passed", "dim"))


def print_rewrites(rewrites: Sequence[str]) -> None:
    for rewrite in rewrites[:_REWRITES_SHOWN]:
        output.say((f"  ported {rewrite}", "dim"))
    if len(rewrites) > _REWRITES_SHOWN:
        output.say((f"  and {len(rewrites) - _REWRITES_SHOWN} more: see `tvmrepro port`", "dim"))


def print_matrix(runs: Sequence[api.Run]) -> None:
    """A row for each recipe and device, a column for each TVM, and the reasons below."""
    from tvmrepro.cli import grid

    columns: dict[tuple[str, str, str], str] = {}
    rows: dict[tuple[str, str, str], dict[tuple[str, str, str], grid.Cell]] = {}
    for run in runs:
        # The label alone would not part two environments that hold one version.
        column = (run.tvm.label, run.tvm.kind, run.tvm.spec)
        columns[column] = "no TVM" if run.tvm.kind == "none" else run.tvm.label
        count = f"{run.reproduced_runs}/{run.runs}" if run.runs > 1 else ""
        cell = grid.Cell(grid.VERDICTS[run.verdict.value], count, _evidence(run))
        rows.setdefault((run.recipe, run.path or "", run.asked_device), {})[column] = cell
    labels = Counter(columns.values())
    headings = [
        name if labels[name] == 1 else f"{name} ({key[2]})" for key, name in columns.items()
    ]
    namesakes = Counter(recipe for recipe, _ in {key[:2] for key in rows})
    beside = Counter((recipe, Path(path).parent) for recipe, path in {key[:2] for key in rows})
    devices = {device for *_, device in rows}

    def name(recipe: str, path: str, device: str) -> str:
        where = f" in {Path(path).parent}" if namesakes[recipe] > 1 else ""
        if beside[recipe, Path(path).parent] > 1:  # As for net.onnx and net.pt2.
            recipe = Path(path).name
        return recipe + where + (f" on {device}" if len(devices) > 1 else "")

    lines = [grid.Row(name(*key), [row.get(c) for c in columns]) for key, row in rows.items()]
    corner = f"On {devices.pop()}" if len(devices) == 1 else ""
    grid.print_grid(headings, lines, corner)
    if confined := sum(run.confined for run in runs):
        share = "Every run was" if confined == len(runs) else f"{confined} of {len(runs)} runs were"
        output.prose((f"{share} confined.", "dim"))
    for warning in dict.fromkeys(f"{r.recipe}: {w}" for r in runs for w in r.warnings):
        output.note(warning, "warning")


def _evidence(run: api.Run, room: int | None = None) -> str:
    said = run.headline[:room] if room else run.reason
    reason = "" if run.verdict is api.Verdict.PASSED else said
    return (reason + (f" [{len(run.rewrites)} ported]" if run.rewrites else "")).strip()


def print_history(runs: Sequence[api.Run]) -> None:
    rows = []
    for run in runs:
        verdict = output.verdict_text(run.verdict.value)
        if run.runs > 1:
            verdict.append(f" {run.reproduced_runs}/{run.runs}")
        device = run.device + ", confined" * run.confined
        rows.append((run.id, run.recipe, run.tvm.label, device, verdict, _evidence(run, 100)))
    print_evidence(("Run", "Recipe", "TVM", "Device", "Verdict"), rows)


def print_evidence(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    """A table whose rows end in their evidence. Where there is no room for that, it follows the
    table as notes, each said once. With less room still, each row is a paragraph: an id or a name
    that is cut or folded could not be copied."""
    from rich.text import Text

    cells = [[Text(output.printable(c)) if isinstance(c, str) else c for c in row] for row in rows]
    sizes = [max(len(h), *(row[i].cell_len for row in cells)) + 3 for i, h in enumerate(headings)]
    room = output.console().width - sum(sizes)
    if room < _ROOM_FOR_NOTES and sys.stdout.isatty():
        for *row, evidence in cells:
            output.prose(Text("  ").join(filter(None, row)), hang=2)
            if evidence:
                output.prose((evidence.plain, "dim"), indent=4)
        return
    wide = room >= _ROOM_FOR_EVIDENCE
    table = output.table(*headings, "Evidence" if wide else "Note")
    for column in table.columns[:-1]:
        column.no_wrap = wide
    notes: dict[str, str] = {}
    for *row, evidence in cells:
        if evidence and not wide:
            evidence = Text(notes.setdefault(evidence.plain, f"[{len(notes) + 1}]"), "dim")
        table.add_row(*row, evidence)
    output.console().print(table)
    if notes:
        output.say()
    for text, number in notes.items():
        output.prose((f"{number} ", "dim"), text, hang=len(number) + 1)


def print_log(run: api.Run, log: str) -> None:
    output.say((f"Log of {run.recipe} on {run.tvm.label}, {run.device}:", "bold"))
    print(output.printable(log).rstrip() or "(empty)")
