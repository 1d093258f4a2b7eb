"""`tvmrepro init`."""

from __future__ import annotations

from pathlib import Path

from tvmrepro import api
from tvmrepro.cli import options, output


def command(force: options.Force = False, as_json: options.Json = False) -> None:
    """Write a commented .tvmrepro.toml in this folder."""

    path = api.write_example(Path.cwd(), force=force)
    if as_json:
        output.print_json({"path": str(path)})
    else:
        output.say(f"Wrote {path}")
