"""`tvmrepro check`, for Python programs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tvmrepro.check.junit import junit_xml
from tvmrepro.check.news import Checked, Checkup, Status, compare
from tvmrepro.check.shards import parse_shard
from tvmrepro.check.tables import summary
from tvmrepro.errors import UsageError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.execute.runner import Result
from tvmrepro.install.spec import find_patches
from tvmrepro.matrix import run_cells
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import find_recipe, load_recipe, recipe_paths, runnable_recipes
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import is_model, recipe_or_stand_in
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, subject_or_problem
from tvmrepro.records.runs import Requester
from tvmrepro.repeats import STATUS_POLICY
from tvmrepro.settings import Context, Settings
from tvmrepro.store.outputs import Output

_LOG_TAIL = 20_000


def check(
    *recipes: str | Path,
    tvm: str | None = None,
    device: str | None = None,
    shard: str = "1/1",
    junit: Path | None = None,
    markdown: Path | None = None,
    force: bool = False,
    timeout: float | None = None,
    memory: str | None = None,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Checkup:
    """Run these recipes and folders of recipes, or every recipe, and write the reports."""
    context = Context.of(settings, notify)
    every = select(recipes, context.settings)
    chosen = parse_shard(shard).take(every)
    subjects = [subject_or_problem(recipe, extras) for recipe in chosen]
    inputs = {path: "a file of a model" for subject in subjects for path in subject.given}
    inputs |= {recipe.path: "a recipe" for recipe in every if recipe.path}

    def report_at(path: Path, flag: str) -> Output:
        instead = f"give {flag} a file of its own"
        return Output(path, "report", force=force, inputs=inputs, instead=instead, notify=notify)

    to_junit = junit and report_at(junit, "--junit")
    if to_junit and not to_junit.is_stream:
        inputs[to_junit.path] = "the other report"
    to_markdown = markdown and report_at(markdown, "--markdown")
    patches = find_patches(patch, revert, context)
    options = RunOptions(
        timeout=timeout,
        memory=memory,
        until_reproduced=True,
        origin=Requester.CHECK,
        patches=patches,
    )
    tvms, devices = ([each] if each is not None else [] for each in (tvm, device))
    results = run_cells(subjects, tvms, devices, context, options)
    # A bug that shows only sometimes passes most of its runs, so that news is run again.
    if unproven := _unproven_fixes(chosen, results):
        again = [subjects[place] for place in unproven]
        longer = replace(options, repeat=STATUS_POLICY.passes_for_absence)
        repeated = run_cells(again, tvms, devices, context, longer)
        for place, result in zip(unproven, repeated, strict=True):
            results[place] = result
    checkup = Checkup(tuple(map(_checked, chosen, results)))
    return replace(
        checkup,
        junit=to_junit.write(junit_xml(checkup)) if to_junit else None,
        markdown=to_markdown.write(summary(checkup).encode()) if to_markdown else None,
    )


def _unproven_fixes(recipes: Sequence[Recipe], results: Sequence[Result]) -> list[int]:
    """The places of those that seem newly fixed, after too few passes to say so."""
    return [
        place
        for place, (recipe, result) in enumerate(zip(recipes, results, strict=True))
        if compare(recipe, result.run).status is Status.NEWLY_FIXED
        and result.run.runs < STATUS_POLICY.passes_for_absence
    ]


def select(names: Sequence[str | Path], settings: Settings) -> list[Recipe]:
    found = [] if names else runnable_recipes(settings)
    for name in names:
        folder = Path(name).expanduser()
        if os.path.lexists(folder) and is_model(folder) and str(name) not in recipe_paths(settings):
            found.append(recipe_or_stand_in(folder))
        elif not folder.is_dir():
            found.append(find_recipe(str(name), settings))
        elif paths := [p for p in folder.glob("[!._]*") if p.suffix == ".py" or is_model(p)]:
            found += (recipe_or_stand_in(p) if is_model(p) else load_recipe(p) for p in paths)
        else:
            raise UsageError(
                f"The folder {name} holds no recipes.", "a recipe is a .py file in it, or a model"
            )
    return list(
        {(os.path.realpath(str(r.path)), r.name.partition("::")[2]): r for r in found}.values()
    )


def _checked(recipe: Recipe, result: Result) -> Checked:
    checked = compare(recipe, result.run)
    if checked.status in (Status.AS_RECORDED, Status.SKIPPED):
        return checked
    # Before it is cut, which could part a secret from what gives it away.
    log = redactor_for_runs([result.run]).text(result.full_log)
    return replace(checked, log=log[-_LOG_TAIL:])
