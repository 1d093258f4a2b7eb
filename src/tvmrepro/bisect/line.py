"""A search along one line of revisions: its ends first, then what lies between."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import xor
from statistics import median
from typing import Literal

from tvmrepro.bisect import search, suspects
from tvmrepro.bisect.evidence import QUIET_RUNS, Evidence
from tvmrepro.bisect.search import Done, Problem, Tally
from tvmrepro.bisect.tester import OutOfBuilds
from tvmrepro.git.model import CommitDiff
from tvmrepro.git.repository import Repository
from tvmrepro.install.revision import Revision
from tvmrepro.install.sources import fingerprint
from tvmrepro.units import format_duration

Direction = Literal["regression", "fix"]


@dataclass(frozen=True)
class Changed:
    """The verdict differs between `old` and `new`, and nothing between them told more."""

    direction: Direction
    old: Revision
    new: Revision
    confidence: float
    adjacent: bool
    out_of_builds: bool = False
    remark: str = ""
    """Why a range between releases is no tighter."""


@dataclass(frozen=True)
class Unchanged:
    old: Revision
    new: Revision
    fails: bool


@dataclass(frozen=True)
class Undecided:
    reason: str


SearchResult = Changed | Unchanged | Undecided


@dataclass(frozen=True)
class Line:
    revisions: Sequence[Revision]
    """Oldest first."""
    builds: Sequence[Hashable]
    changes: Sequence[CommitDiff] = ()


def line_of_releases(versions: Sequence[Revision]) -> Line:
    return Line(versions, versions)


def line_of_commits(repository: Repository, old: Revision, new: Revision) -> Line:
    path = repository.path(old.name, new.name)
    changes = repository.changes(path)
    differences = (fingerprint(change.files) for change in changes)
    builds = accumulate(differences, xor, initial=fingerprint(repository.files(old.name)))
    return Line([Revision("commit", commit) for commit in path], list(builds), changes)


def problem_of(line: Line, words: set[str], *, fix: bool) -> Problem:
    """The line as the core wants it, with the healthy end first."""
    weights = [1.0] * (len(line.revisions) - 1)
    if line.changes:
        weights = suspects.prior(line.changes, words, fix=fix)
    step = -1 if fix else 1
    return Problem([0.0, *weights[::step]], line.builds[::step])


def compare_ends(
    evidence: Evidence, old: Revision, new: Revision
) -> Direction | Unchanged | Undecided:
    """Run both. An end that cannot be judged is never assumed."""
    ends = (old, new)
    for end in ends:
        if evidence.consult(end).skipped:
            return _cannot_judge(evidence, end)
    for _ in range(QUIET_RUNS):
        for end in ends:
            tallies = [evidence.tally(each) for each in ends]
            if all(t.passed for t in tallies) and evidence.tally(end).passes < QUIET_RUNS:
                evidence.run(end)
    evidence.adopt_failure_at(new, old)
    for end in ends:
        if evidence.tally(end).skipped:
            return _cannot_judge(evidence, end)
    old_fails, new_fails = (evidence.tally(end).failures > 0 for end in ends)
    if old_fails == new_fails:
        return Unchanged(old, new, old_fails)
    return "fix" if old_fails else "regression"


def _cannot_judge(evidence: Evidence, end: Revision) -> Undecided:
    step = evidence.step(end)
    return Undecided(
        f"{end.label} is neither good nor bad ({step.verdict}): {step.reason.rstrip('.')}. "
        "Choose another end with --old or --new."
    )


def search_line(evidence: Evidence, line: Line) -> SearchResult:
    old, new = line.revisions[0], line.revisions[-1]
    evidence.on_outlook("")
    try:
        direction = compare_ends(evidence, old, new)
    except OutOfBuilds:
        return Undecided(
            "--max-builds was reached before both ends were run; run it again to go on."
        )
    if not isinstance(direction, str):
        return direction
    fix = direction == "fix"
    revisions = line.revisions[:: -1 if fix else 1]
    words = suspects.clues(evidence.recipe, evidence.failure_at(revisions[-1]))
    problem = problem_of(line, words, fix=fix)
    out_of_builds = False
    while True:
        tallies, ready, seconds = _survey(evidence, revisions, problem)
        if not tallies[0].passed:
            # A flaky bug showed at the end that had passed, or something else went wrong there.
            return (
                Unchanged(old, new, True)
                if tallies[0].failures
                else _cannot_judge(evidence, revisions[0])
            )
        move = search.result(tallies) if out_of_builds else search.decide(problem, tallies, ready)
        if isinstance(move, Done):
            break
        evidence.on_outlook(_outlook(revisions, problem, tallies, ready, seconds))
        try:
            evidence.run(revisions[move.position])
        except OutOfBuilds:
            out_of_builds = True
    evidence.on_outlook("")
    for revision in filter(evidence.has_run, revisions):
        evidence.consult(revision)  # Stored runs are steps too.
    pair = (revisions[move.healthy], revisions[move.affected])
    adjacent = move.affected - move.healthy == 1
    return Changed(direction, pair[fix], pair[not fix], move.confidence, adjacent, out_of_builds)


def _survey(
    evidence: Evidence, revisions: Sequence[Revision], problem: Problem
) -> tuple[list[Tally], set[Hashable], float | None]:
    """The tallies, the builds that cost nothing, and how long a build has been taking."""
    tallies = [evidence.tally(revision) for revision in revisions]
    costs = evidence.tester.costs(revisions, problem.builds)
    for i, cost in enumerate(costs):
        if cost.build == "broken" and tallies[i] == Tally():
            tallies[i] = Tally(untestable=True)
    by_build = dict(zip(problem.builds, costs, strict=True))
    ready = {build for build, cost in by_build.items() if cost.build == "ready"}
    times = [cost.seconds for cost in by_build.values() if cost.seconds]
    return tallies, ready, median(times) if times else None


def _outlook(
    revisions: Sequence[Revision],
    problem: Problem,
    tallies: Sequence[Tally],
    ready: set[Hashable],
    seconds: float | None,
) -> str:
    low, high = search.bounds(tallies)
    text = f"{high - low} left between {revisions[low].label} and {revisions[high].label}"
    builds, _ = search.expected_builds(problem, ready, low, high)
    if builds and seconds is not None:
        text += f"; about {builds} builds, {format_duration(builds * seconds)}"
    return text
