"""The `Tester` for this machine. It stores each run as it ends and caches each build."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tvmrepro.bisect import state
from tvmrepro.bisect.coverage import reached_by
from tvmrepro.bisect.tester import (
    Cost,
    Farm,
    Observation,
    OutOfBuilds,
    Reached,
    SetupBroken,
    Untestable,
    stopped_at,
)
from tvmrepro.errors import BuildFailed, InstallError, TvmreproError, UsageError
from tvmrepro.execute.case import Case, RunOptions, limits_for, resolve_case
from tvmrepro.execute.devices import Device, placement_key
from tvmrepro.execute.runner import Result, run_subject
from tvmrepro.install import wheels
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Install, Needs, UnsuitablePython
from tvmrepro.install.patched import package_of, with_python_patches
from tvmrepro.install.patching import DoesNotFit, fitting, parent_folders
from tvmrepro.install.probe import ProbeFailed
from tvmrepro.install.revision import Patch, Revision
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import reuse
from tvmrepro.records.index import runs_of
from tvmrepro.records.runs import Requester, Run
from tvmrepro.settings import Context
from tvmrepro.store.files import fingerprint_file
from tvmrepro.verdict.judge import JUDGE
from tvmrepro.verdict.model import Category, Failure

UNTESTABLE = (BuildFailed, DoesNotFit, ProbeFailed, UnsuitablePython)
"""The errors that are a revision's own."""


def in_words(error: TvmreproError) -> str:
    return f"{error.message} ({error.hint})"


def edited(path: str) -> SetupBroken:
    return SetupBroken(
        f"{path} changed during the search, so its verdicts would not compare.",
        "run the same command: it judges the builds again, and makes none twice",
    )


