"""Runs as people and programs read them."""

from __future__ import annotations

from collections.abc import Sequence

from tvmrepro import api
from tvmrepro.cli import output

_WIDE = 120
_FRAMES_SHOWN = 3
_TESTS_SHOWN = 20
_REWRITES_SHOWN = 8


def _count(run: api.Run) -> str:
    return f" ({run.reproduced_runs} of {run.runs} runs failed so)" if run.runs > 1 else ""


def print_run(run: api.Run) -> None:
    """The verdict, and the few lines that show it."""
    tvm = "" if run.tvm.kind == "none" else f" on TVM {run.tvm.label}"
    device = "its own device" if run.own_device and run.device == "cpu" else run.device
    output.say(
        output.verdict_text(run.verdict.value), f"  {run.recipe}{tvm}, {device}{_count(run)}"
    )
    for line in run.reason.splitlines():
        output.say(f"  {line}")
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


def print_table(runs: Sequence[api.Run], *, ids: bool = False) -> None:
    """On a narrow terminal the evidence follows the table as notes, each said once."""
    wide = output.console().width >= _WIDE
    table = output.table(*(["Run"] if ids else []), "Recipe", "TVM", "Device", "Verdict")
    for column in table.columns:
        column.no_wrap = wide or column.header in ("Run", "Verdict")
    table.add_column("Evidence" if wide else "Note", overflow="fold")
    notes: dict[str, int] = {}
    for run in runs:
        verdict = output.verdict_text(run.verdict.value)
        if run.runs > 1:
            verdict.append(f" {run.reproduced_runs}/{run.runs}")
        evidence = "" if run.verdict is api.Verdict.PASSED else run.reason
        evidence = evidence.partition("\n")[0][:100] if ids else evidence
        if run.rewrites:
            evidence += f" [{len(run.rewrites)} ported]"
        evidence = output.printable(evidence.strip())
        if evidence and not wide:
            evidence = str(notes.setdefault(evidence, len(notes) + 1))
        cells = map(output.printable, (run.recipe, run.tvm.label, run.device))
        table.add_row(*([run.id] if ids else []), *cells, verdict, evidence)
    output.console().print(table)
    for text, number in notes.items():
        output.say((f"{number}: ", "dim"), text)
    for warning in dict.fromkeys(f"{r.recipe}: {w}" for r in runs if not ids for w in r.warnings):
        output.note(warning, "warning")


def print_log(run: api.Run, log: str) -> None:
    output.say((f"Log of {run.recipe} on {run.tvm.label}, {run.device}:", "bold"))
    print(output.printable(log).rstrip() or "(empty)")
