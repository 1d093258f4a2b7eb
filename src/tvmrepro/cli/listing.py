"""`tvmrepro list`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import options, output


def command(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print each one's recorded status as a table.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the recipes."""

    recipes = api.all_recipes(
        options.settings_with(), lambda error: output.note(error.message, "warning")
    )
    if as_json:
        output.print_json({"recipes": [recipe.document() for recipe in recipes]})
        return
    if markdown:
        print(api.status_table(recipes), end="")
        return
    from rich.text import Text

    # One text, because laying out a Rich table costs a millisecond a row.
    width = max(len(recipe.name) for recipe in recipes)
    text = Text()
    for recipe in recipes:
        header = recipe.header
        text.append(output.printable(recipe.name).ljust(width), "bold")
        text.append(f"  {output.printable(header.title)}")
        text.append(" (never seen failing)\n" if header.never_seen_failing else "\n")
    output.console().print(text, soft_wrap=True, end="")
