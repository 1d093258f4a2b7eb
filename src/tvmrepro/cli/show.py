"""`tvmrepro show`."""

from __future__ import annotations

from functools import partial

from tvmrepro import api
from tvmrepro.cli import groups, options, output


def command(name: options.RecipeName, as_json: options.Json = False) -> None:
    """Show a recipe: what is known of its bug, and its script."""

    recipe = api.find_recipe(name, groups.Given().settings)
    if as_json:
        output.print_json(recipe.document() | {"source": recipe.source})
        return
    header = recipe.header
    output.prose((recipe.name, "bold"), f": {header.title}" if header.title else "", hang=2)
    facts = {
        "Report": header.link,
        "Fails on": "never seen failing"
        if header.never_seen_failing
        else ", ".join(header.affected),
        "Passes on": ", ".join(header.fixed),
        "File": str(recipe.path),
    }
    for label, value in facts.items():
        if value:
            printer = output.say if label == "File" else partial(output.prose, hang=10)
            printer((f"{label:10}", "dim"), value)
    source = output.printable(recipe.source)
    if output.console().is_terminal:
        from rich.syntax import Syntax

        output.console().print("", Syntax(source, "python", theme="ansi_dark", word_wrap=True))
    else:
        print("\n" + source, end="")
