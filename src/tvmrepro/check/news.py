"""A run set against its expectation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path

from tvmrepro.check.expectation import SHOULD_PASS, Expectation, describes_a_bug, expectation
from tvmrepro.check.parts import WHOLE, State, parts_of, seen_in
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.findings import Operator
from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import KERNELS_NOT_RUN, Verdict


class Status(str, Enum):
    NEWLY_FIXED = "newly-fixed"
    REGRESSED = "regressed"
    FAILING = "failing"
    FAILING_DIFFERENTLY = "failing-differently"
    NO_LONGER_RUNS = "no-longer-runs"
    ERROR = "error"
    UNCONFIRMED = "unconfirmed"
    STILL_FAILING = "still-failing"
    AS_RECORDED = "as-recorded"
    SKIPPED = "skipped"

    @property
    def is_news(self) -> bool:
        quiet = (Status.UNCONFIRMED, Status.STILL_FAILING, Status.AS_RECORDED, Status.SKIPPED)
        return self not in (Status.ERROR, *quiet)

    @property
    def words(self) -> str:
        return self.value.replace("-", " ")


_CHANGES = {
    Verdict.PASSED: Status.NEWLY_FIXED,
    Verdict.REPRODUCED: Status.REGRESSED,
    Verdict.OTHER_FAILURE: Status.FAILING_DIFFERENTLY,
}
_SHOULD_PASS = {
    State.PASSES: Status.AS_RECORDED,
    State.FAILS: Status.FAILING,
    State.STALE: Status.FAILING,
    State.UNKNOWN: Status.SKIPPED,
    State.ERROR: Status.ERROR,
}


@dataclass(frozen=True)
class Checked:
    recipe: Recipe
    run: Run
    expected: Expectation
    status: Status
    log: str = ""
    """The end of it, for news and errors only."""
    before: Run | None = None
    """On the old TVM, where two are compared."""
    operator: Operator | None = None

    @property
    def words(self) -> str:
        return self.status.words + (f" at {self.operator}" if self.operator else "")

    def document(self) -> dict[str, object]:
        return self.run.document() | {
            "status": self.status.value,
            "expected": sorted(verdict.value for verdict in self.expected.verdicts),
            "basis": self.expected.basis,
            "before": self.before and self.before.document(),
            "operator": self.operator and asdict(self.operator),
        }


@dataclass(frozen=True)
class Checkup:
    results: tuple[Checked, ...]
    junit: Path | None = None
    markdown: Path | None = None
    """Where the reports were written."""

    def document(self) -> dict[str, object]:
        return {
            "summary": self.headline,
            "news": [each.document() for each in self.news],
            "results": [each.document() for each in self.results],
        }

    @property
    def news(self) -> list[Checked]:
        return [each for each in self.results if each.status.is_news]

    @property
    def errors(self) -> list[Checked]:
        return [each for each in self.results if each.status is Status.ERROR]

    @property
    def unconfirmed(self) -> list[Checked]:
        return [each for each in self.results if each.status is Status.UNCONFIRMED]

    @property
    def headline(self) -> str:
        counts = Counter(each.status for each in self.results)
        if self.news:
            lead = "News"
        elif self.errors:
            lead = "Incomplete"
        else:
            lead = "No news" if counts.keys() - {Status.SKIPPED} else "Nothing was checked"
        parts = [f"{counts[status]} {status.words}" for status in Status if counts[status]]
        not_run = f" {KERNELS_NOT_RUN}." * any(each.run.kernels for each in self.results)
        return f"{lead}{_on(self.results)}: {', '.join(parts) or 'no recipes'}.{not_run}"


def against_record(subject: Subject, run: Run) -> dict[str, Checked]:
    """On one TVM, by part."""
    recipe = subject.recipe
    if describes_a_bug(recipe.header) or not (subject.model or subject.under_pytest or run.tests):
        return {WHOLE: compare(recipe, run)}
    parts = {part: seen_in(run, part) for part in parts_of(run)}
    return {
        part: Checked(recipe, seen.run, SHOULD_PASS, _SHOULD_PASS[seen.state])
        for part, seen in parts.items()
    }


def compare(recipe: Recipe, run: Run) -> Checked:
    expected = expectation(recipe.header, run.tvm)
    return Checked(recipe, run, expected, _status(run, expected))


def _status(run: Run, expected: Expectation) -> Status:
    if run.verdict is Verdict.ERROR:
        return Status.ERROR
    if run.verdict is Verdict.UNCHECKED:
        return Status.SKIPPED
    if run.verdict is Verdict.NOT_APPLICABLE:
        # A need that the header declares is not news. An API that has gone from under it is.
        stale = run.failure is not None and expected.has_run
        return Status.NO_LONGER_RUNS if stale else Status.SKIPPED
    return Status.AS_RECORDED if run.verdict in expected.verdicts else _CHANGES[run.verdict]


def _on(results: Sequence[Checked]) -> str:
    old = _labels(each.before for each in results)
    new = _labels(each.run for each in results if not each.before or each.run.id != each.before.id)
    return f" on TVM {new}" * bool(new) + f" against {old}" * bool(old)


def _labels(runs: Iterable[Run | None]) -> str:
    return ", ".join(dict.fromkeys(r.tvm.label for r in runs if r and r.tvm.kind != "none"))
