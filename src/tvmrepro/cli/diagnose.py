"""`tvmrepro diagnose`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, nodes, options, output


@groups.taking(*groups.RUNNING, groups.porting, groups.patches, groups.jobs, groups.edits)
def command(
    given: groups.Given,
    recipe: options.RecipeName,
    tvm: options.Tvm = None,
    device: options.Device = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Look for the failure in N runs or more.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Name the stage, the operator and the compiler pass that a failure comes from."""

    with output.progress() as notify:
        result = api.diagnose(
            recipe,
            tvm=tvm,
            device=device,
            repeat=repeat,
            notify=notify,
            **given.keywords,
        )
    found = result.diagnosis
    if as_json:
        output.print_json(result.document())
    else:
        _print(result)
    for warning in found.warnings:
        output.note(warning, "warning")


def _print(result: api.Diagnosed) -> None:
    from tvmrepro.cli.results import print_rewrites

    found = result.diagnosis
    output.say((f"{result.recipe} on TVM {found.tvm}", "bold"))
    output.say("  stage    ", (found.stage, "bold"))
    if found.operator and found.node:
        nodes.print_facts(found.operator, found.node)
    if found.culprit or not (found.node and found.node.fault == "frontend"):
        output.say(
            "  pass     ", (found.culprit, "bold red") if found.culprit else "none is proven"
        )
    for suspect in found.suspects:
        output.say("  suspect  ", (suspect, "bold yellow"))
    for index, frame in enumerate(found.frames):
        output.say(" " * 11 if index else "  frames   ", frame)
    print_rewrites(result.rewrites)
    output.say()
    output.prose(found.evidence)
    if found.operator and found.node:
        nodes.print_evidence(found.operator, found.node)
    if found.diff:
        output.say()
        output.diff(found.diff)
    _print_advice(result)


def _print_advice(result: api.Diagnosed) -> None:
    for bug in result.known:
        output.say()
        output.prose("It looks like the known bug ", (bug.name, "bold"), ".")
        for text in filter(None, (bug.title, bug.link)):
            output.prose(text, indent=2)
        output.prose(f"In common: {', '.join(bug.evidence)}.", indent=2)
        if bug.fixed:
            output.prose(f"That recipe passes on TVM {', '.join(bug.fixed)}.", indent=2)
    if result.healthy:
        output.say()
        output.prose("It passes on TVM ", (", ".join(result.healthy), "bold green"), ".")
    if workaround := result.diagnosis.workaround:
        output.say()
        output.prose(("Workaround: ", "bold"), workaround.text)
        output.say()
        # Not indented, so that it can be pasted.
        for line in workaround.code.splitlines():
            output.say((line, "cyan"))
