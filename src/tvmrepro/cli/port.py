"""`tvmrepro port`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output


@groups.taking(groups.patches, groups.commits, groups.builds, groups.sandbox)
def command(
    given: groups.Given,
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help=options.RECIPE_HELP)],
    tvm: options.Tvm = None,
    destination: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Rewrite a script for a newer or older TVM, without running it."""

    with output.progress() as notify:
        ported = api.port(
            script,
            tvm=tvm,
            output=destination,
            force=force,
            notify=notify,
            **given.keywords,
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
