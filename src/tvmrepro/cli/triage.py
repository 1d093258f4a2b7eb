"""`tvmrepro triage`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output
from tvmrepro.progress import Board, Notify

_STYLES = {
    "regressed": "bold magenta",
    "fails": "bold red",
    "undecided": "bold yellow",
    "fixed": "bold green",
    "not-seen": "bold blue",
}
_FINDING = 110
_KIN_SHOWN = 4


@groups.taking(
    groups.compiling,
    groups.limits,
    groups.commits,
    groups.builds,
    groups.guard,
    groups.edits,
    groups.jobs,
    groups.cluster,
    groups.github,
)
def command(
    given: groups.Given,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE...",
            help="Reports, scripts, notebooks, models, folders of them, or issue and search URLs.",
        ),
    ] = None,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")
    ] = ...,  # type: ignore[assignment]
    force: options.Force = False,
    search: Annotated[
        list[str] | None,
        typer.Option(metavar="'TERMS'", help="A GitHub search, such as 'label:needs-triage'."),
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, help="The newest N issues of each search.")
    ] = 50,
    issue_repo: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="Where to search (apache/tvm).")
    ] = None,
    tvm: Annotated[
        list[str] | None, typer.Option(metavar="RELEASE", help="Only these releases.")
    ] = None,
    device: options.Device = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="For the whole call.")
    ] = 3600,
    case_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For one case; 600, builds apart.")
    ] = None,
    large_downloads: Annotated[
        bool, typer.Option("--large-downloads", help="Let a report's packages exceed a gigabyte.")
    ] = False,
    again: Annotated[bool, typer.Option("--again", help="Do finished work again.")] = False,
    as_json: options.Json = False,
) -> None:
    """Sort an inbox: run, bisect, diagnose and reduce each report, and draft its reply.

    Scripts are confined, and nothing is posted. The same command goes on where it stopped.
    Exits 3 if a case is undecided.
    """
    given.overrides["issue_repo"] = issue_repo
    if given.settings.sandbox is False:
        output.note("The sandbox is off: strangers' scripts will have your rights.", "warning")
    with _progress() as notify:
        found = api.triage(
            *sources or (),
            output=folder,
            search=search or (),
            limit=limit,
            tvms=tvm or (),
            device=device,
            time_limit=time_limit,
            case_limit=case_limit,
            large_downloads=large_downloads,
            again=again,
            force=force,
            notify=notify,
            **given.keywords,
        )
    if as_json:
        output.print_json(found.document())
    else:
        _print(found, folder)
    for advice in found.advice:
        output.note(advice)
    raise typer.Exit(3 if found.undecided else 0)


@contextmanager
def _progress() -> Iterator[Notify]:
    """On a terminal, a line for each case that is being worked on."""
    with output.progress() as notify:

        def show(text: str) -> None:
            if isinstance(text, Board) and sys.stderr.isatty():
                width = output.console(stderr=True).width - 3
                notify("\n".join(line[:width] for line in text.lines))
            else:
                notify(text)

        yield show


def _print(found: api.Triage, folder: Path) -> None:
    from rich.text import Text

    def short(text: str, room: int) -> str:
        line = " ".join(output.printable(text).split())
        return line if len(line) <= room else f"{line[: room - 1]}…"

    names = {case.source: case.name for case in found.cases}
    table = output.table("Case", "Status", "Why")
    table.columns[0].max_width = max(16, output.console().width // 3)
    table.columns[1].no_wrap = True
    for case in found.cases:
        why = Text(short(case.reason, 400))
        kin = [names.get(each, each) for each in case.same_as]
        maybe = ", ".join(names.get(each, each) for each in case.possibly_same_as[:_KIN_SHOWN])
        more = f" and {len(kin) - _KIN_SHOWN} more" * (len(kin) > _KIN_SHOWN)
        lines = (
            (short(case.finding, _FINDING), "dim"),
            (kin and short(f"Same as {', '.join(kin[:_KIN_SHOWN])}{more}", 400), "cyan"),
            (maybe and short(f"Possibly the same as {maybe}", 400), "cyan"),
            (case.hint and short(f"Next: {case.hint}", 400), "dim"),
        )
        for line, style in lines:
            if line:
                why.append(f"\n{line}", style)
        table.add_row(case.name, Text(case.status, _STYLES[case.status]), why)
    if found.cases:
        output.console().print(table, "")
    replies = sum(case.draft is not None for case in found.cases)
    drafted = f"{replies} {'reply is' if replies == 1 else 'replies are'} drafted, and none posted:"
    output.prose((found.headline, "bold"), f" {drafted} {folder / found.index.name}")
