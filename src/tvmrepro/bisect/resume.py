"""Which search a call means: one that is unfinished, or a new one."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.bisect import state
from tvmrepro.bisect.state import Request
from tvmrepro.errors import StoreError, UsageError
from tvmrepro.execute.case import default_device
from tvmrepro.execute.devices import parse_device
from tvmrepro.install.revision import Patch
from tvmrepro.recipe.catalogue import find_recipe
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import with_flags
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.records import runs
from tvmrepro.records.runs import Requester, Run
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.model import Verdict

_BUILD_SETTINGS = ("repo", "build_cmd", "python", "submodules", "build_timeout", "cluster")


@dataclass(frozen=True)
class SearchFlags:
    """The flags that tell one search of a recipe from another. A default leaves it open."""

    old: str | None = None
    new: str | None = None
    device: str | None = None
    releases_only: bool = False
    extras: Extras = NO_EXTRAS
    patches: tuple[Patch, ...] = ()

    def over(self, request: Request) -> Request:
        if self.old or self.new:
            request = replace(request, old=self.old, new=self.new)
        if self.device:
            request = replace(request, device=parse_device(self.device).name)
        if self.extras != NO_EXTRAS:  # They may name files from here.
            extras = replace(self.extras, model=NO_EXTRAS.model)
            request = replace(request, extras=extras, start=os.getcwd())
        if self.extras.model != NO_EXTRAS.model:
            recipe = with_flags(request.recipe, self.extras.model)
            request = replace(request, source=recipe.source)
        if self.patches:
            request = replace(request, patches=self.patches)
        return replace(request, releases_only=self.releases_only or request.releases_only)


def find_request(name: str | Path | None, flags: SearchFlags, context: Context) -> Request:
    """An unfinished search, which has `started`, or else a new one.

    With no name, it is about the newest unfinished search or the last run, whichever is newer.
    """
    damage: list[StoreError] = []
    unfinished = state.unfinished(damage.append)
    if name is not None:
        base = start_request(name, flags, context.settings)
    elif damage:
        raise damage[0]  # It may be the very search that is meant.
    else:
        last = _last_run(unfinished)
        if last is not None:
            return flags.over(request_after(last))
        base = replace(unfinished[0], started="")
    for error in damage:
        context.notify(f"Ignored: {error.message}")
    own = (r for r in unfinished if _same_recipe(r, base) and flags.over(r) == r)
    if found := next(own, None):
        return replace(found, source=base.source)  # Its header may have gained `sandbox` since.
    return flags.over(base)


def start_request(name: str | Path, flags: SearchFlags, settings: Settings) -> Request:
    recipe = find_recipe(str(name), settings)
    device = flags.device or default_device(recipe, settings).name
    return flags.over(_new_request(recipe, device, os.getcwd()))


def _same_recipe(first: Request, second: Request) -> bool:
    paths = {each.path and Path(each.path).resolve() for each in (first, second)}
    return first.script_hash == second.script_hash and len(paths) == 1


def _last_run(unfinished: list[Request]) -> Run | None:
    """The user's last run, unless a search was left unfinished since."""
    try:
        last = runs.last()
    except UsageError:
        if unfinished:
            return None
        raise UsageError(
            "There is no stored run to take a recipe from.", "name one: tvmrepro bisect RECIPE"
        ) from None
    superseded = unfinished and (
        last.origin is not Requester.RUN or last.id < unfinished[0].started
    )
    return None if superseded else last


def request_after(run: Run) -> Request:
    recipe = runs.recipe_of(run)
    request = replace(_new_request(recipe, run.asked_device, run.start), extras=run.extras)
    request = replace(request, confined=run.confined)
    if run.verdict is Verdict.REPRODUCED and run.failure is not None:
        if not recipe.header.signature:
            request = replace(request, reference=run.failure)
        if run.failure.is_limit:
            request = replace(request, timeout=run.timeout, memory=f"{run.memory}B")
    return request


def _new_request(recipe: Recipe, device: str, start: str | None) -> Request:
    path = str(recipe.path) if recipe.path else None
    return Request(recipe.name, recipe.source, path, device, start=start or os.getcwd())


def agree_on_builds(request: Request, settings: Settings) -> tuple[Request, Settings]:
    """This call's flags, else those of the call that it resumes, else the settings files."""
    for key in _BUILD_SETTINGS:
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
    return request, settings.override(**{key: getattr(request, key) for key in _BUILD_SETTINGS})
