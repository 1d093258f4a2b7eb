"""`tvmrepro hunt`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.blocks import one_line
from tvmrepro.cli import groups, options, output

_STATUS_STYLES = {"regressed": "bold magenta", "fails": "bold red", "undecided": "bold yellow"}
_MARKS = (
    ("wrong", "W", "bold red", "a wrong result"),
    ("crash", "C", "red", "a crash or a hang"),
    ("error", "E", "yellow", "an internal error"),
    ("refused", "r", "cyan", "a clean refusal"),
    ("unsupported", "-", "dim", ""),
    ("passed", ".", "green", ""),
    ("compiled", "c", "green", "built, with no GPU to run it"),
)
_FINDING = 150


@groups.taking(groups.limits, groups.commits, groups.builds, groups.sandbox, groups.jobs)
def command(
    given: groups.Given,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")
    ] = ...,  # type: ignore[assignment]
    tvm: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="The TVM to hunt in. Add an older one for regressions."),
    ] = None,
    device: options.Device = None,
    arch: groups.Arch = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="For this call, installs included.")
    ] = 600,
    seed: Annotated[int, typer.Option(metavar="N", help="Which cases are drawn.")] = 0,
    cases: Annotated[
        int | None, typer.Option(metavar="N", help="Stop after drawing so many more.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Look for bugs that nobody has reported, with ONNX models that it makes.

    Each cause gets a small script and a draft, and nothing is posted. The same command goes on
    where it stopped. Exits 3 if no case could be run.
    """
    with output.progress() as notify:
        found = api.hunt(
            output=folder,
            tvms=tvm or (),
            device=device,
            arch=arch,
            time_limit=time_limit,
            seed=seed,
            cases=cases,
            notify=notify,
            **given.keywords,
        )
    if as_json:
        output.print_json(found.document())
    else:
        _print_bugs(found)
        _print_grid(found)
        output.prose((found.headline, "bold"), f" Nothing was posted: {folder / found.index.name}")
    for advice in found.advice:
        output.note(advice)
    raise typer.Exit(0 if found.cases else 3)


def _print_bugs(found: api.Hunt) -> None:
    from rich.text import Text

    table = output.table("Bug", "Status", "Cases", "What happens")
    table.columns[0].max_width = max(16, output.console().width // 3)
    table.columns[1].no_wrap = table.columns[2].no_wrap = True
    for bug in found.bugs:
        said = Text(one_line(output.printable(bug.finding), _FINDING))
        for lead, names, separator, style in (
            ("Needs", bug.needs, "; ", "dim"),
            ("Also at", bug.also_at, ", ", "dim"),
            ("Known as", bug.known, ", ", "cyan"),
        ):
            if names:
                said.append(
                    f"\n{lead} {one_line(output.printable(separator.join(names)), _FINDING)}", style
                )
        name = bug.script.parent.name if bug.script else bug.operator
        status = Text(bug.status, _STATUS_STYLES[bug.status])
        table.add_row(Text(output.printable(name)), status, str(bug.count), said)
    if found.bugs:
        output.console().print(table, "")
    _print_names(
        "Refused cleanly in some form", sorted({x for r in found.refusals for x in r.operators})
    )


def _print_grid(found: api.Hunt) -> None:
    """Of the operators that have something to show. The index has them all."""
    from tvmrepro.cli.grid import Cell, Mark, Row, print_grid

    marks = {word: Mark(word, *rest) for word, *rest in _MARKS}
    unsupported = found.alike_everywhere("unsupported")
    healthy = found.alike_everywhere("passed", "compiled")
    rows = [
        Row(name, [Cell(marks[x.gravest], x.share) if x.gravest else None for x in row])
        for name, row in found.grid.items()
        if name not in (*unsupported, *healthy)
    ]
    _print_names("Not supported", unsupported)
    if rows:
        print_grid(found.tvms, rows, "Operator")
    if healthy:
        output.prose(f"{len(healthy)} {'more ' * bool(rows)}operators had no failure.")


def _print_names(lead: str, names: list[str]) -> None:
    if names:
        output.prose((f"{lead}: ", "bold"), ", ".join(names), hang=2)
        output.say()
