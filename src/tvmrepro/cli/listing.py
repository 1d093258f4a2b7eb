"""`tvmrepro list`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tvmrepro.cli import options, output

if TYPE_CHECKING:
    from tvmrepro.recipe.model import Recipe


def command(
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print each one's recorded status as a table.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """List the recipes."""
    from tvmrepro.recipe.catalogue import all_recipes

    recipes = all_recipes(
        options.settings_with(), lambda error: output.note(error.message, "warning")
    )
    if as_json:
        output.print_json({"recipes": [recipe_json(recipe) for recipe in recipes]})
        return
    if markdown:
        from tvmrepro.check.tables import status_table

        print(status_table(recipes), end="")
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


def recipe_json(recipe: Recipe) -> dict[str, object]:
    import msgspec

    header = {key.replace("-", "_"): v for key, v in msgspec.to_builtins(recipe.header).items()}
    return {
        "name": recipe.name,
        "path": str(recipe.path),
        "dependencies": recipe.dependencies,
    } | header
