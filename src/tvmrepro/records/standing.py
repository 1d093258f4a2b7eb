"""How a bug stands across TVM's releases: the answer that a draft opens with. Pure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from tvmrepro.records.runs import Run
from tvmrepro.repeats import NONE, STATUS_POLICY, Policy, Tally
from tvmrepro.verdict.model import KERNELS_NOT_RUN, Verdict, got_past

Status = Literal["fails", "regressed", "fixed", "not-seen", "undecided"]
ReleaseResult = Literal["fails", "passes", "too-few-runs", "other", "unchecked", "cannot-run"]
"""`too-few-runs` is a pass that proves nothing, because the failure shows only sometimes."""

_UNCLEAR: dict[ReleaseResult, str] = {
    "other": "On {} the script fails in another way.",
    "too-few-runs": "On {} it passed, but in too few runs to rule out this intermittent failure.",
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
    forked: int = 0
    """Of those that passed."""

    def plus(self, run: Run, *, is_the_bug: bool) -> RunCount:
        if run.verdict in _NOT_RUN:
            return self
        counted = replace(self, total=self.total + run.runs)
        if run.verdict is Verdict.PASSED:
            forked = self.forked + run.runs * run.forked
            return replace(counted, passed=self.passed + run.runs, forked=forked)
        if is_the_bug:
            return replace(counted, same=self.same + (run.reproduced_runs or 1))
        return replace(counted, other=self.other + (run.verdict is not Verdict.UNCHECKED))

    @property
    def tally(self) -> Tally:
        """Of fresh processes."""
        passes = self.total - self.same - self.other if self.same else self.passed
        return Tally(self.same, passes - self.forked)

    @property
    def result(self) -> ReleaseResult:
        if self.same or self.other or self.passed:
            return "fails" if self.same else "other" if self.other else "passes"
        return "unchecked" if self.total else "cannot-run"


class Shortfall(NamedTuple):
    """More passes that a release needs."""

    release: str
    passes: int
    forks_will_do: bool = False


@dataclass(frozen=True)
class Standing:
    releases: tuple[tuple[str, ReleaseResult], ...] = ()
    """Those that were tried, oldest first."""
    newest: str | None = None
    """The newest that there is, if that is known."""
    published: tuple[str, ...] = ()
    """All that there are, if that is known."""
    counts: tuple[RunCount, ...] = ()
    policy: Policy = STATUS_POLICY
    reported: str = ""
    """The version or commit that the report names."""
    kernels_not_run: bool = False

    def where(self, *results: ReleaseResult) -> tuple[str, ...]:
        return tuple(version for version, result in self.releases if result in results)

    @property
    def status(self) -> Status:
        """What the runs prove."""
        return "undecided" if self.shortfalls else self.apparent

    @cached_property
    def apparent(self) -> Status:
        """What they suggest, however few they are."""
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
    def is_open(self) -> bool:
        """Whether the last release that could run it shows the bug."""
        return self.apparent in ("fails", "regressed")

    @property
    def turn(self) -> tuple[str, str] | None:
        """The last change between failing and passing: the release before it, and the one after."""
        clear = [pair for pair in self.releases if pair[1] in ("fails", "passes")]
        for (before, then), (after, now) in zip(clear[-2::-1], clear[::-1], strict=False):
            if then != now:
                return before, after
        return None

    @property
    def failing(self) -> Tally:
        """The runs on all the releases that show the bug."""
        return _failing(self.counts)

    @property
    def shortfalls(self) -> list[Shortfall]:
        """What `apparent` lacks to be proven."""
        policy, failing, deciding = self.policy, self.failing, self._deciding
        if deciding is None:
            return []
        absence = policy.passes_for_absence
        if failing.flaky:
            # Each release then has its own chance to pass by luck.
            absence = change = max(2 * absence, policy.passes_for_change(failing))
        else:
            change = policy.passes_for_change(Tally(min(failing.failures, policy.steady_runs)))
        found = [
            Shortfall(version, change - self.count(version).tally.passes)
            for version in self.turn or ()
            if version in self.where("passes")
        ]
        missing = absence - self._passes_that_count(deciding)
        found.append(Shortfall(deciding, missing, policy.trusts_forks(failing)))
        return [each for each in found if each.passes > 0]

    def _passes_that_count(self, version: str) -> int:
        count = self.count(version)
        return count.passed if self.policy.trusts_forks(self.failing) else count.tally.passes

    @property
    def _deciding(self) -> str | None:
        """The release that `apparent` says is free of the bug."""
        if self.apparent == "regressed" and self.turn:
            return self.turn[0]
        is_gone = self.apparent in ("fixed", "not-seen")
        return self.where("passes", "too-few-runs")[-1] if is_gone else None

    def count(self, version: str) -> RunCount:
        return next((each for each in self.counts if each.tvm == version), RunCount(version, ""))

    @property
    def untried(self) -> str | None:
        """The newest release, if it was not tried."""
        tried = [version_order(version) for version, _ in self.releases]
        if self.newest and all(each < version_order(self.newest) for each in tried):
            return self.newest
        return None

    @property
    def probably_fixed(self) -> bool:
        """Whether it passes everywhere, and was reported on an older TVM that was not tried."""
        passing, reported = self.where("passes"), version_order(self.reported)
        if (
            self.apparent != "not-seen"
            or self.where("other", "unchecked")
            or "." not in self.reported
        ):
            return False
        return Version("0") < reported < version_order(passing[-1]) and not self.tried_reported

    @property
    def tried_reported(self) -> bool:
        """A post-release has its release's code, and a development version has not."""
        reported = version_order(self.reported)
        ran = (version_order(each) for each, result in self.releases if result != "cannot-run")
        return not reported.is_prerelease and any(
            Version(each.base_version) == Version(reported.base_version) for each in ran
        )

    @property
    def reason(self) -> str:
        return " ".join(self.sentences())

    def sentences(self, by: str = "", on: str = "", bisected: str | None = None) -> list[str]:
        """The answer first. `by` follows "Fixed in X" or "Regressed in X"; `on` names a device.

        `bisected` is the revision at which a bisection of the last change ended.
        """
        if not self.releases:
            return ["No release of TVM was tried."]
        if self.apparent in ("fixed", "regressed"):
            said = self._change(by, on, bisected)
        elif self.apparent == "not-seen":
            said = self._not_seen(on)
        elif self.apparent == "fails":
            failing = self.where("fails")
            still = "Still fails" if self._is_newest(failing[-1]) and failing[1:] else "Fails"
            older = f", as on {_listed(failing[:-1])}" if failing[1:] else ""
            said = [f"{still} on TVM {self._named(failing[-1:])}{on}{older}."]
        elif failing := self.where("fails"):
            said = [f"Fails on TVM {_listed(failing)}{on}, and may or may not be fixed since."]
        else:
            said = [f"Neither reproduced nor ruled out{on}."]
            passing = self.where("passes")
            said += [f"The script passes on TVM {_listed(passing)}."] if passing else []
        return [*said, *self._proof(), *self._caveats()]

    def _change(self, by: str, on: str, bisected: str | None) -> list[str]:
        assert self.turn is not None
        (before, after), status = self.turn, self.apparent
        clear = self.where("fails", "passes")
        since = self._named(clear[clear.index(after) :])
        if version_order(before) < version_order(bisected or "") < version_order(after):
            after = bisected or after
        at = "in or before" if self._has_gap(before, after) else "in"
        seems = f"Seems {'to have ' * (status == 'regressed')}{status}"
        headline = f"{seems if self.shortfalls else status.capitalize()} {at} TVM {after}{on}{by}."
        if status == "regressed":
            return [headline, f"The script passes on {before}, and fails on {since}."]
        failing = self._named(self.where("fails"))
        said = [headline, f"The script fails on {failing}, and passes on {since}."]
        earlier = clear[: clear.index(self.where("fails")[0])]
        return (
            [*said, f"It also passes on {_listed(earlier)}, before the bug."] if earlier else said
        )

    def _not_seen(self, on: str) -> list[str]:
        passes = f"the script passes on TVM {self._named(self.where('passes'))}"
        if self.probably_fixed:
            reported = version_order(self.reported)
            return [f"Probably fixed{on}: it was reported on {reported}, and {passes}."]
        also = ["That includes the reported version."] if self._passes_on_reported else []
        return [f"Not reproduced{on}: {passes}.", *also]

    @property
    def _passes_on_reported(self) -> bool:
        return version_order(self.reported) in map(version_order, self.where("passes"))

    def _proof(self) -> list[str]:
        """What the count of passes rules out, or fails to."""
        if self._deciding is None:
            return []
        version = self.shortfalls[-1].release if self.shortfalls else self._deciding
        passed = self.count(version).passed
        ran = f"On {version} it passed {passed} of {passed} runs"
        if self.shortfalls:
            ran = f"On {version} it was run only once" if passed == 1 else ran
            return [f"{ran}, which does not rule out an intermittent bug."]
        return [f"{ran}, which {self.policy.rules_out(self._passes_that_count(version))}."]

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
        if self.kernels_not_run:
            said.append(f"{KERNELS_NOT_RUN}.")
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
    policy: Policy = STATUS_POLICY,
    reported: str = "",
) -> Standing:
    """From the runs of one subject on one device. Only releases as they were published count."""
    counts: dict[str, RunCount] = {}
    runs = list(runs)
    bugs = [run.failure for run in runs if run.failure and is_the_bug(run)]
    runs = [replace(x, verdict=Verdict.PASSED) if got_past(x.rule, *bugs) else x for x in runs]
    for run in runs:
        if version := run.tvm.release:
            count = counts.get(version, RunCount(version, run.device))
            counts[version] = count.plus(run, is_the_bug=is_the_bug(run))
    failing = _failing(counts.values())
    needed = policy.passes_for_change(failing) if failing.flaky else 0

    def result(count: RunCount) -> ReleaseResult:
        too_few = count.result == "passes" and count.tally.passes < needed
        return "too-few-runs" if too_few else count.result

    seen = tuple((each, result(counts[each])) for each in sorted(counts, key=version_order))
    not_run = any(run.kernels for run in runs)
    return Standing(seen, newest, tuple(published), (*counts.values(),), policy, reported, not_run)


def _failing(counts: Iterable[RunCount]) -> Tally:
    return reduce(Tally.plus, (count.tally for count in counts if count.same), NONE)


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
