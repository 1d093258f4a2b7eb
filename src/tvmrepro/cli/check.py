"""`tvmrepro check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output


@groups.taking(*groups.RUNNING, groups.patches, groups.jobs, groups.cluster)
def command(
    given: groups.Given,
    recipes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE]...",
            help="Recipes, models, test files or folders of them. Without any, every recipe.",
            autocompletion=options.complete_recipe,
        ),
    ] = None,
    tvm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC", help=f"{options.TVM_HELP} To compare two, name the old one first."
        ),
    ] = None,
    device: options.Device = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Run part I of N, counted from 1.")
    ] = "1/1",
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Report only what changed: between two TVMs, or from the recorded status.

    With --tvm OLD --tvm NEW, it lists what regressed and what was fixed, and --patch changes only
    NEW. With one TVM, a recipe is held to its header, and a model or a test should pass.

    Exits 1 on news, and otherwise 3 when something could not be set up.
    """

    with output.progress() as notify:
        checkup = api.check(
            *recipes or (),
            tvm=tvm,
            device=device,
            shard=shard,
            junit=junit,
            markdown=markdown,
            force=force,
            notify=notify,
            **given.keywords,
        )
    if as_json:
        output.print_json(checkup.document())
    else:
        _print(checkup)
    raise typer.Exit(1 if checkup.news else 3 if checkup.errors else 0)


def _print(checkup: api.Checkup) -> None:
    for each in (*checkup.news, *checkup.unconfirmed):
        passed = each.run.verdict.value == "passed"
        style = "yellow" if not each.status.is_news else "bold green" if passed else "bold red"
        at = f" at {each.operator}" if each.operator else ""
        title = f"  {each.run.recipe}{at} ({each.expected.basis})"
        output.prose((each.status.words, style), title, hang=len(each.status.words) + 2)
        if not passed:
            output.prose(each.run.reason, indent=2, hang=2)
            output.say((f"  log: tvmrepro history {each.run.id} --log", "dim"))
    # An install that fails does so for every recipe.
    by_reason: dict[str, list[str]] = {}
    for each in checkup.errors:
        by_reason.setdefault(each.run.reason, []).append(each.run.recipe)
    for reason, names in by_reason.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        output.say(output.verdict_text("error"), f"  {names[0]}{more}")
        output.prose(reason, indent=2, hang=2)
    confined = {each.run.confined for each in checkup.results if each.run.runs} == {True}
    output.prose(checkup.headline, (" Every run was confined." if confined else "", "dim"))
    if any(not each.before and each.status.value != "failing" for each in checkup.news):
        output.note("if that is right, record this TVM under `affected` or `fixed` in the header")
