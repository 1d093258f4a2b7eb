"""`tvmrepro check`, for Python programs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tvmrepro.check.changes import NEW, OLD
from tvmrepro.check.junit import junit_xml
from tvmrepro.check.news import Checked, Checkup, Status, against_record
from tvmrepro.check.pairs import run_pairs
from tvmrepro.check.selection import distinct_names, select
from tvmrepro.check.shards import parse_shard
from tvmrepro.check.tables import summary
from tvmrepro.errors import UsageError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.execute.runner import Result
from tvmrepro.install.spec import find_patches, parse_spec
from tvmrepro.matrix import planned, run_tasks, specs_for
from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, subject_or_problem
from tvmrepro.recipe.tests import SEPARATOR
from tvmrepro.records.runs import Requester
from tvmrepro.repeats import STATUS_POLICY
from tvmrepro.settings import Context, Settings
from tvmrepro.store.outputs import Output

_LOG_TAIL = 20_000


class _Found(NamedTuple):
    """What is known of one subject."""

    checked: Mapping[str, Checked]
    """By part."""
    results: Sequence[Result]
    tasks: Sequence[Task]
    """One for each TVM."""


def check(
    *recipes: str | Path,
    tvm: str | Sequence[str] | None = None,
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
    """Run these recipes, models, tests and folders of them, or every recipe, and write the reports.

    With two TVMs, the second is held to what the first does, and only it is patched.
    """
    tvms = [tvm] if isinstance(tvm, str) else list(tvm or ())
    if tvms[2:]:
        raise UsageError(
            f"`check` compares two TVMs, and was given {len(tvms)}.",
            "give --tvm OLD --tvm NEW; `tvmrepro run` takes any number",
        )
    context = Context.of(settings, notify)
    every = select(recipes, context.settings)
    subjects = [subject_or_problem(recipe, extras) for recipe in parse_shard(shard).take(every)]
    inputs = {path: "a file of a model" for subject in subjects for path in subject.given}
    inputs |= {recipe.path: "a recipe" for recipe in every if recipe.path}

    def report_at(path: Path, flag: str) -> Output:
        instead = f"give {flag} a file of its own"
        return Output(path, "report", force=force, inputs=inputs, instead=instead, notify=notify)

    to_junit = junit and report_at(junit, "--junit")
    if to_junit and not to_junit.is_stream:
        inputs[to_junit.path] = "the other report"
    to_markdown = markdown and report_at(markdown, "--markdown")
    options = RunOptions(
        timeout=timeout,
        memory=memory,
        until_reproduced=True,
        # A shard may be left with only a bad model.
        among_others=len(every) > 1,
        may_fork=True,
        origin=Requester.CHECK,
        patches=find_patches(patch, revert, context),
    )
    specs = [*map(parse_spec, tvms[:-1]), *specs_for(subjects, tvms[-1:], context, options)]
    devices, names = [] if device is None else [device], distinct_names(every)
    with planned(subjects, specs, devices, context, options) as (executor, tasks):
        found = _on_two(executor, tasks, notify) if tvms[1:] else _on_one(executor, tasks)
        results = (_explained(each, executor, notify) for each in found)
        checkup = Checkup(tuple(_renamed(part, names) for each in results for part in each))
    return replace(
        checkup,
        junit=to_junit.write(junit_xml(checkup)) if to_junit else None,
        markdown=to_markdown.write(summary(checkup).encode()) if to_markdown else None,
    )


def _on_one(executor: Executor, tasks: Sequence[Task]) -> list[_Found]:
    def found(task: Task, result: Result) -> _Found:
        return _Found(against_record(task.subject, result.run), [result], [task])

    def is_unproven(each: _Found) -> bool:
        """A bug that shows only sometimes passes most of its runs."""
        fixed = any(part.status is Status.NEWLY_FIXED for part in each.checked.values())
        return fixed and each.results[0].run.runs < STATUS_POLICY.passes_for_absence

    every = list(map(found, tasks, run_tasks(executor, tasks)))
    again = {
        place: replace(task, options=replace(task.options, repeat=STATUS_POLICY.passes_for_absence))
        for place, task in enumerate(tasks)
        if is_unproven(every[place])
    }
    for place, result in zip(again, run_tasks(executor, list(again.values())), strict=True):
        every[place] = found(tasks[place], result)
    return every


def _on_two(executor: Executor, tasks: Sequence[Task], notify: Notify) -> list[_Found]:
    pairs = run_pairs(executor, tasks)
    for old, new in ((side[0].run.tvm for side in pair.results) for pair in pairs):
        if old.kind != "none" and old.key and (old.key, old.label) == (new.key, new.label):
            notify(Notice(f"Both TVMs are {new.label}, so nothing can have changed."))
            break
    return [_Found(p.checked(), [*p.results[OLD], *p.results[NEW]], p.tasks) for p in pairs]


def _explained(found: _Found, executor: Executor, notify: Notify) -> Iterator[Checked]:
    """News gets its operator, and news and errors their logs."""
    results = {each.run.id: each for each in found.results}

    @cache
    def log_of(run_id: str) -> str:
        # Before it is cut, which could part a secret from what gives it away.
        result = results[run_id]
        return redactor_for_runs([result.run]).text(result.full_log)[-_LOG_TAIL:]

    for part, checked in found.checked.items():
        if checked.status.is_news or checked.status is Status.ERROR:
            checked = replace(checked, log=log_of(checked.run.id))
        fixed = checked.before if checked.status is Status.NEWLY_FIXED else None
        if fixed or checked.status in (Status.REGRESSED, Status.FAILING):
            from tvmrepro.check.operators import guilty_operator

            task, failed = found.tasks[0 if fixed else -1], results[(fixed or checked.run).id]
            operator = guilty_operator(executor, task, failed, part, notify)
            checked = replace(checked, operator=operator)
        yield checked


def _renamed(checked: Checked, names: Mapping[Path | None, str]) -> Checked:
    own, *test = checked.run.recipe.partition(SEPARATOR)
    name = "".join([names.get(checked.recipe.path, own), *test])
    return replace(checked, run=replace(checked.run, recipe=name))
