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
from tvmrepro.execute.matrix import run_cells
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.execute.runner import Result
from tvmrepro.install.spec import find_patches
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import (
    find_recipe,
    load_recipe,
    runnable_recipes,
)
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import is_model
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, subject_of
from tvmrepro.settings import Settings, load_settings

_LOG_TAIL = 20_000


def check(
    *recipes: str | Path,
    tvm: str | None = None,
    device: str | None = None,
    shard: str = "1/1",
    junit: Path | None = None,
    markdown: Path | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Checkup:
    """Run these recipes and folders of recipes, or every recipe, and write the reports."""
    settings = settings or load_settings()
    every = select(recipes, settings)
    chosen = parse_shard(shard).take(every)
    _prepare([path for path in (junit, markdown) if path], every)
    patches = find_patches(patch, revert, settings, notify)
    options = RunOptions(
        timeout=timeout, memory=memory, until_reproduced=True, origin="check", patches=patches
    )
    tvms, devices = ([each] if each is not None else [] for each in (tvm, device))
    subjects = [subject_of(recipe, extras) for recipe in chosen]
    results = run_cells(subjects, tvms, devices, settings, options, notify)
    checkup = Checkup(tuple(map(_checked, chosen, results)))
    # Written in place, because these may be pipes, or files that a CI service holds open.
    if junit:
        junit.write_bytes(junit_xml(checkup))
    if markdown:
        markdown.write_bytes(summary(checkup).encode())
    return checkup


def select(names: Sequence[str | Path], settings: Settings) -> list[Recipe]:
    found = [] if names else runnable_recipes(settings)
    for name in names:
        folder = Path(name).expanduser()
        if not folder.is_dir() or is_model(folder):
            found.append(find_recipe(str(name), settings))
        elif paths := [p for p in folder.glob("[!._]*") if p.suffix == ".py" or is_model(p)]:
            found += map(load_recipe, paths)
        else:
            raise UsageError(
                f"The folder {name} holds no recipes.", "a recipe is a .py file in it, or a model"
            )
    return list(
        {(os.path.realpath(str(r.path)), r.name.partition("::")[2]): r for r in found}.values()
    )


def _prepare(outputs: Sequence[Path], recipes: Sequence[Recipe]) -> None:
    """Refuse now what would otherwise fail after all the runs."""
    taken = {os.path.realpath(str(recipe.path)) for recipe in recipes}
    for path in outputs:
        if path.is_dir() or os.path.realpath(path) in taken:
            problem = "a folder" if path.is_dir() else "a recipe, or the other report"
            raise UsageError(f"{path} is {problem}.", "give each report a file of its own")
        taken.add(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"Cannot write {path}.", "check the path and its permissions")


def _checked(recipe: Recipe, result: Result) -> Checked:
    checked = compare(recipe, result.run)
    if checked.status in (Status.AS_RECORDED, Status.SKIPPED):
        return checked
    # Before it is cut, which could part a secret from what gives it away.
    log = redactor_for_runs([result.run]).text(result.full_log)
    return replace(checked, log=log[-_LOG_TAIL:])
