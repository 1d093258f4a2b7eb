"""`tvmrepro port`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tvmrepro.cli import options, output


def command(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help=options.RECIPE_HELP)],
    tvm: options.Tvm = None,
    destination: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    python: options.Python = None,
    submodules: options.Submodules = None,
    as_json: options.Json = False,
) -> None:
    """Rewrite a script for a newer or older TVM, without running it."""
    from tvmrepro.install.spec import find_install
    from tvmrepro.port.file import port_file, read_source
    from tvmrepro.recipe.catalogue import recipe_paths
    from tvmrepro.text import encode_script

    settings = options.settings_with(submodules, repo=repo, build_cmd=build_cmd, python=python)
    path = Path(script)
    if not path.is_file():
        path = recipe_paths(settings).get(script, path)
    # Before the install, which may take minutes.
    read_source(path, destination)
    with output.progress() as notify:
        install = find_install(tvm, settings, notify)
        ported = port_file(path, install, destination)

    identity = install.identity
    for rewrite in ported.rewrites:
        change = f"{rewrite.old} -> {rewrite.new}" if rewrite.old and rewrite.new else ""
        change = change or (f"added {rewrite.new}" if rewrite.new else f"removed {rewrite.old}")
        output.say((f"line {rewrite.line}: ", "dim"), change, stderr=True)
    for api in ported.missing:
        lack = f"TVM {identity.label} has no {api.name}, and no successor is known."
        output.note(f"line {api.line}: {lack}", "warning")
    count = len(ported.rewrites)
    summary = f"{count or 'No'} rewrite{'' if count == 1 else 's'} for TVM {identity.label}"
    output.say(summary, f"; wrote {destination}." if destination else ".", stderr=True)

    if as_json:
        where = {"script": str(path), "output": str(destination) if destination else None}
        version = {"version": identity.version, "commit": identity.commit}
        output.print_json({**where, "tvm": version, **asdict(ported)})
    elif destination is None:
        sys.stdout.buffer.write(encode_script(ported.text))
