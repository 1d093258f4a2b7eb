"""`tvmrepro bisect`."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from tvmrepro.cli import options, output

if TYPE_CHECKING:
    from tvmrepro.bisect.commit_search import Plan
    from tvmrepro.records.findings import Bisection

_CANDIDATES_SHOWN = 12


def command(
    recipe: Annotated[
        str | None,
        typer.Argument(
            help="A recipe or script. By default, the unfinished search or the last run's.",
            autocompletion=options.complete_recipe,
        ),
    ] = None,
    old: Annotated[
        str | None, typer.Option(metavar="REV", help="The older release or commit.")
    ] = None,
    new: Annotated[
        str | None, typer.Option(metavar="REV", help="The newer release or commit.")
    ] = None,
    releases_only: Annotated[
        bool, typer.Option("--releases-only", help="Use only wheels, and never build.")
    ] = False,
    repo: options.Repo = None,
    build_cmd: options.BuildCmd = None,
    python: options.Python = None,
    submodule: options.Submodules = None,
    device: options.Device = None,
    timeout: options.Timeout = None,
    memory: options.Memory = None,
    no_port: options.NoPort = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the suspects and the expected builds.")
    ] = False,
    max_builds: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Stop with the best range after N builds."),
    ] = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget the search and its verdicts. Alone, do no more.")
    ] = False,
    rebuild: options.Rebuild = False,
    as_json: options.Json = False,
) -> None:
    """Find the commit that broke or fixed a recipe, with as few builds as it can."""
    from tvmrepro.bisect import state
    from tvmrepro.bisect.commit_search import Plan
    from tvmrepro.bisect.session import bisect

    if reset and not (recipe or old or new or releases_only or dry_run):
        state.forget(None)
        if as_json:
            output.print_json({"reset": True})
        else:
            output.say("Forgot the search and its verdicts. Builds stay cached.")
        return
    settings = options.settings_with(submodule, repo=repo, build_cmd=build_cmd, python=python)
    with output.progress() as notify:
        result = bisect(
            recipe,
            old=old,
            new=new,
            device=device,
            releases_only=releases_only,
            timeout=timeout,
            memory=memory,
            port=not no_port,
            max_builds=max_builds,
            dry_run=dry_run,
            reset=reset,
            rebuild=rebuild,
            settings=settings,
            notify=notify,
        )
    if isinstance(result, Plan):
        if as_json:
            output.print_json(_plan_json(result))
        else:
            _print_plan(result)
        return
    if as_json:
        output.print_json(_result_json(result))
    else:
        _print_result(result)
    raise typer.Exit(3 if result.outcome == "inconclusive" else 0)


def _result_json(result: Bisection) -> dict[str, object]:
    document = asdict(result)
    del document["format"]
    commit = document["culprit"]
    return document | {"culprit": commit and commit["id"], "commit": commit}


def _plan_json(plan: Plan) -> dict[str, object]:
    suspects = [asdict(commit) | {"probability": round(p, 4)} for commit, p in plan.suspects]
    unknown = {"outcome": "range", "culprit": None, "confidence": None}
    return vars(plan) | unknown | {"dry_run": True, "builds": 0, "steps": [], "suspects": suspects}


def _print_plan(plan: Plan) -> None:
    output.say(f"{len(plan.candidates)} commits from {plan.old[:10]} to {plan.new[:10]}. Suspects:")
    table = output.table("Commit", "Prior", "Subject")
    for commit, probability in plan.suspects:
        table.add_row(commit.id[:10], f"{probability:.0%}", output.printable(commit.subject))
    output.console().print(table)
    output.say(
        f"Expect about {plan.expected_builds} builds, the ends included; "
        f"at most {plan.most_builds} if every commit can be tested."
    )


def _print_result(result: Bisection) -> None:
    from tvmrepro.bisect.evidence import short

    table = output.table("Revision", "Verdict", "Failed", "Built", "Evidence")
    for step in result.steps:
        table.add_row(
            short(step.revision),
            output.verdict_text(step.verdict),
            f"{step.reproduced_runs} of {step.runs}" if step.runs else "",
            "yes" if step.built else "",
            "" if step.verdict == "passed" else output.printable(step.reason),
        )
    if result.steps:
        output.console().print(table, "")
    output.say((result.outcome, "bold"), f"  {result.recipe}: {result.reason}")
    if commit := result.culprit:
        output.say(("  commit  ", "dim"), commit.id)
        output.say(("  subject ", "dim"), commit.subject)
        output.say(("  author  ", "dim"), f"{commit.author}, {commit.date}")
        if commit.pull_request:
            output.say(("  pull    ", "dim"), f"#{commit.pull_request}")
    elif 0 < len(result.candidates) <= _CANDIDATES_SHOWN:
        output.say(f"  candidates: {' '.join(map(short, result.candidates))}")
    confidence = f"confidence {result.confidence:.0%}, " if result.confidence else ""
    output.say(f"  {confidence}{result.builds} builds")
