"""A run set against its expectation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from tvmrepro.check.expectation import Expectation, expectation
from tvmrepro.recipe.model import Recipe
from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import KERNELS_NOT_RUN, Verdict


class Status(str, Enum):
    NEWLY_FIXED = "newly-fixed"
    REGRESSED = "regressed"
    FAILING_DIFFERENTLY = "failing-differently"
    NO_LONGER_RUNS = "no-longer-runs"
    ERROR = "error"
    AS_RECORDED = "as-recorded"
    SKIPPED = "skipped"

    @property
    def is_news(self) -> bool:
        return self not in (Status.ERROR, Status.AS_RECORDED, Status.SKIPPED)

    @property
    def words(self) -> str:
        return self.value.replace("-", " ")


_CHANGES = {
    Verdict.PASSED: Status.NEWLY_FIXED,
    Verdict.REPRODUCED: Status.REGRESSED,
    Verdict.OTHER_FAILURE: Status.FAILING_DIFFERENTLY,
}


@dataclass(frozen=True)
class Checked:
    recipe: Recipe
    run: Run
    expected: Expectation
    status: Status
    log: str = ""
    """The end of it, for news and errors only."""

    def document(self) -> dict[str, object]:
        return self.run.document() | {
            "status": self.status.value,
            "expected": sorted(verdict.value for verdict in self.expected.verdicts),
            "basis": self.expected.basis,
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
    def headline(self) -> str:
        counts = Counter(each.status for each in self.results)
        if self.news:
            lead = "News"
        elif self.errors:
            lead = "Incomplete"
        else:
            lead = "No news" if counts[Status.AS_RECORDED] else "Nothing was checked"
        parts = [f"{counts[status]} {status.words}" for status in Status if counts[status]]
        not_run = f" {KERNELS_NOT_RUN}." * any(each.run.kernels for each in self.results)
        return f"{lead}{_on(self.results)}: {', '.join(parts) or 'no recipes'}.{not_run}"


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
    labels = dict.fromkeys(each.run.tvm.label for each in results if each.run.tvm.kind != "none")
    return f" on TVM {', '.join(labels)}" if labels else ""
