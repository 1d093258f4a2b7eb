"""Which pass is guilty, by watching the passes and by leaving them out."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tvmrepro.diagnose.rules import find_suspect, rule_of
from tvmrepro.diagnose.trace import Pass
from tvmrepro.diagnose.watching import Watched, cured, cured_without, watch
from tvmrepro.execute.baseline import Baseline
from tvmrepro.parallel import parallel_map
from tvmrepro.progress import Notify
from tvmrepro.records.findings import Rule


@dataclass
class PassBlame:
    watched: Watched | None = None
    """A watched run that failed as the plain one did."""
    in_pass: bool = False
    culprit: str | None = None
    rule: Rule | None = None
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
    if trace.rules and not (found.rule or baseline.runaway or baseline.flaky):
        notify("Leaving out one dlight rule at a time")
        _find_suspect_rule(baseline, watched, found)
    if found.diff or baseline.runaway:
        return found
    if baseline.flaky:
        found.evidence.append("No pass was disabled, because the script can also pass by luck.")
    else:
        notify("Leaving out one pass at a time")
        _find_suspects(baseline, watched, found)
    return found


def _watch_until_it_fails(baseline: Baseline, found: PassBlame) -> Watched | None:
    # The checkers can crash on IR that a pass would only have refused.
    for check in (True, False):
        for _ in range(baseline.tries_to_fail_again):
            watched = watch(baseline, check=check)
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
        rule = trace.scheduler(function, breaker)
        fact = f"{name}{f', by its rule {rule.name},' if rule else ''}"
        fact += " turned well-formed IR into ill-formed IR"
        fact += f"{f' in {function}' if function else ''}: {complaint.rstrip('.')}."
        if baseline.flaky:
            found.warnings.append(f"{fact} A failure that comes and goes cannot be tied to that.")
            found.untied.append(name)
            continue
        omitted = {"leave_out_rules": [rule.name]} if rule else {"leave_out": name}
        without, what = watch(baseline, check=True, **omitted), "rule" if rule else "pass"
        if cured(watched, without):
            found.evidence += [fact, f"Without that {what} the script passes."]
        elif trace.repaired(breaker):
            continue
        elif without.trace.skipped and baseline.fails_alike(without.outcome):
            found.warnings.append(f"{fact} The script fails in the same way without that {what}.")
            continue
        elif breaker.in_tir and not _names_same_variable(complaint, baseline.failure.detail):
            found.warnings.append(f"{fact} Nothing ties that to the failure.")
            continue
        else:
            found.evidence.append(fact)
        found.culprit, found.diff, found.complaint = name, breaker.diff, complaint
        found.rule = rule_of(rule, at_fault=True) if rule else None
        return


def _names_same_variable(complaint: str, message: str) -> bool:
    names = set(re.findall(r"\b(?:[Vv]ariable|var|buffer) (\w+)", complaint))
    return bool(names & set(re.findall(r"\b(?:[Vv]ar|[Bb]uffer)\w*\W+(\w+)", message)))


def _blame_failing_pass(
    baseline: Baseline, watched: Watched, failing: Pass, found: PassBlame
) -> None:
    outcome, trace = watched.outcome, watched.trace
    if failing.name == "sequential":
        return
    if spent := _mostly_spent(baseline, watched, trace.seconds, trace.memory):
        found.evidence.append(f"{spent} ran out in {failing.name}, but most had gone before.")
        return
    deeds = {"timeout": "hung", "memory": "ran out of memory", "signal": "crashed"}
    deed = deeds.get(baseline.failure.kind, "raised the error")
    outer = [each.name for each in failing.within if not re.fullmatch("sequential|_.*", each.name)]
    called = f", called by {outer[-1]}," if outer else ""
    found.culprit = failing.name
    rule = trace.failing_rule(outcome, baseline.failure)
    if rule and not _mostly_spent(baseline, watched, rule.seconds, rule.memory):
        found.rule = rule_of(rule, at_fault=True)
        deed += f" while the rule {found.rule} was scheduling {rule.function}"
    found.evidence.append(f"{failing.name}{called} {deed}.")
    if failing.given:
        complaint = next(iter(failing.given.values()))
        found.warnings.append(f"{failing.name} was given ill-formed IR: {complaint}")


def _mostly_spent(baseline: Baseline, watched: Watched, seconds: float, memory: int) -> str:
    """What ran out, if most had gone by then: a long or large compilation runs out somewhere."""
    limit, limits = watched.outcome.limit, baseline.case.limits
    if limit == "timeout" and seconds > (limits.seconds or 0) / 2:
        return "Time"
    return "Memory" if limit == "memory" and memory > (limits.memory or 0) * 0.75 else ""


def _find_suspect_rule(baseline: Baseline, watched: Watched, found: PassBlame) -> None:
    if suspect := find_suspect(baseline, watched):
        rule, omission = suspect
        found.rule, heirs = rule, " nor ".join(omission.rules[1:])
        which = f"neither the rule {rule} nor {heirs} schedules" if heirs else ""
        which = which or f"the rule {rule} does not schedule"
        found.evidence.append(f"The script passes if {which} {rule.function}.")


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
        shown = watch(baseline, check=True, show=first).trace.passes
        diff = next((each.diff for each in shown if each.name == first and each.diff), "")
        found.diff = diff.replace(", before\n", f", before {first}\n", 1)
    elif names and not found.culprit:
        found.evidence.append(
            f"It still fails if any one of the {len(names)} passes that change the IR is disabled."
        )
