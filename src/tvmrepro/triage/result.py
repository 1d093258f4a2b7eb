"""What a triage found: each case's status, and why."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.findings import Bisection
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import Status, representative_run, standing_of, version_order
from tvmrepro.report.topics import briefly
from tvmrepro.triage.attachments import DOWNLOAD
from tvmrepro.triage.options import Options
from tvmrepro.triage.state import CaseState
from tvmrepro.triage.workspace import Reproducer
from tvmrepro.verdict.model import Verdict

STATUSES: tuple[Status, ...] = ("regressed", "fails", "undecided", "fixed", "not-seen")
"""Most urgent first."""
# A wrong result goes unnoticed, and a crash cannot be caught.
KINDS = ("wrong-result", "signal", "memory", "timeout", "exception")


@dataclass(frozen=True)
class Triaged:
    source: str
    status: Status
    reason: str
    folder: Path
    title: str = ""
    hint: str = ""
    """What would decide an `undecided` case."""
    finding: str = ""
    """In a few words: the failure, and the pass, operator or commit at fault."""
    draft: Path | None = None
    duplicates: tuple[str, ...] = ()
    """The other sources that show the same bug."""
    known: tuple[KnownBug, ...] = ()
    evidence: tuple[str, ...] = ()
    """What it shares with its duplicates."""
    results: tuple[Run, ...] = ()
    """One for each release, with the counts of all its runs there."""
    bisect: dict[str, Any] | None = None
    diagnose: dict[str, Any] | None = None
    reduce: dict[str, Any] | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """Each step that would apply and has no whole result, with the reason."""
    warnings: tuple[str, ...] = ()
    cut_short: bool = False
    similar: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The other sources that only may show the same bug, each with what they share."""
    main: dict[str, Any] | None = None
    """What main's Python commits do to a bug that is open on the releases."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def same_as(self) -> tuple[str, ...]:
        return (*self.duplicates, *(bug.name for bug in self.known if not bug.only_possible))

    @property
    def possibly_same_as(self) -> tuple[str, ...]:
        return (*self.similar, *(bug.name for bug in self.known if bug.only_possible))

    @property
    def urgency(self) -> tuple[int, bool, int, int]:
        """Lower is more urgent: a new bug before a known or fixed one, and one that many report."""
        failure = representative_run(self.results).failure if self.results else None
        live = failure and self.status in ("regressed", "fails")
        kind = KINDS.index(failure.kind) if failure and live else 0
        is_fixed = bool(self.main and self.main["likely"])
        is_known = is_fixed or any(not bug.only_possible for bug in self.known)
        return STATUSES.index(self.status), is_known, -len(self.duplicates), kind

    def document(self) -> dict[str, object]:
        plain = ("source", "status", "reason", "hint", "title", "finding", "same_as", "evidence")
        steps = ("bisect", "main", "diagnose", "reduce", "left_out", "warnings", "cut_short")
        return {
            **{key: getattr(self, key) for key in plain},
            "possibly_same_as": self.possibly_same_as,
            "folder": str(self.folder),
            "draft": str(self.draft) if self.draft else None,
            "results": [run.document() | {"stored": True} for run in self.results],
            **{key: getattr(self, key) for key in steps},
        }


@dataclass(frozen=True)
class Triage:
    cases: tuple[Triaged, ...]
    """Most urgent first."""
    index: Path
    advice: tuple[str, ...] = ()
    """What another call could add."""

    @property
    def undecided(self) -> list[Triaged]:
        return [case for case in self.cases if case.status == "undecided"]

    @property
    def headline(self) -> str:
        return headline_of(self.cases)

    def document(self) -> dict[str, object]:
        cases = [case.document() for case in self.cases]
        return {"cases": cases, "index": str(self.index), "advice": self.advice}


def headline_of(cases: Sequence[Triaged]) -> str:
    counts = Counter(case.status for case in cases)
    parts = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    return f"{len(cases)} case{'s' * (len(cases) != 1)}" + (f": {parts}." if parts else ".")


@dataclass(frozen=True)
class Decision:
    status: Status
    reason: str
    hint: str = ""
    has_reply: bool = True
    """False where the next move is the maintainer's, and a reply could only mislead."""


