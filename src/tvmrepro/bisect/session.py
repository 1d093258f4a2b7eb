"""A whole bisection: what the user asked, wired to a `Tester`, and its stored result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.bisect import state
from tvmrepro.bisect.bounds import find_end
from tvmrepro.bisect.by_patches import ByPatches
from tvmrepro.bisect.cluster_tester import ClusterTester
from tvmrepro.bisect.commit_search import Plan
from tvmrepro.bisect.conclusion import conclude
from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.local_tester import LocalTester
from tvmrepro.bisect.resume import SearchFlags, agree_on_builds, find_request, start_request
from tvmrepro.bisect.state import Request
from tvmrepro.bisect.strategy import Strategy
from tvmrepro.bisect.suspects import NO_LEADS, Leads
from tvmrepro.cluster.executor import ClusterExecutor
from tvmrepro.cluster.wire import Unreachable
from tvmrepro.errors import StoreError, UsageError
from tvmrepro.execute.case import RunOptions, require_confinable
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.strangers import context_after, context_for
from tvmrepro.executors import executor_for
from tvmrepro.git.repository import Repository
from tvmrepro.install.commits import Commits
from tvmrepro.install.model import Needs
from tvmrepro.install.releases import list_releases
from tvmrepro.install.revision import with_labels
from tvmrepro.install.spec import find_patches
from tvmrepro.progress import Notice, Notify, Progress, silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject, subject_of
from tvmrepro.records import findings
from tvmrepro.records.findings import Bisection
from tvmrepro.records.runs import Requester
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.settings import Context, Settings
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.judge import JUDGE


def bisect(
    recipe: str | Path | None = None,
    *,
    old: str | None = None,
    new: str | None = None,
    device: str | None = None,
    releases_only: bool = False,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    max_builds: int | None = None,
    dry_run: bool = False,
    reset: bool = False,
    rebuild: bool = False,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Bisection | Plan:
    """`tvmrepro bisect`. A `Plan` comes only from a `dry_run` that would go on to build."""
    context = Context.of(settings, notify)
    patches = find_patches(patch, revert, context)
    if compiled := next((each for each in patches if each.compiled), None):
        raise UsageError(
            f"{compiled.name} changes compiled code ({compiled.compiled[0]}), and bisect lays only "
            "Python over each revision.",
            "let the build command apply it",
        )
    flags = SearchFlags(old, new, device, releases_only, extras, patches)
    request = find_request(recipe, flags, context)
    context = _with_sandbox_decided(request, context)
    resumed = request if request.started and not reset else None
    if reset:
        state.finish(request)
        state.forget_verdicts(request.script_hash)
        if recipe is not None:
            request = start_request(recipe, flags, context.settings)
    if resumed:
        notify(f"Going on with the unfinished search for {request.name}")
    else:
        request = replace(request, since=state.reuse_since(request.script_hash), judge=JUDGE)
    request = replace(
        request,
        timeout=request.timeout if timeout is None else timeout,
        memory=request.memory if memory is None else memory,
        port=port and request.port,
        confined=context.settings.doubts_changes,
        rebuild_since=new_id() if rebuild else request.rebuild_since,
    )
    request, agreed = agree_on_builds(request, context.settings)
    context = context.with_settings(agreed)
    if reset or (rebuild and not dry_run):
        for kind in (Bisection, Unreleased):
            findings.forget(request.script_hash, kind)
    if dry_run:
        return _carry_out(request, context, max_builds, dry_run=True)
    state.remember(replace(request, started=new_id()))
    try:
        return _carry_out(request, context, max_builds, dry_run=False)
    except (UsageError, Unreachable):
        # A bare `bisect` should neither repeat the mistake nor lose the search that it went into.
        if resumed:
            state.remember(resumed)
        else:
            state.finish(request)
        raise


def _with_sandbox_decided(request: Request, context: Context) -> Context:
    _, agreed = agree_on_builds(request, context.settings)
    here = agreed.scheduler() is None  # Else each worker checks.
    if request.confined and request.started:
        context = context_after(request.name, context, here=here)
    context = context_for(request.recipe, context, Requester.BISECT, request.patches, here=here)
    if request.confined:
        context = context_after(request.name, context, here=here)
    if here:
        require_confinable([parse_device(request.device)], context.settings)
    return context


def bisect_subject(subject: Subject, request: Request, context: Context) -> Bisection:
    """For a caller that has the subject, and resumes by itself. A bare `bisect` is not told."""
    request = replace(request, since=state.reuse_since(request.script_hash))
    found = _carry_out(request, context, None, dry_run=False, subject=subject)
    assert isinstance(found, Bisection)
    return found


def reset_bisect() -> str | None:
    """`tvmrepro bisect --reset`, alone: forget the newest unfinished search, and give its name.

    Searches that begin later reuse no verdict. Other unfinished ones, and builds, stay.
    """
    newest = next(iter(state.unfinished(lambda _: None)), None)
    state.forget_verdicts(None)
    if newest is None:
        return None
    state.finish(newest)
    return newest.name


@dataclass
class _Reporter:
    notify: Notify
    outlook: str = ""

    def tell(self, activity: str) -> None:
        self.notify(Progress(activity, self.outlook))

    def pass_on(self, text: str) -> None:
        """A worker's notice stays on the screen."""
        (self.notify if isinstance(text, Notice) else self.tell)(text)

    def look_ahead(self, outlook: str) -> None:
        self.outlook = outlook


