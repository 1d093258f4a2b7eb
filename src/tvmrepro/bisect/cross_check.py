"""A difference between two machines must not pass for one between two revisions."""

from __future__ import annotations

from collections.abc import Sequence

from tvmrepro.bisect import search
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.search import Knowledge, Try, is_quiet
from tvmrepro.install.revision import Revision
from tvmrepro.repeats import Tally

_RUNS_TO_TELL_MACHINES_APART = 10
"""On each of two machines that are said to differ. The pair was picked for looking so."""


class MachinesDiffer(Exception):
    """Its text says how."""


def ran_elsewhere(evidence: Evidence, revisions: Sequence[Revision]) -> bool:
    return any(machine for each in revisions for machine in evidence.by_machine(each))


def on_one_machine(evidence: Evidence, revisions: Sequence[Revision]) -> list[list[Tally]]:
    """For each machine that has run them all, its tally of each."""
    first, *others = tallies = [evidence.by_machine(each) for each in revisions]
    shared = (machine for machine in first if all(machine in each for each in others))
    return [[each[machine] for each in tallies] for machine in shared]


def swap_ends(evidence: Evidence, old: Revision, new: Revision) -> None:
    """Run each end on the other's machine. Where those are gone, run both on one that is here."""
    farm, swaps = evidence.tester.farm, dict[Revision, str]()
    if farm:
        farm.stop()
        for end, other in ((old, new), (new, old)):
            theirs = (
                each for each in farm.machines_with(other) if each in evidence.by_machine(other)
            )
            if machine := next(theirs, None):
                swaps[end] = machine
        for end, machine in swaps.items():
            farm.start_on(machine, end)
        for end, machine in swaps.items():
            # As often as elsewhere: one run would miss a bug that shows only sometimes.
            for _ in range(evidence.tally(end).runs):
                with farm.only_on(machine, end):
                    if evidence.run(end).skipped:
                        break
        farm.pin([] if swaps else [old, new])
    for end in (old, new):
        if not swaps:
            evidence.run(end)
        require_alike(evidence, end)


def require_alike(evidence: Evidence, revision: Revision) -> None:
    """If two machines seem to disagree about it, run it on both until chance explains that."""
    tallies = evidence.by_machine(revision)
    ranked = sorted(tallies, key=lambda machine: tallies[machine].failures / tallies[machine].runs)
    if not ranked or is_quiet(tallies[ranked[0]], 0) == is_quiet(tallies[ranked[-1]], 0):
        return
    pair, farm = (ranked[0], ranked[-1]), evidence.tester.farm
    for _ in range(2 * search.MAX_RUNS):
        tallies = evidence.by_machine(revision)
        known = Knowledge({i: tallies[machine] for i, machine in enumerate(pair)})
        move = search.compare(known, evidence.quiet_runs(revision))
        both_here = farm is not None and set(pair) <= set(farm.machines_with(revision))
        few = [
            i
            for i, machine in enumerate(pair)
            if tallies[machine].runs < _RUNS_TO_TELL_MACHINES_APART
        ]
        if move in ("first fails", "second fails") and few and both_here:
            move = Try(few[0])
        if move in ("first fails", "second fails"):
            counts = (f"{tallies[m].failures} of {tallies[m].runs} runs on {m}" for m in pair)
            raise MachinesDiffer(
                f"The machines differ: {revision.label} failed {' and '.join(counts)}, so no "
                "commit can be blamed. Stop one of those workers, and search again with --reset."
            )
        if not (isinstance(move, Try) and farm and both_here):
            return
        with farm.only_on(pair[move.position], revision):
            if evidence.run(revision).skipped:
                return
