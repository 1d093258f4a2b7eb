"""`tvmrepro reduce`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output
from tvmrepro.progress import OutputMoved


@groups.taking(*groups.RUNNING, groups.porting, groups.patches, groups.jobs, groups.edits)
def command(
    given: groups.Given,
    recipe: options.RecipeName,
    file: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The small script, or FILE.onnx.")
    ],
    blocker: options.Blocker = None,
    force: options.Force = False,
    tvm: options.Tvm = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="A healthy TVM, on which the result must still pass."),
    ] = None,
    device: options.Device = None,
    time_limit: Annotated[
        float, typer.Option(metavar="S", help="Stop searching after S seconds.")
    ] = 900,
    repeat: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="For a flaky script: runs for each candidate."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Shrink a script or a model for as long as it keeps the same failure."""

    saved: list[int] = []
    try:
        with output.progress() as show:

            def notify(text: str) -> None:
                nonlocal file
                file = text.path if isinstance(text, OutputMoved) else file
                show(text)

            result = api.reduce(
                recipe,
                file,
                blocker=blocker,
                force=force,
                tvm=tvm,
                control=control,
                device=device,
                time_limit=time_limit,
                repeat=repeat,
                notify=notify,
                **given.keywords,
                on_saved=lambda text: saved.append(len(text.splitlines())),
            )
    except KeyboardInterrupt:
        if saved:
            output.note(
                f"the best script so far ({saved[-1]} lines, not yet confirmed in a fresh "
                f"process) is in {file}; reduce that file to go on from there",
                "note",
            )
        raise
    if as_json:
        output.print_json(result.document())
    else:
        with output.clear_of(file):
            _print(result)
    for warning in result.reduction.warnings:
        output.note(warning, "warning")


def _print(result: api.Reduced) -> None:
    from tvmrepro.cli import terminal
    from tvmrepro.cli.results import print_rewrites
    from tvmrepro.units import format_duration

    terminal.show(api.describe(result.reduction))
    output.prose(f"It still fails with: {result.failure.message}", indent=2, hang=2)
    output.say(f"  It is in {result.output}")
    output.say((f"  {result.tests} candidates in {format_duration(result.seconds)}", "dim"))
    print_rewrites(result.rewrites)
