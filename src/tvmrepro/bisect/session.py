"""A whole bisection: from what the user asked, through releases and commits, to a stored result."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from tvmrepro.bisect import bounds, state
from tvmrepro.bisect.commit_search import Plan, order_ends, plan, search_commits
from tvmrepro.bisect.conclusion import conclude
from tvmrepro.bisect.evidence import Evidence, is_release, short
from tvmrepro.bisect.line import Changed, SearchResult, Unchanged, Undecided
from tvmrepro.bisect.state import Request
from tvmrepro.errors import UsageError
from tvmrepro.execute.case import RunOptions, default_device
from tvmrepro.execute.devices import parse_device
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import find_recipe
from tvmrepro.recipe.model import Recipe, parse_recipe
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, subject_of
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection
from tvmrepro.settings import Settings, load_settings
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.model import Verdict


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
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Bisection | Plan:
    """`tvmrepro bisect`. A `Plan` comes only from a `dry_run` that would go on to build."""
    settings = settings or load_settings()
    request = _starting_point(recipe, settings, resume=not (old or new or reset))
    given = {"old": old, "new": new, "device": device, "timeout": timeout, "memory": memory}
    request = replace(request, **{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
    request = replace(
        request, port=port and request.port, releases_only=releases_only or request.releases_only
    )
    request = _with_build_settings(request, settings)
    if rebuild:
        request = replace(request, rebuild_since=new_id())
    settings = settings.override(
        repo=request.repo,
        build_cmd=request.build_cmd,
        python=request.python,
        submodules=request.submodules,
    )
    script = parse_recipe(
        request.source, request.name, Path(request.path) if request.path else None
    )
    if not script.header.needs_tvm:
        raise UsageError(f"{script.name} does not use TVM.", "there is nothing to bisect; `run` it")
    if reset:
        state.forget(script.hash)
    options = RunOptions(
        timeout=request.timeout, memory=request.memory, port=request.port, origin="bisect"
    )
    since = state.reuse_since(script.hash)
    on = parse_device(request.device)
    evidence = Evidence(
        subject_of(script, extras),
        on,
        settings,
        options,
        notify,
        since,
        max_builds,
        request.rebuild_since,
    )
    evidence.reference = request.reference
    if not dry_run:
        state.remember(replace(request, started=new_id()))
    try:
        found, remark = _search(evidence, request, dry_run)
    except UsageError:
        if not dry_run:
            state.finish()  # A bare `bisect` should not repeat the mistake.
        raise
    if isinstance(found, Plan):
        return found
    result = conclude(evidence, found, remark)
    if not dry_run:
        if result.outcome != "inconclusive":
            findings.save(script.hash, result)
        if max_builds is None or evidence.commits.builds < max_builds or result.outcome == "found":
            state.finish()
    return result


def reset_bisect() -> None:
    """`tvmrepro bisect --reset`, alone: forget the search and its verdicts. Builds stay."""
    state.forget(None)


def _with_build_settings(request: Request, settings: Settings) -> Request:
    """This call's flags, else those of the call that it resumes, else the settings files."""
    for key in ("repo", "build_cmd", "python", "submodules"):
        value = getattr(settings, key)
        if value is not None and key not in settings.from_files:
            request = replace(request, flags=tuple({*request.flags, key}), **{key: value})
        elif value is not None and key not in request.flags:
            request = replace(request, **{key: value})
    # It may be resumed from another folder.
    if request.repo and Path(request.repo).exists():
        request = replace(request, repo=str(Path(request.repo).resolve()))
    if request.python and Path(request.python).exists():
        request = replace(request, python=os.path.abspath(request.python))
    return request


def _starting_point(name: str | Path | None, settings: Settings, *, resume: bool) -> Request:
    """The named recipe; else the unfinished search or the last run, whichever is newer."""
    if name is not None:
        recipe = find_recipe(str(name), settings)
        return _request(recipe, default_device(recipe, settings).name)
    unfinished = state.unfinished() if resume else None
    try:
        last = runs.last()
    except UsageError:
        if unfinished is None:
            raise UsageError(
                "There is no stored run to take a recipe from.", "name one: tvmrepro bisect RECIPE"
            ) from None
        return unfinished
    if unfinished is not None and (last.origin != "run" or last.id < unfinished.started):
        return unfinished
    recipe = runs.recipe_of(last)
    request = _request(recipe, last.device)
    if last.verdict is Verdict.REPRODUCED and last.failure is not None:
        if not recipe.header.signature:
            request = replace(request, reference=last.failure)
        if last.failure.kind in ("timeout", "memory"):
            request = replace(request, timeout=last.timeout, memory=f"{last.memory}B")
    return request


def _request(recipe: Recipe, device: str) -> Request:
    return Request(recipe.name, recipe.source, str(recipe.path) if recipe.path else None, device)


