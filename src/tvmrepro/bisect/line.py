"""A search along one line of revisions: its ends first, then what lies between."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import xor
from typing import Literal

from tvmrepro.bisect import cross_check, search, suspects
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.narrowing import Narrowing, note_contrary
from tvmrepro.bisect.parallel_search import next_builds
from tvmrepro.bisect.search import Knowledge, Problem, Try
from tvmrepro.bisect.tester import Farm, OutOfBuilds
from tvmrepro.git.model import CommitDiff
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import fingerprint
from tvmrepro.install.revision import Revision

Direction = Literal["regression", "fix"]
_LEAST_CONFIDENCE = 0.8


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


def problem_of(line: Line, words: suspects.Keywords, *, fix: bool) -> Problem:
    """The line as the core wants it, with the healthy end first."""
    weights = [1.0] * (len(line.revisions) - 1)
    if line.changes:
        weights = suspects.prior(line.changes, words, fix=fix)
    step = -1 if fix else 1
    return Problem([0.0, *weights[::step]], line.builds[::step])


def compare_ends(
    evidence: Evidence, old: Revision, new: Revision
) -> Direction | Unchanged | Undecided:
    """Run both until it is clear how they differ. An end that cannot be judged is never assumed."""
    ends = (old, new)
    found = _compare(evidence, ends)
    if not (isinstance(found, Undecided) or evidence.knows_the_bug):
        # So far any failure has counted. From here on, only the one that keeps showing does.
        evidence.adopt_failure_at(*(end for end in (new, old) if found[end]))
        found = _compare(evidence, ends)
    if isinstance(found, Undecided):
        return found
    if all(found.values()) and evidence.streak:
        healthy = (r for r, fails in evidence.rulings.items() if not fails and r not in ends)
        controls = (r for r in healthy if evidence.tally(r).passed and evidence.tester.is_ready(r))
        if control := next(controls, None):
            evidence.require_pass(control)
    evidence.rulings |= found
    if found[old] == found[new]:
        return Unchanged(old, new, found[old])
    return "fix" if found[old] else "regression"


def _compare(
    evidence: Evidence, ends: tuple[Revision, Revision]
) -> dict[Revision, bool] | Undecided:
    """Whether each fails."""
    if evidence.consult(ends[0]).skipped and evidence.needs_card(ends[0]):
        evidence.consult(ends[1])  # Its failure may show that the first got past the bug.
    for end in ends:
        if evidence.consult(end).skipped:
            return cannot_judge(evidence, end)
    lost = {i for i, end in enumerate(ends) if not evidence.tester.is_ready(end)}
    while True:
        known = Knowledge(dict(enumerate(map(evidence.tally, ends))), lost=lost)
        known.hangs = any(map(evidence.hangs, ends))
        move = search.compare(known, evidence.quiet_runs(ends[0]))
        if not isinstance(move, Try):
            break
        lost.discard(move.position)
        if evidence.run(ends[move.position]).skipped:
            return cannot_judge(evidence, ends[move.position])
    if move == "unclear":
        return _unclear(evidence, *ends)
    failing = (move in ("first fails", "both fail"), move in ("second fails", "both fail"))
    return dict(zip(ends, failing, strict=True))


def cannot_judge(evidence: Evidence, end: Revision) -> Undecided:
    step = evidence.step(end)
    return Undecided(
        f"{end.label} is neither good nor bad ({step.verdict}): {step.reason.rstrip('.')}. "
        "Choose another end with --old or --new."
    )


def _unclear(evidence: Evidence, old: Revision, new: Revision) -> Undecided:
    return Undecided(
        f"It failed {evidence.counts(old, new)}, which does not tell the bug from stray failures. "
        "Make the script fail more surely, or give it a tighter signature."
    )


def search_line(evidence: Evidence, line: Line) -> SearchResult:
    evidence.on_outlook("")
    if farm := evidence.tester.farm:
        _begin_with_the_ends(evidence, farm, line)
    try:
        found = _search_from_ends(evidence, line)
    except OutOfBuilds:
        return Undecided(
            "--max-builds was reached before both ends were judged; run it again to go on."
        )
    except cross_check.MachinesDiffer as how:
        return Undecided(str(how))
    finally:
        if farm:
            farm.stop()
    if not isinstance(found, Undecided):
        check_others(evidence, line.revisions, found)
    return found


def _search_from_ends(evidence: Evidence, line: Line) -> SearchResult:
    pair = (line.revisions[0], line.revisions[-1])
    ends = compare_ends(evidence, *pair)
    found = _search_between(evidence, line, ends) if isinstance(ends, str) else ends
    if not (isinstance(found, Unchanged) and cross_check.ran_elsewhere(evidence, pair)):
        return found
    if cross_check.on_one_machine(evidence, pair):
        return found
    # One machine's fault could hide the change.
    cross_check.swap_ends(evidence, *pair)
    return _search_from_ends(evidence, line)


def _begin_with_the_ends(evidence: Evidence, farm: Farm, line: Line) -> None:
    """While an end is built, idle machines start inside, unless something there comes free."""
    revisions, costs = line.revisions, evidence.tester.costs(line.revisions, line.builds)
    fresh = [
        cost.build == "needed" and not evidence.has_run(each)
        for each, cost in zip(revisions, costs, strict=True)
    ]
    farm.start([revisions[end] for end in (0, -1) if fresh[end]])
    inside = [
        i for i, build in enumerate(line.builds) if build not in (line.builds[0], line.builds[-1])
    ]
    if farm.building and inside and all(fresh[i] for i in inside):
        words = suspects.clues(evidence.recipe, evidence.reference, evidence.leads)
        known = Knowledge({}, ready={line.builds[0], line.builds[-1]})
        problem, ends = problem_of(line, words, fix=False), (0, len(revisions) - 1)
        chosen = next_builds(problem, known, ends, farm.building, farm.free_slots())
        farm.start([revisions[each] for each in chosen])


def _search_between(evidence: Evidence, line: Line, direction: Direction) -> SearchResult:
    fix = direction == "fix"
    revisions = line.revisions[:: -1 if fix else 1]
    words = suspects.clues(evidence.recipe, evidence.failure_at(revisions[-1]), evidence.leads)
    narrowing = Narrowing(evidence, revisions, problem_of(line, words, fix=fix))
    found = narrowing.finish()
    evidence.on_outlook("")
    if isinstance(found, Revision):
        return cannot_judge(evidence, found)
    if found.healthy < 0 or found.affected == len(revisions):
        return Unchanged(line.revisions[0], line.revisions[-1], found.healthy < 0)
    pair = (revisions[found.healthy], revisions[found.affected])
    old, new = pair[fix], pair[not fix]
    if narrowing.refuted or (found.confidence < _LEAST_CONFIDENCE and not narrowing.out_of_builds):
        return _unclear(evidence, old, new)
    adjacent = found.affected - found.healthy == 1 and found.confidence >= _LEAST_CONFIDENCE
    adjacent = adjacent and not narrowing.unproven
    return Changed(direction, old, new, found.confidence, adjacent, narrowing.out_of_builds)


def check_others(
    evidence: Evidence, revisions: Sequence[Revision], found: Changed | Unchanged
) -> None:
    """Hold an answer against every other revision of these that was run, now or earlier."""
    pair, turn = (found.old, found.new), revisions.index(found.new)
    for i, revision in enumerate(revisions):
        # Consulted, because stored runs are steps too.
        if evidence.has_run(revision) and evidence.consult(revision).runs and revision not in pair:
            note_contrary(evidence, revision, evidence.fails(pair[i >= turn]), pair)
