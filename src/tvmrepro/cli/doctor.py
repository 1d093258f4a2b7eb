"""`tvmrepro doctor`."""

from __future__ import annotations

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@groups.taking(groups.patches, groups.commits, groups.sandbox)
def command(
    given: groups.Given,
    tvm: options.Tvm = None,
    as_json: options.Json = False,
) -> None:
    """Check the settings, the package index, the tools, the sandbox and a TVM's devices."""

    with output.progress() as notify:
        findings = api.examine(tvm, notify, **given.arguments, **given.overrides)
    if as_json:
        output.print_json({"checks": [finding.document() for finding in findings]})
    else:
        for each in findings:
            output.say(
                (f"{each.status:8}", _STYLES[each.status]), f"{each.subject:10}{each.detail}"
            )
            for line in each.commands:
                output.say(f"  {line}")
    raise typer.Exit(3 if any(finding.status == "problem" for finding in findings) else 0)
