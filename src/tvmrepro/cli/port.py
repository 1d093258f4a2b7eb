"""`tvmrepro port`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import options, output


def command(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help=options.RECIPE_HELP)],
    tvm: options.Tvm = None,
    destination: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    force: options.Force = False,
    patch: options.Patch = None,
    revert: options.Revert = None,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    build_timeout: options.BuildTimeout = None,
    python: options.Python = None,
    submodules: options.Submodules = None,
    sandbox: options.Sandbox = None,
    as_json: options.Json = False,
) -> None:
    """Rewrite a script for a newer or older TVM, without running it."""

    settings = options.settings_with(
        submodules,
        repo=repo,
        build_cmd=build_cmd,
        build_timeout=build_timeout,
        python=python,
        sandbox=sandbox,
    )
    with output.progress() as notify:
        ported = api.port(
            script,
            tvm=tvm,
            output=destination,
            force=force,
            patch=patch or (),
            revert=revert or (),
            settings=settings,
            notify=notify,
        )

    identity = ported.tvm
    for rewrite in ported.rewrites:
        verb = "" if rewrite.old and rewrite.new else "added " if rewrite.new else "removed "
        change = ((rewrite.old, "red"), "" if verb else " -> ", (rewrite.new, "green"))
        output.say((f"line {rewrite.line}: ", "dim"), verb, *change, stderr=True)
    for absent in ported.missing:
        lack = f"TVM {identity.label} has no {absent.name}, and no successor is known."
        output.note(f"line {absent.line}: {lack}", "warning")
    count = len(ported.rewrites)
    summary = f"{count or 'No'} rewrite{'' if count == 1 else 's'} for TVM {identity.label}"
    output.prose(summary, f"; wrote {ported.output}." if destination else ".", stderr=True)

    if as_json:
        output.print_json(ported.document())
    elif destination is None and sys.stdout.isatty():
        print(output.printable(ported.text), end="")
    elif destination is None:
        sys.stdout.buffer.write(ported.data)
