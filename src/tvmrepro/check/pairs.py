"""Running subjects on two TVMs, and again until each change is proven or the policy gives up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tvmrepro.check.changes import NEW, OLD, SIDES, History
from tvmrepro.check.news import Checked
from tvmrepro.check.parts import WHOLE, parts_of, seen_in
from tvmrepro.execute.executor import Executor, Task
from tvmrepro.execute.runner import Result
from tvmrepro.matrix import run_tasks
from tvmrepro.recipe.subject import subject_of
from tvmrepro.recipe.tests import only_tests


@dataclass
class Pair:
    """One subject on the old TVM and on the new."""

    tasks: Sequence[Task]
    results: Sequence[list[Result]]

    def __post_init__(self) -> None:
        self._parts = parts_of(*(side[0].run for side in self.results))
        self.changed = [part for part in self._parts if self.history(part, 1).seems_changed]

    def history(self, part: str, most: int | None = None) -> History:
        return History(
            *([seen_in(each.run, part) for each in side[:most]] for side in self.results)
        )

    def checked(self) -> dict[str, Checked]:
        """By part."""
        recipe, changed = self.tasks[NEW].subject.recipe, set(self.changed)
        return {
            p: self.history(p, None if p in changed else 1).checked(recipe) for p in self._parts
        }

    def wanted(self, tasks: Sequence[Task]) -> list[tuple[int, Task]]:
        subject = tasks[NEW].subject
        every = (
            self.history(part).wanted(may_fork=subject.is_small_model) for part in self.changed
        )
        # Two runs of one script could want one port.
        runs = next(filter(None, every), [])[: None if subject.model else 1]
        return [
            (side, replace(tasks[side], options=replace(tasks[side].options, may_fork=forked)))
            for side, forked in runs
        ]


def run_pairs(executor: Executor, tasks: Sequence[Task]) -> list[Pair]:
    """`tasks` has each subject's on the old TVM, and then its on the new. Every run is stored."""
    first = run_tasks(executor, tasks)
    pairs = [
        Pair(tasks[n : n + 2], ([first[n + OLD]], [first[n + NEW]]))
        for n in range(0, len(tasks), 2)
    ]
    open_ = [(pair, _cheapest(executor, pair)) for pair in pairs if pair.changed]
    while wanted := [(pair, *each) for pair, again in open_ for each in pair.wanted(again)]:
        results = run_tasks(executor, [_confirming(task) for _, _, task in wanted])
        for (pair, side, _), result in zip(wanted, results, strict=True):
            pair.results[side].append(replace(result, outcome=None))
    return pairs


def _confirming(task: Task) -> Task:
    return replace(task, activity=f"Confirming the change in {task.subject.recipe.name}")


def _cheapest(executor: Executor, pair: Pair) -> Sequence[Task]:
    """Those for a file with only its changed tests, unless they need the others to end so."""
    subject = pair.tasks[NEW].subject
    recipe = subject.recipe
    source = recipe.source if WHOLE in pair.changed else only_tests(recipe.source, pair.changed)
    if source == recipe.source:
        return pair.tasks
    fewer = subject_of(replace(recipe, source=source), subject.extras)
    tasks = [replace(task, subject=fewer) for task in pair.tasks]
    results = [run_tasks(executor, [_confirming(task)])[0] for task in tasks]
    if any(
        seen_in(results[side].run, part).state is not seen_in(pair.results[side][0].run, part).state
        for side in SIDES
        for part in pair.changed
    ):
        return pair.tasks
    for side in SIDES:
        pair.results[side].append(results[side])
    return tasks
