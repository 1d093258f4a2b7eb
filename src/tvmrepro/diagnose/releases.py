"""How each blocker stands on the other releases. Its runs are stored, and `report` counts them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from tvmrepro.diagnose.parts import Parts
from tvmrepro.errors import TvmreproError
from tvmrepro.execute.runner import run_case
from tvmrepro.execute.tests import Execution
from tvmrepro.guest.models.request import Check, Subgraph, arguments_for, with_names
from tvmrepro.install.releases import list_releases
from tvmrepro.parallel import parallel_map
from tvmrepro.progress import Progress, silent
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.blockers import Blocker, Part, ReleaseStatus
from tvmrepro.records.index import runs_of
from tvmrepro.records.next_runs import landmarks, next_runs
from tvmrepro.records.runs import Requester, Run
from tvmrepro.records.standing import Standing, standing_of, version_order
from tvmrepro.repeats import Policy
from tvmrepro.subgraphs.chosen import subject_for
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.fingerprint import Strictness, failed_alike
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Failure, Outcome, Verdict
from tvmrepro.verdict.refusals import missing_feature

_SERIES = 3
_SECONDS_FOR_A_REPEAT = 20.0


def usual_releases(parts: Parts) -> tuple[str, ...]:
    """One of each of the newest series, and the diagnosed TVM for its own."""
    case = parts.baseline.case
    if case.device.remote:  # Its server has one TVM.
        return ()
    try:
        published = [each.version for each in list_releases(parts.context.settings) if each.final]
    except TvmreproError as error:
        parts.warnings.append(f"No other release was tried. {error.message}")
        return ()
    own = filter(None, [case.install.identity.release])
    newest = landmarks(published)
    by_series = {version_order(each).release[:2]: each for each in (*newest[-_SERIES:], *own)}
    return tuple(sorted({*by_series.values(), *newest[-1:]}, key=version_order))


def on_releases(
    parts: Parts, whole: Trial, blockers: Sequence[Blocker], releases: Sequence[str], policy: Policy
) -> tuple[Blocker, ...]:
    """Each with its status, and with a larger part where only that shows a change."""
    subject, found = parts.baseline.case.subject, list[Blocker]()
    cut = {name for each in blockers for name in each.cut}
    choices = [[(index, each.part)] for index, each in enumerate(blockers)]
    for own, blocker in zip(choices, blockers, strict=True):
        if wider := _with_its_sizes(parts, whole, blocker, parts.trials[own[0][0]], cut):
            own.append((len(parts.trials), wider[0]))
            parts.trials = (*parts.trials, wider[1])
    for own, blocker in zip(choices, blockers, strict=True):
        surveys = {
            part: _Survey(parts, subject_for(subject, part), index, blocker.failure, blocker.type)
            for index, part in own
        }
        passing = {part: each.passing(releases) for part, each in surveys.items()}
        part = max(passing, key=passing.__getitem__)
        found.append(replace(blocker, part=part, releases=surveys[part].status(releases, policy)))
    # A release that has none of them may have blockers of its own.
    healthy = set.intersection(*(set(each.releases.passing) for each in found if each.releases))
    for release in sorted(healthy, key=version_order)[-1:]:
        _Survey(parts, subject, None, parts.baseline.failure, "the whole model").passing([release])
    return tuple(found)


def _with_its_sizes(
    parts: Parts, whole: Trial, blocker: Blocker, small: Trial, cut: Collection[str]
) -> tuple[Part, Trial] | None:
    """Its part with the shape arithmetic that feeds it, if that fails alike.

    The smallest part gets such results as tensors. Another release may have kept them symbolic,
    so that it runs the model, and fails on the part all the same.
    """
    nodes, places = whole.reply.nodes, set(blocker.part.places)
    sound = {place for place in whole.reply.foldable if nodes[place].name not in cut}
    pending = list(places)
    while pending:
        more = sound.intersection(nodes[pending.pop()].feeders) - places
        places, pending = places | more, [*pending, *more]
    if small.failure is None or len(places) == len(blocker.part.places):
        return None
    part = replace(blocker.part, places=tuple(sorted(places)))
    task = Check(Subgraph(with_names(whole.model, part.named), part.places, part.other_size))
    trial = SubgraphTrials(parts.baseline, silent).perform(task, patient=True)
    alike = trial.failure and small.fingerprint.matches(trial.fingerprint, Strictness.SUBGRAPH)
    return (part, trial) if alike else None


class _Survey:
    """The runs of one subject: a blocker's part, or with no `index` the whole model."""

    def __init__(
        self, parts: Parts, subject: Subject, index: int | None, failure: Failure | None, name: str
    ) -> None:
        """With no `failure`, what is looked for is that TVM does not support it."""
        self._parts, self._subject, self._index, self._failure = parts, subject, index, failure
        self._name = name
        wanted = subject.key, parts.baseline.case.device.name, JUDGE
        self._runs = [
            self._as_counted(run)
            for run in runs_of(subject.recipe.hash)
            if (run.subject_key, run.asked_device, run.judge) == wanted
            and run.origin.surveys
            and (run.verdict.conclusive or run.origin is Requester.FOLLOW_UP)
            and run.verdict is not Verdict.ERROR
        ]

    def passing(self, releases: Sequence[str]) -> list[bool]:
        """On each, the newest first. It is run once where it has not been."""
        baseline = self._parts.baseline
        for release in (each for each in releases if not self._ran_on(each)):
            if self._index is not None and release == baseline.case.install.identity.release:
                self._record(release, [self._parts.trials[self._index].outcome], forked=True)
            else:
                self._run(release, 1, forked=baseline.forks_fail_alike)
        return [each in standing_of(self._runs).where("passes") for each in reversed(releases)]

    def status(self, releases: Sequence[str], policy: Policy) -> ReleaseStatus:
        # What a frontend supports does not vary, and a build that is no release has no status.
        is_release = self._parts.baseline.case.install.identity.release is not None
        if self._failure and is_release:
            self._repeat([each for each in releases if self._ran_on(each)], policy)
        found = self._standing(policy)
        status = found.status if self._failure else found.apparent
        passing, other = found.where("passes"), found.where("other")
        return ReleaseStatus(
            status if is_release else "undecided", found.where("fails"), passing, other
        )

    def _ran_on(self, release: str) -> bool:
        return any(run.tvm.release == release for run in self._runs)

    def _repeat(self, releases: Sequence[str], policy: Policy) -> None:
        assert self._failure is not None
        may_fork = self._parts.baseline.forks_fail_alike
        # As for a baseline: only a wrong result is apt to come of what a fork shares.
        steady = may_fork and self._failure.kind != "wrong-result"
        passed = [run.seconds / run.runs for run in self._runs if run.verdict is Verdict.PASSED]
        if min(passed, default=0) > _SECONDS_FOR_A_REPEAT:
            return
        while wanted := next_runs(self._runs, releases, releases, policy, may_fork=may_fork):
            fails, before = self._standing(policy).where("fails"), len(self._runs)
            for (release, forks), count in Counter(wanted).items():
                forked = bool(forks) or (steady and release in fails)
                self._run(release, forks or count, forked=forked)
            if len(self._runs) == before:
                return

    def _standing(self, policy: Policy) -> Standing:
        return standing_of(self._runs, policy=policy)

    def _run(self, release: str, count: int, *, forked: bool) -> None:
        server = self._parts.on(release)
        if server is None:
            return
        baseline = replace(server.baseline, forks_fail_alike=forked)
        extra = {}
        if self._index is not None:
            # The subject's own script would cut the part out of the whole model each time.
            task = arguments_for(Check(server.parts[self._index]))
            extra = {"arguments": (*task, *self._subject.model_flags)}
        doing = Progress(f"Trying {self._name} on TVM {release}", f"{count} runs" * (count > 1))
        self._parts.context.notify(doing)
        execute = partial(baseline.execute, baseline.case)
        self._record(release, parallel_map(execute, [extra] * count, baseline.jobs), forked=forked)

    def _record(self, release: str, outcomes: Sequence[Outcome], *, forked: bool) -> None:
        """One record for each verdict among them."""
        server = self._parts.on(release)
        assert server is not None
        case = replace(server.baseline.case, subject=self._subject)
        verdicts = [case.judge(each, self._failure).verdict for each in outcomes]
        for verdict, count in Counter(verdicts).items():
            options = replace(
                self._parts.options,
                repeat=count,
                reference=self._failure,
                among_others=True,
                forked=forked,
                origin=Requester.FOLLOW_UP,
            )
            done = replace(outcomes[verdicts.index(verdict)], files_read=())
            assert isinstance(done, Execution)
            self._runs.append(self._as_counted(run_case(case, options, done=done).run))

    def _as_counted(self, run: Run) -> Run:
        """Only the blocker's own failure counts as one."""
        if self._failure is None and run.verdict is Verdict.NOT_APPLICABLE:
            lacks = missing_feature(Failure("exception", run.cause))
            return replace(run, verdict=Verdict.REPRODUCED) if lacks else run
        if run.verdict is Verdict.REPRODUCED and not failed_alike(self._failure, run.failure):
            return replace(run, verdict=Verdict.OTHER_FAILURE)
        return run