def _search(evidence: Evidence, request: Request, dry_run: bool) -> tuple[SearchResult | Plan, str]:
    """The finding, and why it is no tighter."""
    settings = evidence.settings
    given = (request.old, request.new)
    versions = [bounds.wheel_version(end, settings, strict=request.releases_only) for end in given]
    if versions[0] is not None and versions[0] == versions[1]:
        raise UsageError(f"Both ends are the release {versions[0]}.", "give two different ones")
    if any(end and not version for end, version in zip(given, versions, strict=True)):
        return _among_commits(
            evidence, versions[0] or request.old, versions[1] or request.new, dry_run
        ), ""

    found = bounds.search_releases(evidence, *versions)
    if request.releases_only:
        return found, "Without --releases-only, a build command can narrow it to one commit."
    if isinstance(found, Changed):
        if not (dry_run or settings.build_cmd):
            settings.require_trust("build-cmd")
            return found, "To narrow it to one commit, add --build-cmd (see docs/commits.md)."
        return _between_releases(evidence, found, dry_run)
    said = bounds.claims(evidence)
    beyond_wheels = any(not is_release(revision) for revision in said)
    if not any(given) and beyond_wheels and len(set(said.values())) == 2:
        return _among_commits(evidence, None, None, dry_run), ""
    return found, ""


def _among_commits(
    evidence: Evidence, old: str | None, new: str | None, dry_run: bool
) -> SearchResult | Plan:
    if not dry_run:
        evidence.commits.require_command()
    repository = evidence.commits.repository
    first, last = (end and bounds.commit_for(repository, end) for end in (old, new))
    if not (first and last):
        pair = bounds.tightest_pair(repository, bounds.claims(evidence), first, last)
        if pair is not None:
            first, last = pair
        elif first:
            last = repository.main_branch()
        else:
            raise UsageError(
                "No older revision is known to behave differently.", "give one with --old"
            )
    assert first and last
    named = {bounds.exact_commit(repository, end): end for end in (old, new) if end}
    if first == last and len(named) == 2:  # Two releases from one branch.
        first, last = named
    first, last = order_ends(repository, first, last)
    if dry_run:
        return plan(evidence, first, last, None)
    found = search_commits(evidence, first, last)
    if isinstance(found, Unchanged) and old and new:
        return _along_branches(evidence, found, named)
    return found


def _along_branches(evidence: Evidence, found: Unchanged, named: dict[str, str]) -> SearchResult:
    """An end on a branch of its own has not been run yet, and may differ from its fork point."""
    repository = evidence.commits.repository
    for tip, name in reversed(named.items()):
        if tip in (found.old, found.new):
            continue
        if version := bounds.wheel_version(name, evidence.settings):
            wheel = evidence.consult(version)
            if not wheel.skipped and bool(wheel.failures) == found.fails:
                continue
        fork = found.new if repository.is_ancestor(found.new, tip) else found.old
        beyond = search_commits(evidence, *order_ends(repository, fork, tip))
        if not isinstance(beyond, Unchanged):
            return beyond
    return found


def _between_releases(
    evidence: Evidence, wheels: Changed, dry_run: bool
) -> tuple[SearchResult | Plan, str]:
    """Release branches carry cherry-picks, so the verdicts are checked where they fork."""
    repository = evidence.commits.repository
    tags = [bounds.release_commit(repository, version) for version in (wheels.old, wheels.new)]
    if tags[0] is None or tags[1] is None:
        version = wheels.old if tags[0] is None else wheels.new
        return wheels, f"{repository.name} has no tag for {version}; fetch it, or give commits."
    old, new = (bounds.commit_for(repository, version) for version in (wheels.old, wheels.new))
    if old == new:  # Two releases from one branch.
        old, new = order_ends(repository, tags[0], tags[1])
    else:
        said = {r: fails for r, fails in bounds.claims(evidence).items() if not is_release(r)}
        said = {old: wheels.direction == "fix", new: wheels.direction != "fix"} | said
        old, new = bounds.tightest_pair(repository, said, old, new) or (old, new)
    if dry_run:
        return plan(evidence, old, new, wheels.direction), ""
    found = search_commits(evidence, old, new)
    if (
        isinstance(found, Unchanged)
        and found.fails == (wheels.direction == "fix")
        and new != tags[1]
    ):
        # The main branch had not changed yet, so the change came on the newer release's branch.
        found = search_commits(evidence, new, tags[1])
    if isinstance(found, Changed) and found.direction == wheels.direction:
        return found, ""
    if isinstance(found, Undecided):
        return wheels, found.reason
    return wheels, (
        f"Builds of {short(found.old)} and {short(found.new)} do not show that change: it lies in "
        f"what {wheels.old} carries on its own branch, or in how the wheels are built."
    )
