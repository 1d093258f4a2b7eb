"""`tvmrepro verify`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output
from tvmrepro.errors import UsageError

_STATUS = {"fixes": 0, "undecided": 3}
_STYLES = {"fixes": "bold green", "undecided": "bold yellow"}


@groups.taking(*groups.RUNNING, groups.porting, groups.github)
def command(
    given: groups.Given,
    patch: Annotated[list[str], typer.Option(metavar="CHANGE", help=f"{options.CHANGE_HELP}.")],
    recipe: Annotated[
        str | None,
        typer.Argument(
            help="What shows the bug. By default, the tests that the change adds or edits.",
            autocompletion=options.complete_recipe,
        ),
    ] = None,
    tvm: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="Only this TVM. By default, a wheel that can answer."),
    ] = None,
    device: options.Device = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Runs on each side (3).")
    ] = None,
    comment: Annotated[
        bool,
        typer.Option("--comment", help="Print a comment for the pull request. None is posted."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say whether a change fixes a bug, and whether its own tests prove that.

    Exits 0 if it does, 1 if not, and 3 if no TVM could tell.
    """

    if len(patch) > 1:
        raise UsageError("verify takes one change.", "join them into one diff, or verify each")
    with output.progress() as notify:
        found = api.verify(
            recipe,
            patch=patch[0],
            tvm=tvm,
            device=device,
            repeat=repeat,
            notify=notify,
            **given.keywords,
        )
    text = api.verification_comment(found) if comment else None
    if as_json:
        output.print_json(found.document() | {"comment": text})
    elif text:
        print(output.printable(text), end="")
    else:
        _print(found)
    raise typer.Exit(_STATUS.get(found.outcome, 1))


def _print(found: api.Verification) -> None:
    from tvmrepro.cli import terminal

    output.say((found.outcome, _STYLES.get(found.outcome, "bold red")), f"  {found.change}")
    terminal.show(api.describe(found))
    if found.last_run and found.last_run.confined:
        output.say(("The runs were confined.", "dim"))