def decide(reproducer: Reproducer | None, state: CaseState, options: Options) -> Decision:
    runs, failed = state.runs, state.failed
    if not state.settled or reproducer is None or state.recipe is None:
        if state.obstacle:
            return _stopped(state.obstacle.reason, state.obstacle.hint)
        seen = f" It fails on TVM {failed.tvm.label}." if failed else ""
        said = f"The time ran out before it {'had enough runs' if runs else 'was run'}.{seen}"
        return _stopped(said, "the same command goes on; or give it more time")
    last = max(runs, key=lambda run: (version_order(run.tvm.version or ""), run.id))
    if last.verdict is Verdict.ERROR:
        return _stopped(
            f"It could not be set up on TVM {last.tvm.label}. {last.explanation}", last.hint
        )
    if reproducer.missing and not failed:
        them = "them" if reproducer.missing[1:] else "it"
        links = f" (the report links to {', '.join(reproducer.links)})" if reproducer.links else ""
        reason = f"It reads {', '.join(reproducer.missing)}, which did not come with it{links}."
        if reproducer.links:
            return _stopped(reason, DOWNLOAD)
        return Decision("undecided", reason, f"put {them} in attachments/ in its folder, and go on")
    return _of_runs(reproducer, state.recipe, state, options)


def _of_runs(
    reproducer: Reproducer, recipe: Recipe, state: CaseState, options: Options
) -> Decision:
    runs, failed = state.runs, state.failed
    reported, found = recipe.header.reported, state.bisection
    standing = standing_of(runs, options.newest, published=options.published, reported=reported)
    if not recipe.header.needs_tvm and (failed or all(run.verdict.conclusive for run in runs)):
        if failed:
            return Decision("fails", "It fails, and does not use TVM.")
        passes = sum(run.runs for run in runs)
        said = f"It passed {passes} of {passes} runs, which {standing.policy.rules_out(passes)}."
        return Decision("not-seen", f"It passes, and does not use TVM. {said}")
    if standing.status == "not-seen" and reproducer.idle and not recipe.header.signature:
        said = "The script only defines things, so its passing shows nothing."
        return _stopped(said, "add the step that fails")
    if standing.status != "undecided":
        sentences = standing.sentences(_by(found), bisected=found.new if found else None)
        if main := state.steps.main.result:
            sentences.insert(0 if main.likely else len(sentences), main.summary)
        return Decision(standing.status, " ".join(sentences))
    unclear = [run for run in per_release(runs) if not run.verdict.conclusive]
    if not unclear:
        return Decision("undecided", standing.reason)
    why = representative_run(unclear)
    lead = f"{standing.reason} " if len(unclear) < len(per_release(runs)) else ""
    return Decision("undecided", lead + " ".join(why.explanation.split()), why.hint)


def _stopped(reason: str, hint: str) -> Decision:
    return Decision("undecided", reason, hint, has_reply=False)


def _by(found: Bisection | None) -> str:
    if found and found.culprit:
        return f", by {found.culprit.id[:10]}"
    return f", likely by {found.likely.commit.id[:10]}" if found and found.likely else ""


def finding_of(state: CaseState) -> str:
    run, clues = state.failed, state.clues
    if run is None or run.failure is None:
        return ""
    diagnosed = state.steps.diagnose.result
    node = diagnosed.diagnosis.node if diagnosed else None
    others = ", ".join(dict.fromkeys(each.type for each in node.together_with)) if node else ""
    company = f", together with {others}" if others else ""
    blame = [f"Operator {clues.operator}{company}."] if clues.operator else []
    rule = diagnosed.diagnosis.rule if diagnosed else None
    if rule and rule.at_fault:
        blame.append(f"Dlight rule {rule}.")
    elif clues.culprit:
        blame.append(f"Pass {clues.culprit}.")
    elif rule:
        blame.append(f"Goes away without the dlight rule {rule}.")
    elif clues.suspects:
        blame.append(f"Goes away if {clues.suspects[0]} is disabled.")
    reply = state.steps.reply.result
    message = (reply and reply.failure) or run.failure.message
    return " ".join([*blame, *briefly(message).split()])


def per_release(runs: Sequence[Run]) -> tuple[Run, ...]:
    """Oldest first, as `run --repeat` would have given them."""
    by_version: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_version[run.tvm.label].append(run)

    def merged(own: list[Run]) -> Run:
        return replace(
            representative_run(own),
            runs=sum(run.runs for run in own),
            reproduced_runs=sum(run.reproduced_runs for run in own),
            seconds=round(sum(run.seconds for run in own), 3),
        )

    return tuple(merged(by_version[each]) for each in sorted(by_version, key=version_order))
