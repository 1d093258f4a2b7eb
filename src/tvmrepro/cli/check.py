"""`tvmrepro check`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tvmrepro.cli import options, output

if TYPE_CHECKING:
    from tvmrepro.check.news import Checked, Checkup


def command(
    recipes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RECIPE]...",
            help="Names, scripts or folders of recipes. Without any, every recipe.",
            autocompletion=options.complete_recipe,
        ),
    ] = None,
    tvm: options.Tvm = None,
    device: options.Device = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Run part I of N, counted from 1.")
    ] = "1/1",
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Markdown summary.")
    ] = None,
    timeout: options.Timeout = None,
    memory: options.Memory = None,
    jobs: options.Jobs = None,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    python: options.Python = None,
    submodule: options.Submodules = None,
    as_json: options.Json = False,
) -> None:
    """Run the catalogue, and report only what differs from its recorded status.

    Exits 1 on news, and otherwise 3 when something could not be set up.
    """
    from tvmrepro.check.checker import check

    settings = options.settings_with(
        submodule, jobs=jobs, repo=repo, build_cmd=build_cmd, python=python
    )
    with output.progress() as notify:
        checkup = check(
            *recipes or (),
            tvm=tvm,
            device=device,
            shard=shard,
            junit=junit,
            markdown=markdown,
            timeout=timeout,
            memory=memory,
            settings=settings,
            notify=notify,
        )
    if as_json:
        output.print_json(
            {
                "summary": checkup.headline,
                "news": [_json(each) for each in checkup.news],
                "results": [_json(each) for each in checkup.results],
            }
        )
    else:
        _print(checkup)
    raise typer.Exit(1 if checkup.news else 3 if checkup.errors else 0)


def _json(checked: Checked) -> dict[str, object]:
    from tvmrepro.cli.results import run_json

    return run_json(checked.run) | {
        "status": checked.status.value,
        "expected": sorted(verdict.value for verdict in checked.expected.verdicts),
        "basis": checked.expected.basis,
    }


def _print(checkup: Checkup) -> None:
    for each in checkup.news:
        style = "bold green" if each.run.verdict.value == "passed" else "bold red"
        output.say((each.status.words, style), f"  {each.run.recipe} ({each.expected.basis})")
        if each.run.failure:
            output.say(f"  {each.run.reason}")
            output.say((f"  log: tvmrepro history {each.run.id} --log", "dim"))
    # An install that fails does so for every recipe.
    by_reason: dict[str, list[str]] = {}
    for each in checkup.errors:
        by_reason.setdefault(each.run.reason, []).append(each.run.recipe)
    for reason, names in by_reason.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        output.say(output.verdict_text("error"), f"  {names[0]}{more}")
        for line in reason.splitlines():
            output.say(f"  {line}")
    output.say(checkup.headline)
    if checkup.news:
        output.note("if that is right, record this TVM under `affected` or `fixed` in the header")
