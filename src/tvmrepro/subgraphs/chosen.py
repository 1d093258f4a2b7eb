"""One blocker of a model as a subject of its own, with its own runs and findings."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.execute.case import Case, RunOptions, find_case
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.recipe.model_script import has_part, with_part
from tvmrepro.recipe.subject import Subject, subject_of
from tvmrepro.records import runs
from tvmrepro.records.blockers import Blocker, Part
from tvmrepro.records.findings import Diagnosis, finding_of
from tvmrepro.records.runs import Run
from tvmrepro.settings import Context, Settings


def subject_for(whole: Subject, part: Part) -> Subject:
    nodes = tuple(part.places), part.data_set, part.other_size
    return subject_of(with_part(whole.recipe, nodes, named=part.named), whole.extras)


def runs_of_file(path: Path) -> Iterator[Run]:
    """Newest first, and none of a model's parts."""
    real = os.path.realpath(path)
    for run in runs.history():
        if run.path and os.path.realpath(run.path) == real and not is_of_part(run):
            yield run


def is_part(subject: Subject) -> bool:
    return subject.model is not None and has_part(subject.recipe)


def is_of_part(run: Run) -> bool:
    return bool(run.path and names_model(Path(run.path))) and has_part(runs.recipe_of(run))


def is_current(run: Run) -> bool:
    """Whether its files are still what they were."""
    with suppress(TvmreproError):
        if run.path and not names_model(Path(run.path)):
            return find_subject(Path(run.path), Settings(), run.extras).key == run.subject_key
        return runs.subject_as_run(run).key == run.subject_key
    return False


def last_diagnosed(model: Path, key: str = "") -> tuple[Run, Diagnosis] | None:
    """With the run that it began with. `key` is the subject's, if that must be a certain one."""
    for run in runs_of_file(model):
        if key in ("", run.subject_key) and (found := finding_of(run, Diagnosis)):
            return (run, found) if found.blockers and is_current(run) else None
    return None


def case_of_blocker(
    given: Subject,
    name: str,
    tvm: str | None,
    device: str | None,
    context: Context,
    options: RunOptions,
    *,
    flagged: bool,
) -> Case:
    """As it was diagnosed, but for what is given. With no flag, the diagnosis's own hold."""
    if given.model is None:
        raise UsageError(
            f"--blocker is for a model, and {given.recipe.name} is a script.", "leave it out"
        )
    diagnosed = last_diagnosed(given.model, given.key * flagged)
    if diagnosed is None:
        how = "with these flags" if flagged else "as it is now"
        raise UsageError(
            f"No blockers are on record for {given.recipe.name} {how}.",
            f"list them first: tvmrepro diagnose {shlex.quote(str(given.model))}",
        )
    run, found = diagnosed
    subject = subject_for(runs.subject_as_run(run), choose(found.blockers, name).part)
    return case_as_run(subject, run, context, options, tvm, device)


def case_as_run(
    subject: Subject,
    run: Run,
    context: Context,
    options: RunOptions,
    tvm: str | None = None,
    device: str | None = None,
) -> Case:
    """On the run's TVM and device, unless others are named."""
    if tvm is None:
        tvm = f"git:{run.tvm.commit or run.tvm.spec}" if run.tvm.kind == "commit" else run.tvm.spec
        options = replace(options, patches=options.patches or run.tvm.patches)
    return find_case(subject, tvm, device or run.asked_device, context, options)


def choose(blockers: Sequence[Blocker], name: str) -> Blocker:
    """By its operator, by one of its nodes, or by its row in the table."""
    rows = list(enumerate(blockers, 1))
    matches = (
        [each for each in blockers if each.type == name],
        [each for row, each in rows if str(row) == name.strip()],
        [each for each in blockers if name in each.nodes],
        [each for each in blockers if each.type.lower() == name.strip().lower()],
    )
    for found in matches:
        if len(found) == 1:
            return found[0]
    problem = "Several blockers are" if any(matches) else "No blocker is"
    listed = ", ".join(f"{row} ({each.type} at {each.nodes[0]})" for row, each in rows)
    raise UsageError(f"{problem} called {name!r}.", f"give --blocker one of {listed}")


def names_of(blockers: Sequence[Blocker]) -> list[str]:
    """The plainest that `choose` takes for each."""
    types = [each.type for each in blockers]
    return [name if types.count(name) == 1 else str(row) for row, name in enumerate(types, 1)]
