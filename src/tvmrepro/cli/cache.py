"""`tvmrepro cache list` and `tvmrepro cache prune`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import options, output
from tvmrepro.units import format_size, parse_size

command = typer.Typer(help="See and free the disk that installs and builds take.")


@command.command("list")
def list_entries(as_json: options.Json = False) -> None:
    """List what is cached."""

    _show(api.cache_entries(), "entries", "Cached", as_json)


@command.command()
def prune(
    everything: Annotated[
        bool, typer.Option("--all", help="Remove all that is not in use.")
    ] = False,
    days: Annotated[float, typer.Option(min=0, help="Remove what is unused for this long.")] = 30,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Remove the oldest until this is left.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Remove unfinished and long unused entries. Run records are never removed."""

    removed = api.prune_cache(
        unused_since=float("inf") if everything else time.time() - days * 86400,
        max_size=parse_size(max_size) if max_size else None,
    )
    _show(removed, "removed", "Removed", as_json)


def _show(entries: Sequence[api.CacheEntry], key: str, verb: str, as_json: bool) -> None:
    if as_json:
        output.print_json({key: [entry.document() for entry in entries]})
        return
    table = output.table("Kind", "Entry", "Size", "Last used")
    for entry in entries:
        label = entry.label + (" (unfinished)" if entry.unfinished else "")
        used = time.strftime("%Y-%m-%d", time.localtime(entry.used))
        table.add_row(entry.kind, output.printable(label), format_size(entry.size), used)
    if entries:
        output.console().print(table)
    output.say(f"{verb}: {format_size(sum(entry.size for entry in entries))}")
