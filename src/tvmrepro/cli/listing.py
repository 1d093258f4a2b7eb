"""`tvmrepro list`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output

_ROOM_FOR_TITLES = 36


def command(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print each one's recorded status as a table.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the recipes."""

    recipes = api.all_recipes(
        groups.Given().settings, lambda error: output.note(error.message, "warning")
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
    columns = output.console().width if sys.stdout.isatty() else 0
    # Titles hang in their column, unless the names leave that too narrow.
    hang = width + 2 if columns - width >= _ROOM_FOR_TITLES else 4
    lines = []
    for recipe in recipes:
        header = recipe.header
        name = output.printable(recipe.name).ljust(width if hang > width or not columns else 0)
        line = Text.assemble((name, "bold"), f"  {output.printable(header.title)}")
        line.append(" (never seen failing)" if header.never_seen_failing else "")
        first, *rest = output.wrapped(line, columns, hang) if columns else [line]
        lines += [first, *(Text(" " * hang) + each for each in rest)]
    output.say(Text("\n").join(lines))
