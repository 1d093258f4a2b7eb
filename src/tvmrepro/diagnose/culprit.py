"""Which pass is guilty, by watching the passes and by leaving them out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from tvmrepro.diagnose.trace import Pass, Trace, read_trace
from tvmrepro.execute.baseline import Baseline
from tvmrepro.parallel import parallel_map
from tvmrepro.process.scratch import read_left
from tvmrepro.progress import Notify
from tvmrepro.verdict.model import Outcome, Verdict

_CATCHES = re.compile(r"\b(except|suppress|raises)\b")


@dataclass(frozen=True)
class Watched:
    outcome: Outcome
    trace: Trace
    verdict: Verdict


@dataclass
class PassBlame:
    watched: Watched | None = None
    """A watched run that failed as the plain one did."""
    in_pass: bool = False
    culprit: str | None = None
    suspects: list[str] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)
    """Passes that broke the IR of a flaky script, which may or may not be why it fails."""
    evidence: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: str = ""
    complaint: str = ""


def investigate(baseline: Baseline, notify: Notify) -> PassBlame:
    found = PassBlame()
    notify("Watching the compiler passes")
    watched = found.watched = _watch_until_it_fails(baseline, found)
    if watched is None or not watched.trace.passes:
        return found
    trace = watched.trace
    failing = trace.failing_pass(watched.outcome, baseline.failure)
    found.in_pass = failing is not None
    _blame_ill_formed_ir(baseline, watched, found)
    if found.culprit and failing:
        found.evidence.append(f"{failing.name} then failed on it.")
    elif failing:
        _blame_failing_pass(baseline, watched, failing, found)
    if found.diff or baseline.runaway:
        return found
    if baseline.flaky:
        found.evidence.append("No pass was disabled, because the script can also pass by luck.")
    else:
        notify("Leaving out one pass at a time")
        _find_suspects(baseline, watched, found)
    return found


def _watch(baseline: Baseline, **wishes: object) -> Watched:
    path = baseline.forks.new_path()
    catches = _CATCHES.search(baseline.case.source) is not None
    extra = {"hook": "passes", "trace": str(path), "trace_errors": catches, **wishes}
    case = baseline.case
    if "leave_out" in wishes:
        case = replace(case, limits=baseline.trial_limits, writable=())
    outcome = baseline.execute(case, extra)
    trace = read_trace(read_left(path))
    return Watched(outcome, trace, case.judge(outcome).verdict)


def _watch_until_it_fails(baseline: Baseline, found: PassBlame) -> Watched | None:
    # The checkers can crash on IR that a pass would only have refused.
    for check in (True, False):
        for _ in range(baseline.tries_to_fail_again):
            watched = _watch(baseline, check=check)
            if watched.trace.ended_aside or not baseline.fails_alike(watched.outcome):
                continue
            if not watched.trace.watched:
                found.warnings.append(
                    "No pass could be watched: this TVM has no pass instruments, or the script "
                    "does not import it."
                )
            elif not check:
                found.warnings.append("Checking the IR changes the failure, so it was not checked.")
            return watched
    found.warnings.append("The failure changes when passes are watched, so no pass is named.")
    return None


def cured_without(baseline: Baseline, watched: Watched, name: str) -> bool:
    """Whether one run passes when this pass is left out."""
    return _cured(watched, _watch(baseline, leave_out=name))


def _cured(watched: Watched, without: Watched) -> bool:
    new_errors = without.trace.error_lines - watched.trace.error_lines
    # A script that only prints its wrong result ends well too.
    ended = without.outcome.returncode == 0 and without.verdict is Verdict.PASSED
    # An error at the failing line that the script swallows is another failure, not a cure.
    raised = watched.outcome.raised
    lines = {frame.line for frame in raised.stack if frame.origin == "script"} if raised else set()
    swallowed = new_errors or without.trace.error_lines & lines
    return ended and without.trace.skipped and not swallowed


def _blame_ill_formed_ir(baseline: Baseline, watched: Watched, found: PassBlame) -> None:
    """Ill-formed IR can be beside the point, so the failure must not outlast its cause."""
    trace = watched.trace
    firsts: dict[str, Pass] = {}
    for breaker in trace.breakers():
        # TIR's lowering goes through ill-formed states on healthy programs too.
        if not (breaker.in_tir and trace.repaired(breaker)):
            firsts.setdefault(breaker.name, breaker)
    for name, breaker in firsts.items():
        function, complaint = next(iter(breaker.broke.items()))
        fact = f"{name} turned well-formed IR into ill-formed IR"
        fact += f"{f' in {function}' if function else ''}: {complaint.rstrip('.')}."
        if baseline.flaky:
            found.warnings.append(f"{fact} A failure that comes and goes cannot be tied to that.")
            found.untied.append(name)
            continue
        without = _watch(baseline, check=True, leave_out=name)
        if _cured(watched, without):
            found.evidence += [fact, "Without that pass the script passes."]
        elif trace.repaired(breaker):
            continue
        elif without.trace.skipped and baseline.fails_alike(without.outcome):
            found.warnings.append(f"{fact} The script fails in the same way without that pass.")
            continue
        elif breaker.in_tir and not _names_same_variable(complaint, baseline.failure.detail):
            found.warnings.append(f"{fact} Nothing ties that to the failure.")
            continue
        else:
            found.evidence.append(fact)
        found.culprit, found.diff, found.complaint = name, breaker.diff, complaint
        return


def _names_same_variable(complaint: str, message: str) -> bool:
    names = set(re.findall(r"\b(?:[Vv]ariable|var|buffer) (\w+)", complaint))
    return bool(names & set(re.findall(r"\b(?:[Vv]ar|[Bb]uffer)\w*\W+(\w+)", message)))


def _blame_failing_pass(
    baseline: Baseline, watched: Watched, failing: Pass, found: PassBlame
) -> None:
    outcome, trace, limits = watched.outcome, watched.trace, baseline.case.limits
    if failing.name == "sequential":
        return
    # A compilation that is merely long or large runs out in some pass too.
    if outcome.limit == "timeout" and trace.seconds > (limits.seconds or 0) / 2:
        found.evidence.append(f"Time ran out in {failing.name}, but most had gone before.")
        return
    if outcome.limit == "memory" and trace.memory > (limits.memory or 0) * 0.75:
        found.evidence.append(f"Memory ran out in {failing.name}, but most had gone before.")
        return
    deed = {"timeout": "hung", "memory": "ran out of memory", "signal": "crashed"}
    outer = [each.name for each in failing.within if not re.fullmatch("sequential|_.*", each.name)]
    called = f", called by {outer[-1]}," if outer else ""
    found.culprit = failing.name
    found.evidence.append(
        f"{failing.name}{called} {deed.get(baseline.failure.kind, 'raised the error')}."
    )
    if failing.given:
        complaint = next(iter(failing.given.values()))
        found.warnings.append(f"{failing.name} was given ill-formed IR: {complaint}")


def _find_suspects(baseline: Baseline, watched: Watched, found: PassBlame) -> None:
    def cures(name: str) -> bool:
        return all(cured_without(baseline, watched, name) for _ in range(baseline.passes_for_cure))

    trace = watched.trace
    names = [name for name in trace.changers() if name != found.culprit]
    answers = parallel_map(cures, names, baseline.jobs)
    curing = [name for name, cured in zip(names, answers, strict=True) if cured]
    found.suspects = [name for name in curing if not any(trace.contains(name, x) for x in curing)]
    if found.suspects:
        first = found.suspects[0]
        found.evidence.append(f"The script passes without {' or without '.join(found.suspects)}.")
        shown = _watch(baseline, check=True, show=first).trace.passes
        diff = next((each.diff for each in shown if each.name == first and each.diff), "")
        found.diff = diff.replace(", before\n", f", before {first}\n", 1)
    elif names and not found.culprit:
        found.evidence.append(
            f"It still fails if any one of the {len(names)} passes that change the IR is disabled."
        )
