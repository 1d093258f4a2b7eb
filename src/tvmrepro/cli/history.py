"""`tvmrepro history`."""

from __future__ import annotations

from itertools import islice
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import options, output
from tvmrepro.errors import TvmreproError


def command(
    run_id: Annotated[str | None, typer.Argument(help="Show this run in full.")] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Only this recipe's.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="How many; 0 for all.")] = 50,
    log: Annotated[
        bool, typer.Option("--log", help="Print the run's log (the last run's).")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List stored runs, newest first, or show one."""
    from tvmrepro.cli import results

    if run_id or log:
        run = api.find_run(run_id or None)
        if as_json:
            details = {"log": api.log_of(run)} if log else {}
            output.print_json({"results": [run.document(full=True) | details]})
            return
        if log:
            results.print_log(run, api.log_of(run))
        results.print_run(run)
        output.say((f"  {run.time}, stored in {api.folder_of(run)}", "dim"))
        return

    def warn(error: TvmreproError) -> None:
        output.error(error.message, error.hint)

    wanted = (run for run in api.history(warn) if recipe in (None, run.recipe))
    shown = list(islice(wanted, limit or None))
    if as_json:
        output.print_json({"results": [run.document() for run in shown]})
    elif shown:
        results.print_history(shown)
    else:
        output.prose("No stored runs. Make one: tvmrepro run RECIPE")
