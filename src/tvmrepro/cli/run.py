"""`tvmrepro run`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output, results
from tvmrepro.errors import UsageError
from tvmrepro.parallel import import_meanwhile


@groups.taking(*groups.RUNNING, groups.porting, groups.patches, groups.jobs, groups.cluster)
def command(
    given: groups.Given,
    recipes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RECIPE...", help=options.RECIPE_HELP, autocompletion=options.complete_recipe
        ),
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Run every recipe.")] = False,
    tvm: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=options.TVM_HELP)] = None,
    device: Annotated[list[str] | None, typer.Option(metavar="D", help=options.DEVICE_HELP)] = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run N times; one match is enough.")
    ] = None,
    log: Annotated[
        bool, typer.Option("--log", "--verbose", "-v", help="Print the full log.")
    ] = False,
    expect: Annotated[
        str | None, typer.Option(metavar="VERDICT", help="Exit 1 on any other verdict.")
    ] = None,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit as `git bisect run` wants: 0, 1 or 125.")
    ] = False,
    rebuild: options.Rebuild = False,
    as_json: options.Json = False,
) -> None:
    """Run recipes or scripts on real TVM, and give a verdict.

    Repeat --tvm or --device for a matrix. A folder stands for the models in it.
    """

    known = [verdict.value for verdict in api.Verdict]
    if expect not in (None, *known):
        raise UsageError(f"{expect!r} is not a verdict.", f"use one of {', '.join(known)}")
    if expect and exit_code:
        raise UsageError("--expect and --exit-code both set the exit code.", "use one of them")
    if not recipes and not every:
        raise UsageError(
            "Nothing to run.", "name a recipe from `tvmrepro list`, a script, or --all"
        )
    if not as_json:
        import_meanwhile("rich.console")
    with output.progress() as notify:
        matrix = api.run_matrix(
            *recipes or (),
            every=every,
            tvms=tvm or (),
            devices=device or (),
            repeat=repeat,
            rebuild=rebuild,
            notify=notify,
            **given.keywords,
        )
    if as_json:
        output.print_json(matrix.document(log=log))
    else:
        _print(matrix, log=log)
    if unsaved := matrix.unsaved:
        output.error(f"The run was not stored. {unsaved.message}", unsaved.hint)
    raise typer.Exit(_status(matrix, expect, for_git=exit_code))


def _print(matrix: api.Matrix, *, log: bool) -> None:
    for each in matrix.results if log else ():
        results.print_log(each.run, each.full_log)
    first, *others = matrix.runs
    if others:
        results.print_matrix(matrix.runs)
        if any(run.failure for run in matrix.runs) and not (log or matrix.unsaved):
            output.note("`tvmrepro history` lists these runs, and `history ID --log` prints a log")
        return
    results.print_run(first)
    if first.failure and not (log or matrix.unsaved):
        output.note(f"the full log: tvmrepro history {first.id} --log")


def _status(matrix: api.Matrix, expect: str | None, *, for_git: bool) -> int:
    verdicts = {run.verdict for run in matrix.runs}
    if expect is not None:
        return int(verdicts != {api.Verdict(expect)})
    conclusive = all(verdict.conclusive for verdict in verdicts)
    if for_git:
        return 1 if api.Verdict.REPRODUCED in verdicts else 0 if conclusive else 125
    return 0 if conclusive and not matrix.unsaved else 3
