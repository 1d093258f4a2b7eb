"""`tvmrepro import`."""

from __future__ import annotations

import shlex
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output


@groups.taking(groups.github)
def command(
    given: groups.Given,
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_ISSUE_URL", help="A GitHub issue, a saved issue or mail, or a script."
        ),
    ],
    path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The recipe to write.")
    ],
    script: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Which of several scripts to take.")
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Turn a bug report into a recipe, without running it."""
    with output.progress() as notify:
        imported = api.import_report(
            source, path, script=script, force=force, notify=notify, **given.keywords
        )
    written = imported.recipe.path
    if written and written != path.absolute():
        path = written
    if as_json:
        output.print_json(imported.document())
    else:
        with output.clear_of(path):
            _print(imported, path)
    for warning in imported.warnings:
        output.note(warning, "warning")
    output.note(
        "This is a stranger's code, and it has not been run. tvmrepro confines it, as its header "
        f"says. Read {path} before you run it in any other way.",
        "warning",
    )
    # A bare name could be a bundled recipe's, or look like a flag.
    plain = path.is_absolute() or (path.suffix == ".py" and not str(path).startswith("-"))
    output.note(f"then: tvmrepro run {shlex.quote(str(path) if plain else f'./{path}')}")


def _print(imported: api.Imported, path: Path) -> None:
    import msgspec

    header = imported.recipe.header
    output.say(("Wrote ", "bold green"), f"{path} from {imported.place}")
    signatures = (
        ", ".join(f"{key} {value!r}" for key, value in msgspec.to_builtins(each).items())
        for each in header.signature
    )
    facts = {
        "Title": header.title,
        "Link": header.link,
        "Credit": header.credit,
        "Reported": header.reported,
        "Expected": textwrap.shorten(header.expected, 200),
        "Signature": ", or ".join(signatures),
        "Fixed by": "a clear error" * any(each.about for each in header.healthy),
        "Packages": ", ".join(imported.recipe.dependencies),
        "Changes": "; ".join(imported.changes),
    }
    for label, value in facts.items():
        if value:
            output.say((f"  {label:11}", "dim"), value)
