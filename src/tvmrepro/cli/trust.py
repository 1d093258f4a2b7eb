"""`tvmrepro trust`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import options, output


def command(
    path: Annotated[Path | None, typer.Argument(help="The file; by default the nearest.")] = None,
    as_json: options.Json = False,
) -> None:
    """Let a .tvmrepro.toml, as it is now, name commands, interpreters and hosts."""

    if path is None or path.is_dir():
        path = api.find_settings_file(path)
    granted = api.trust(path)
    if as_json:
        output.print_json({"path": str(path), "settings": granted})
        return
    output.say(f"Trusted {path} until it changes.")
    for key, value in granted.items():
        output.say(f"  {key} = {value!r}")
