"""`tvmrepro bisect`."""

from __future__ import annotations

from typing import Annotated

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output

_TRIAL_EVIDENCE = 100


@groups.taking(*groups.RUNNING, groups.porting, groups.patches, groups.cluster)
def command(
    given: groups.Given,
    recipe: Annotated[
        str | None,
        typer.Argument(
            help="A recipe or script. By default, the newest unfinished search or the last run's.",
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
        bool,
        typer.Option(
            "--releases-only", help="Use only wheels as they are: no patches and no builds."
        ),
    ] = False,
    device: options.Device = None,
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

    if reset and not (recipe or old or new or releases_only or dry_run):
        name = api.reset_bisect()
        if as_json:
            output.print_json({"reset": True, "recipe": name})
        else:
            search = f"the unfinished search for {name}, and " if name else ""
            output.prose(f"Forgot {search}the stored verdicts. Builds stay cached.")
        return
    with output.progress() as notify:
        result = api.bisect(
            recipe,
            old=old,
            new=new,
            device=device,
            releases_only=releases_only,
            max_builds=max_builds,
            dry_run=dry_run,
            reset=reset,
            rebuild=rebuild,
            notify=notify,
            **given.keywords,
        )
    if isinstance(result, api.Plan):
        if as_json:
            output.print_json(result.document())
        else:
            _print_plan(result)
        return
    if as_json:
        output.print_json(result.document())
    else:
        _print_result(result)
    raise typer.Exit(3 if result.outcome == "inconclusive" else 0)


def _print_plan(plan: api.Plan) -> None:
    output.prose(
        f"{len(plan.candidates)} commits from {plan.old[:10]} to {plan.new[:10]}. Suspects:"
    )
    table = output.table("Commit", "Prior", "Subject")
    for commit, probability in plan.suspects:
        table.add_row(commit.id[:10], f"{probability:.0%}", output.printable(commit.subject))
    output.console().print(table)
    output.prose(
        f"Expect about {plan.expected_builds} builds, the ends included; "
        f"at most {plan.most_builds} if every commit can be tested."
    )


def _print_result(result: api.Bisection) -> None:
    from tvmrepro.cli import terminal
    from tvmrepro.cli.results import print_evidence

    rows = [
        (
            step.label,
            output.verdict_text(step.verdict),
            f"{step.reproduced_runs} of {step.runs}" if step.runs else "",
            "yes" if step.built else "",
            "" if step.verdict == "passed" else step.reason[:room],
        )
        for steps, room in ((result.steps, None), (result.trials, _TRIAL_EVIDENCE))
        for step in steps
    ]
    if result.steps:
        print_evidence(("Revision", "Verdict", "Failed", "Built"), rows)
        output.say()
    summary = f"  {result.recipe}: {result.reason}"
    output.prose((result.outcome, "bold"), summary, hang=len(result.outcome) + 2)
    is_told = isinstance(result, api.Unreleased) and not result.likely
    if not is_told and (described := api.describe(result)):
        output.say()
        terminal.show(described)
    of = " in the range" if result.likely and not result.culprit else ""
    confidence = f"confidence {result.confidence:.0%}{of}, " if result.confidence else ""
    output.say(f"  {confidence}{result.builds} builds")