def _leads(recipe: Recipe) -> Leads:
    with suppress(StoreError):
        if found := findings.diagnosis_for(recipe.hash):
            passes = [found.culprit] if found.culprit else found.suspects[:3]
            passes = [*passes, found.operator.type] if found.operator else passes
            return Leads((*passes, *(frame.rpartition("::")[2] for frame in found.frames[:1])))
    return NO_LEADS


def _carry_out(
    request: Request,
    context: Context,
    max_builds: int | None,
    *,
    dry_run: bool,
    subject: Subject | None = None,
) -> Bisection | Plan:
    recipe, start = request.recipe, Path(request.start) if request.start else None
    if not recipe.header.needs_tvm:
        raise UsageError(f"{recipe.name} does not use TVM.", "there is nothing to bisect; `run` it")
    subject = subject or subject_of(recipe, request.extras, start)
    device = parse_device(request.device)
    options = RunOptions(
        timeout=request.timeout,
        memory=request.memory,
        port=request.port,
        origin=Requester.BISECT,
        patches=request.patches,
    )
    needs = Needs.of(recipe, device.kind)
    reporter = _Reporter(context.notify)
    local, remote = context.with_notify(reporter.tell), context.with_notify(reporter.pass_on)
    commits = Commits(local, rebuild_since=request.rebuild_since, needs=needs, searching=True)
    given = (subject, device, commits)
    since, judge = request.since, request.judge
    with executor_for(context) as executor:
        tester = (
            ClusterTester(executor, *given, remote, options, since, judge, max_builds=max_builds)
            if isinstance(executor, ClusterExecutor)
            else LocalTester(*given, local, options, since, judge, max_builds=max_builds)
        )
        evidence = Evidence(recipe, tester, request.reference, reporter.look_ahead)
        evidence.leads = _leads(recipe)
        result = _search(request, evidence, lambda: commits.repository, context.settings, dry_run)
    if dry_run or isinstance(result, Plan):
        return result
    if request.patches:
        under = with_labels("", request.patches)
        result = replace(result, reason=f"{result.reason} Every revision was run with {under}.")
    elif result.on_main if isinstance(result, Unreleased) else result.outcome != "inconclusive":
        topic = findings.topic_of(subject, device.name, evidence.reference, tester.files_read)
        if not findings.save(recipe.hash, result, topic, since=request.since):
            kept = "An earlier result says more, and stays stored for `report`."
            result = replace(result, reason=f"{result.reason} {kept}")
    if max_builds is None or result.builds < max_builds or result.outcome == "found":
        state.finish(request)
    return result


def _search(
    request: Request,
    evidence: Evidence,
    open_repository: Callable[[], Repository],
    settings: Settings,
    dry_run: bool,
) -> Bisection | Plan:
    by_patches = ByPatches(evidence)
    strategy = Strategy(
        evidence,
        open_repository,
        lambda: () if request.one_wheel else list_releases(settings),
        request.releases_only,
        dry_run,
        None if request.patches else by_patches,
    )
    old, new = (
        find_end(end, settings, releases_only=request.releases_only) if end else None
        for end in (request.old, request.new)
    )
    found = strategy.search(old, new)
    if isinstance(found, Plan):
        return found
    device = parse_device(request.device).name
    return by_patches.added_to(conclude(evidence, open_repository, device, found))
