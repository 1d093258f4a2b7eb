"""`tvmrepro diagnose`."""

from __future__ import annotations

import re
import shlex
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output


@groups.taking(*groups.RUNNING, groups.porting, groups.patches, groups.jobs, groups.edits)
def command(
    given: groups.Given,
    recipe: options.RecipeName,
    tvm: options.Tvm = None,
    device: options.Device = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Look for the failure in N runs or more.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="For a model: no other release, and no workaround.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Name the stage, the operator and the compiler pass that a failure comes from."""

    with output.progress() as notify:
        result = api.diagnose(
            recipe,
            tvm=tvm,
            device=device,
            repeat=repeat,
            quick=quick,
            notify=notify,
            **given.keywords,
        )
    found = result.diagnosis
    if as_json:
        output.print_json(result.document())
    else:
        _print(result)
        _print_commands(recipe, result)
    for warning in found.warnings:
        output.note(warning, "warning")


def _print(result: api.Diagnosed) -> None:
    from tvmrepro.cli import terminal
    from tvmrepro.cli.results import print_rewrites

    output.say((result.recipe, "bold"))
    print_rewrites(result.rewrites)
    terminal.show(api.describe(result))


def _print_commands(model: str, result: api.Diagnosed) -> None:
    if not (result.model and result.blocker_names):
        return
    output.say()
    output.say("To cut a blocker down, or to draft its issue:")
    for name in result.blocker_names:
        small = f"blocker_{re.sub(r'[^a-z0-9]+', '_', name.lower())}.py"
        for command, *more in (("reduce", "-o", small), ("report",)):
            output.say(f"  {shlex.join(['tvmrepro', command, model, '--blocker', name, *more])}")
