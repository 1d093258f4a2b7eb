"""`tvmrepro diagnose`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import nodes, options, output


def command(
    recipe: options.RecipeName,
    tvm: options.Tvm = None,
    device: options.Device = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Look for the failure in N runs or more.")
    ] = None,
    args: options.Args = None,
    env: options.Env = None,
    packages: options.With = None,
    inputs: options.Input = None,
    shapes: options.Shape = None,
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    timeout: options.Timeout = None,
    memory: options.Memory = None,
    jobs: options.Jobs = None,
    no_port: options.NoPort = False,
    patch: options.Patch = None,
    revert: options.Revert = None,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    build_timeout: options.BuildTimeout = None,
    python: options.Python = None,
    submodule: options.Submodules = None,
    sandbox: options.Sandbox = None,
    writable: options.Writable = None,
    unguarded: options.Unguarded = None,
    as_json: options.Json = False,
) -> None:
    """Name the stage, the operator and the compiler pass that a failure comes from."""

    settings = options.settings_with(
        submodule,
        jobs=jobs,
        repo=repo,
        build_cmd=build_cmd,
        build_timeout=build_timeout,
        python=python,
        sandbox=sandbox,
        writable=writable,
        unguarded=unguarded,
    )
    with output.progress() as notify:
        result = api.diagnose(
            recipe,
            tvm=tvm,
            device=device,
            repeat=repeat,
            timeout=timeout,
            memory=memory,
            port=not no_port,
            extras=api.Extras.from_flags(args, env, packages, inputs, shapes, rtol, atol),
            patch=patch or (),
            revert=revert or (),
            settings=settings,
            notify=notify,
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
