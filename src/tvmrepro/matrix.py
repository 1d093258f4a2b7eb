"""Recipes by TVMs by devices, in parallel."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.execute.case import RunOptions, default_device, limits_for
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.runner import Result, not_run
from tvmrepro.execute.strangers import context_for_each
from tvmrepro.executors import executor_for
from tvmrepro.install.model import Identity
from tvmrepro.install.spec import (
    NO_TVM,
    Spec,
    default_spec,
    find_patches,
    parse_spec,
    unresolved,
)
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import find_subject, recipe_paths, runnable_recipes
from tvmrepro.recipe.model_flags import MODEL_PACKAGES, names_model
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject, subject_of, subject_or_problem
from tvmrepro.records.runs import Run
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.model import Category, Judgement, Verdict


@dataclass(frozen=True)
class Matrix:
    """One result for each recipe, TVM and device."""

    results: tuple[Result, ...]

    @property
    def runs(self) -> list[Run]:
        return [each.run for each in self.results]

    @property
    def unsaved(self) -> StoreError | None:
        """Why some run has no record."""
        return next((each.unsaved for each in self.results if each.unsaved), None)

    def document(self, *, log: bool = False) -> dict[str, object]:
        return {"results": [each.document(log=log) for each in self.results]}


def run_matrix(
    *recipes: str | Path,
    every: bool = False,
    tvms: Sequence[str] = (),
    devices: Sequence[str] = (),
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    rebuild: bool = False,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Matrix:
    """`tvmrepro run`. A run that cannot be stored still has its verdict here."""
    context = Context.of(settings, notify)
    patches = find_patches(patch, revert, context)
    options = RunOptions(repeat, timeout, memory, port, may_fork=True, patches=patches)
    listed = runnable_recipes(context.settings) if every else []
    subjects = [subject_of(each, extras) for each in listed]
    subjects += _subjects(recipes, context.settings, extras)
    subjects = list({(each.recipe.path, each.key): each for each in subjects}.values())
    results = run_cells(subjects, tvms, devices, context, options, rebuild=rebuild)
    return Matrix(tuple(results))


def run(
    *recipes: str | Path,
    tvms: Sequence[str] = (),
    devices: Sequence[str] = (),
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> list[Run]:
    """One stored run for each recipe, TVM and device."""
    context = Context.of(settings, notify)
    patches = find_patches(patch, revert, context)
    options = RunOptions(repeat, timeout, memory, port, may_fork=True, patches=patches)
    subjects = _subjects(recipes, context.settings, extras)
    matrix = Matrix(tuple(run_cells(subjects, tvms, devices, context, options)))
    if matrix.unsaved:
        raise matrix.unsaved
    return matrix.runs


def _subjects(names: Sequence[str | Path], settings: Settings, extras: Extras) -> list[Subject]:
    """A folder stands for the models in it."""
    subjects = []
    for name in names:
        path = Path(os.path.expanduser(name))
        may_be_models = os.path.isdir(path) or (names_model(path) and os.path.lexists(path))
        if not may_be_models or str(name) in recipe_paths(settings):
            subjects.append(find_subject(name, settings, extras))
            continue
        from tvmrepro.recipe.model_script import is_model, models_in, recipe_or_stand_in

        paths = [path] if is_model(path) else models_in(path)
        if not paths:
            hint = f"a model ends in {', '.join(MODEL_PACKAGES)}; `check` takes a folder of scripts"
            raise UsageError(f"The folder {name} holds no model.", hint)
        subjects += [subject_or_problem(recipe_or_stand_in(each), extras) for each in paths]
    return subjects


def run_cells(
    subjects: Sequence[Subject],
    tvms: Sequence[str],
    devices: Sequence[str],
    context: Context,
    options: RunOptions,
    *,
    rebuild: bool = False,
) -> list[Result]:
    """One result for each cell, in order. No `tvms` or no `devices` means the default."""
    specs = specs_for(subjects, tvms, context, options)
    with planned(subjects, specs, devices, context, options) as (executor, tasks):
        return run_tasks(executor, tasks, options.batch if rebuild else "")


def specs_for(
    subjects: Sequence[Subject], tvms: Sequence[str], context: Context, options: RunOptions
) -> list[Spec]:
    """With the patches of `options`. No `tvms` means the default."""
    specs = [parse_spec(text) for text in dict.fromkeys(tvms)]
    if not specs:
        needed = any(subject.recipe.header.needs_tvm for subject in subjects)
        specs = [default_spec(context.settings) if needed else NO_TVM]
    return [replace(spec, patches=options.patches) for spec in specs]


@contextmanager
def planned(
    subjects: Sequence[Subject],
    specs: Sequence[Spec],
    devices: Sequence[str],
    context: Context,
    options: RunOptions,
) -> Iterator[tuple[Executor, list[Task]]]:
    """A task for each cell, in order, and what can run them."""
    options = replace(options, among_others=options.among_others or len(subjects) > 1)
    if subjects and subjects[0].problem and not options.among_others:
        raise subjects[0].problem
    chosen = [parse_device(name) for name in dict.fromkeys(devices)]
    for subject in subjects:
        # Wrong usage is found before anything is installed.
        limits_for(subject.recipe, context.settings, options)
    here = context.settings.scheduler() is None
    if options.patches:
        from tvmrepro.install.strangers import context_for_patches

        context = context_for_patches(options.patches, context, here=here)
    recipes = [subject.recipe for subject in subjects]
    each = [own.settings for own in context_for_each(recipes, context, here=here)]
    tasks = [
        Task(subject, spec if subject.recipe.header.needs_tvm else NO_TVM, device, own, options)
        for subject, own in zip(subjects, each, strict=True)
        for spec in specs
        for device in chosen or [default_device(subject.recipe, context.settings)]
    ]
    with executor_for(context) as executor:
        executor.require(chosen)
        yield executor, tasks


def run_tasks(executor: Executor, tasks: Sequence[Task], rebuild_since: str = "") -> list[Result]:
    sound = [task for task in tasks if not task.subject.problem]
    results = executor.run_all(sound, rebuild_since) if sound else []
    installed = {task.spec: result.run.tvm for task, result in zip(sound, results, strict=True)}
    ran = iter(results)
    return [_refused(task, installed.get(task.spec)) or next(ran) for task in tasks]


def _refused(task: Task, tvm: Identity | None) -> Result | None:
    """The cell of a model that cannot be read, in the column of the others."""
    problem = task.subject.problem
    if problem is None:
        return None
    judgement = Judgement(Verdict.ERROR, problem.message, None, Category.BAD_INPUT, problem.hint)
    tvm = tvm or unresolved(task.spec)
    return not_run(task.subject, tvm, task.device, task.options, judgement, task.settings)
