"""How a bug stands across TVM's releases: the answer that a draft opens with. Pure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import InvalidVersion, Version

from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import Verdict

Status = Literal["fails", "regressed", "fixed", "not-seen", "undecided"]
ReleaseResult = Literal["fails", "passes", "too-few-runs", "other", "unchecked", "cannot-run"]
"""`too-few-runs` is a pass that proves nothing, because the failure is rare."""

_DOUBT = 0.05
_UNCLEAR: dict[ReleaseResult, str] = {
    "other": "On {} the script fails in another way.",
    "too-few-runs": "On {} it passed, but in too few runs for so rare a failure.",
    "unchecked": "On {} it runs, but nothing checks its result.",
    "cannot-run": "It could not be run on {}.",
}
_NOT_RUN = (Verdict.NOT_APPLICABLE, Verdict.ERROR)


@dataclass(frozen=True)
class RunCount:
    """The runs on one TVM and device."""

    tvm: str
    device: str
    same: int = 0
    passed: int = 0
    other: int = 0
    total: int = 0
    """Zero where the script could not run."""

    def plus(self, run: Run, *, is_the_bug: bool) -> RunCount:
        if run.verdict in _NOT_RUN:
            return self
        counted = replace(self, total=self.total + run.runs)
        if run.verdict is Verdict.PASSED:
            return replace(counted, passed=self.passed + run.runs)
        if is_the_bug:
            return replace(counted, same=self.same + (run.reproduced_runs or 1))
        return replace(counted, other=self.other + (run.verdict is not Verdict.UNCHECKED))

    @property
    def result(self) -> ReleaseResult:
        if self.same or self.other or self.passed:
            return "fails" if self.same else "other" if self.other else "passes"
        return "unchecked" if self.total else "cannot-run"


@dataclass(frozen=True)
class Standing:
    releases: tuple[tuple[str, ReleaseResult], ...] = ()
    """Those that were tried, oldest first."""
    newest: str | None = None
    """The newest that there is, if that is known."""
    published: tuple[str, ...] = ()
    """All that there are, if that is known."""

    def where(self, *results: ReleaseResult) -> tuple[str, ...]:
        return tuple(version for version, result in self.releases if result in results)

    @property
    def status(self) -> Status:
        ran = [result for _, result in self.releases if result != "cannot-run"]
        clear = [result for result in ran if result in ("fails", "passes")]
        if "fails" in clear and clear[-1] == "passes":
            return "fixed"
        if not clear or ran[-1] != clear[-1]:
            return "undecided"
        if "fails" not in clear:
            return "not-seen"
        return "regressed" if "passes" in clear else "fails"

    @property
    def last_change(self) -> tuple[str, str] | None:
        """The last change between failing and passing: the release before it, and the one after."""
        clear = [pair for pair in self.releases if pair[1] in ("fails", "passes")]
        for (before, then), (after, now) in zip(clear[-2::-1], clear[::-1], strict=False):
            if then != now:
                return before, after
        return None

    @property
    def untried(self) -> str | None:
        """The newest release, if it was not tried."""
        tried = [version_order(version) for version, _ in self.releases]
        if self.newest and all(each < version_order(self.newest) for each in tried):
            return self.newest
        return None

    @property
    def reason(self) -> str:
        return " ".join(self.sentences())

    def sentences(self, by: str = "", on: str = "") -> list[str]:
        """The answer first. `by` follows "Fixed in X" or "Regressed in X"; `on` names a device."""
        if not self.releases:
            return ["No release of TVM was tried."]
        failing, passing, status = self.where("fails"), self.where("passes"), self.status
        before, after = self.last_change or ("", "")
        later = [v for v, _ in self.releases if after and version_order(v) >= version_order(after)]
        since = [version for version in later if version in (*failing, *passing)]
        at = "in or before" if after and self._has_gap(before, after) else "in"
        if status == "fixed":
            said = [
                f"Fixed {at} TVM {after}{on}{by}.",
                f"The script fails on {self._named(failing)}, and passes on {self._named(since)}.",
            ]
        elif status == "regressed":
            said = [
                f"Regressed {at} TVM {after}{on}{by}.",
                f"The script passes on {before}, and fails on {self._named(since)}.",
            ]
        elif status == "fails":
            still = "Still fails" if self._is_newest(failing[-1]) and failing[1:] else "Fails"
            older = f", as on {_listed(failing[:-1])}" if failing[1:] else ""
            said = [f"{still} on TVM {self._named(failing[-1:])}{on}{older}."]
        elif status == "not-seen":
            said = [f"Not reproduced{on}: the script passes on TVM {self._named(passing)}."]
        elif failing:
            said = [f"Fails on TVM {_listed(failing)}{on}; whether it is fixed could not be told."]
        else:
            said = [f"Neither reproduced nor ruled out{on}."]
            said += [f"The script passes on TVM {_listed(passing)}."] if passing else []
        return [*said, *self._caveats()]

    def overview(self) -> list[str]:
        """To follow an answer that is about some other TVM, such as a commit."""
        seen = [
            f"{verb} on {self._named(versions)}"
            for verb in ("fails", "passes")
            if (versions := self.where(verb))
        ]
        said = [f"Of the releases, it {', and '.join(seen)}."] if seen else []
        return [*said, *self._caveats()] if self.releases or self.newest else self.sentences()

    def _caveats(self) -> list[str]:
        said = [
            text.format(self._named(versions))
            for result, text in _UNCLEAR.items()
            if (versions := self.where(result))
        ]
        if self.untried:
            said.append(f"The newest release, {self.untried}, was not tried.")
        elif not self.newest:
            said.append("A newer release, if there is one, was not tried.")
        return said

    def document(self) -> dict[str, object]:
        return {
            "status": self.status,
            "reason": self.reason,
            "failing": self.where("fails"),
            "passing": self.where("passes"),
            "newest": self.newest,
        }

    def _has_gap(self, before: str, after: str) -> bool:
        """Whether a release in between, untried or unclear, may already have had the change."""
        first, last = (version_order(each).release for each in (before, after))
        others = (*self.published, *dict(self.releases))
        return any(first < version_order(each).release < last for each in others)

    def _is_newest(self, version: str) -> bool:
        return self.newest is not None and version_order(version) == version_order(self.newest)

    def _named(self, versions: Sequence[str]) -> str:
        return _listed(versions) + (" (the newest release)" * self._is_newest(versions[-1]))


def standing_of(
    runs: Iterable[Run],
    newest: str | None = None,
    is_the_bug: Callable[[Run], bool] = lambda run: run.verdict is Verdict.REPRODUCED,
    published: Iterable[str] = (),
) -> Standing:
    """From the runs of one subject on one device. Only releases as they were published count."""
    counts: dict[str, RunCount] = {}
    for run in runs:
        if version := run.tvm.release:
            count = counts.get(version, RunCount(version, run.device))
            counts[version] = count.plus(run, is_the_bug=is_the_bug(run))
    failing = [count for count in counts.values() if count.same]
    rate = sum(c.same for c in failing) / sum(c.total for c in failing) if failing else 1.0

    def result(count: RunCount) -> ReleaseResult:
        too_few = count.result == "passes" and (1 - min(rate, 1)) ** count.passed > _DOUBT
        return "too-few-runs" if too_few else count.result

    seen = tuple((each, result(counts[each])) for each in sorted(counts, key=version_order))
    return Standing(seen, newest, tuple(published))


def representative_run(runs: Iterable[Run]) -> Run:
    """The one to draft from: the newest TVM that shows the bug, else the newest that could run."""
    runs = sorted(runs, key=lambda run: (version_order(run.tvm.version or ""), run.id))
    ran = [run for run in runs if run.verdict not in _NOT_RUN]
    failing = [run for run in ran if run.verdict is Verdict.REPRODUCED]
    started = [run for run in runs if run.verdict is not Verdict.ERROR]
    return (failing or ran or started or runs)[-1]


def version_order(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        return Version("0")


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