class LocalTester:
    farm: Farm | None = None

    def __init__(
        self,
        subject: Subject,
        device: Device,
        commits: Commits,
        context: Context,
        options: RunOptions,
        since: str = "",
        oldest_judge: int = JUDGE,
        *,
        max_builds: int | None = None,
    ) -> None:
        """Runs with ids before `since` are forgotten."""
        self._subject, self._device, self._commits = subject, device, commits
        self._context, self._options = context, options
        self._max_builds = max_builds
        self.built: list[Revision] = []
        self.files_read: set[str] = set()
        """The user's files that the runs behind its observations opened."""
        self._current: tuple[Revision, Install] | None = None
        self._cases: dict[Revision, Case] = {}
        self._inputs = self._fingerprint_inputs()
        now = reuse.Conditions(
            subject,
            device.name,
            limits_for(subject.recipe, context.settings, options),
            options.port,
            placement_key(device.request(context.settings)) if device.remote else None,
            bool(context.settings.sandbox),
            oldest_judge,
        )
        self._stored: dict[Revision, list[Run]] = defaultdict(list)
        disowned = state.disowned_runs(subject.recipe.hash)
        for run in reversed([run for run in runs_of(subject.recipe.hash) if run.id >= since]):
            if (
                run.id not in disowned
                and reuse.stands(run, now)
                and (revision := _revision_of(run))
            ):
                self._stored[revision].append(run)

    def can_build(self) -> bool:
        self._context.settings.require_trust("build-cmd")
        return bool(self._context.settings.build_cmd)

    def require_builds(self) -> None:
        self._commits.require_command()

    def costs(self, revisions: Sequence[Revision], builds: Sequence[Hashable]) -> list[Cost]:
        commits = [revision.name for revision in revisions if not revision.is_release]
        known: dict[Hashable, Cost] = {}
        if commits:
            found = self._commits.known_builds(commits[0], commits[-1])
            for build, (seconds, worked) in found.items():
                known[build] = Cost("ready" if worked else "broken", seconds)
        free, unbuilt = Cost("ready"), Cost("needed")
        pairs = zip(revisions, builds, strict=True)
        return [free if each.is_release else known.get(build, unbuilt) for each, build in pairs]

    def remembered(self) -> list[Revision]:
        """Nothing under the user's own patches, which stored runs did not have."""
        return [] if self._options.patches else list(self._stored)

    def recall(self, revision: Revision) -> list[Observation]:
        stored = self._stored.get(revision, [])
        if stored and revision.is_release:
            try:
                key = self._install(revision).identity.key
            except (InstallError, UsageError):
                return []  # Testing it will say why.
            stored = [run for run in stored if run.tvm.key == key]
        else:
            stored = list(filter(self._has_todays_build, stored))
        return list(map(self._observe, stored))

    def _has_todays_build(self, run: Run) -> bool:
        if run.worker:
            return self._commits.built_alike(run.tvm, run.id)
        return self._commits.stands_behind(run.tvm, run.python, run.id)

    def forget(self, observations: Sequence[Observation]) -> None:
        ids = {seen.run_id for seen in observations if seen.run_id}
        state.disown_runs(self._subject.recipe.hash, ids)

    def test(self, revision: Revision, reference: Failure | None) -> Observation | Untestable:
        try:
            return self._observe_fresh(self.run(revision, reference))
        except UNTESTABLE as error:
            return Untestable(in_words(error))

    def _observe_fresh(self, result: Result) -> Observation:
        started = result.judgement.category is not Category.SET_UP
        return replace(self._observe(result.run), started=started)

    def run(self, revision: Revision, reference: Failure | None) -> Result:
        install = self._install(revision)
        for path, then in self._inputs.items():
            if fingerprint_file(path) != then:
                raise edited(path)
        self._context.notify(f"Running {self._subject.recipe.name} on {revision.label}")
        options = replace(self._options, repeat=1, reference=reference)
        if revision.patches:  # Drafts leave these out of their table of versions.
            options = replace(options, origin=Requester.BISECT_PATCHES)
        result = run_subject(self._subject, install, self._device, self._context, options)
        if result.unsaved:
            raise result.unsaved
        if result.judgement.category is Category.DISK_FULL:
            raise stopped_at(revision, result.judgement.reason, "free some space", result.run.id)
        self.files_read.update(result.run.files_read)
        self._inputs = self._fingerprint_inputs()  # What the script itself changed is no edit.
        return result

    def reached(self, release: Revision) -> Reached:
        self._context.notify(f"Noting the code that it runs on {release.label}")
        return reached_by(self._case_on(release))

    def fitting(self, release: Revision, patches: Sequence[Patch]) -> tuple[Patch, ...]:
        package, fit = package_of(self._case_on(release).install), []
        with fitting(package, release.label, self._commits.repository) as wheel:
            for patch in patches:
                with suppress(DoesNotFit):
                    wheel.add(patch)
                    fit.append(patch)
        return tuple(fit)

    def parent_folders(self, release: Revision, patch: Patch) -> Patch | None:
        package = package_of(self._case_on(release).install)
        return parent_folders(package, patch, self._commits.repository)

    def _case_on(self, release: Revision) -> Case:
        if release not in self._cases:
            given = (self._stock(release), self._device, self._context, self._options)
            self._cases[release] = resolve_case(self._subject, *given)
        return self._cases[release]

    def _fingerprint_inputs(self) -> dict[str, str]:
        homes = self._subject.homes
        near = [path for path in self.files_read if any(map(Path(path).is_relative_to, homes))]
        paths = {*near, *map(str, self._subject.named.files)}
        return {path: fingerprint_file(path) for path in paths}

    def _observe(self, run: Run) -> Observation:
        self.files_read.update(run.files_read)
        seen = (run.verdict, run.reason, run.failure, run.runs, run.reproduced_runs, run.seconds)
        machine = run.worker.site if run.worker else ""
        observed = Observation(*seen, run.id, machine=machine, hint=run.hint, rule=run.rule)
        return replace(observed, kernels_not_run=bool(run.kernels))

    def is_ready(self, revision: Revision) -> bool:
        return revision.is_release or self._commits.is_built(revision.name)

    def _install(self, revision: Revision) -> Install:
        if self._current is None or self._current[0] != revision:
            self._current = None  # Lets go of its cache entries.
            self._current = (revision, self._obtain(revision))
        return self._current[1]

    def _obtain(self, revision: Revision) -> Install:
        stock = self._stock(revision)
        if patches := (*self._options.patches, *revision.patches):
            return with_python_patches(stock, patches, self._commits, self._context)
        return stock

    def _stock(self, revision: Revision) -> Install:
        if revision.is_release:
            needs = Needs.of(self._subject.recipe, self._device.kind)
            return wheels.release(revision.name, self._context, needs)
        spent = self._max_builds is not None and len(self.built) >= self._max_builds
        if spent and not self.is_ready(revision):
            raise OutOfBuilds
        before = self._commits.builds
        try:
            return self._commits.install(revision.name)
        finally:
            self.built += [revision] * (self._commits.builds - before)


def _revision_of(run: Run) -> Revision | None:
    tvm = run.tvm
    if tvm.patches:
        return None
    if tvm.kind == "release" and tvm.release:
        return Revision("release", tvm.release)
    return Revision("commit", tvm.commit) if tvm.kind == "commit" and tvm.commit else None
