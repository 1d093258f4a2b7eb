"""Which code is confined when no flag says so.

A stranger's is: a recipe that says so, a pull request, and a report under `triage`. A trusted
settings file can turn that off. What ran confined also stays so, and only `--no-sandbox` ends that.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tvmrepro.install.revision import Patch
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.catalogue import is_bundled
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.records import runs
from tvmrepro.records.runs import Requester, Run
from tvmrepro.settings import Settings


def is_strangers(recipe: Recipe) -> bool:
    header = recipe.header
    if header.sandbox is not None:
        return header.sandbox
    return bool(header.credit or header.reported) and not is_bundled(recipe)


def settings_for(
    recipe: Recipe,
    settings: Settings,
    origin: Requester,
    notify: Notify = silent,
    patches: Sequence[Patch] = (),
    *,
    here: bool = True,
) -> Settings:
    """With the sandbox on if the command `origin` needs one. Ask before anything is installed.

    Raises `NoSandbox` if the work is `here`, as against on a cluster, and none can start.
    """
    if patches:
        from tvmrepro.install.strangers import settings_for_patches

        settings = settings_for_patches(patches, settings, notify, here=here)
    (settings,) = settings_for_each([recipe], settings, notify, here=here)
    if origin.follows_up and _may_stay(settings) and _last_ran_confined(recipe):
        return settings_after(recipe.name, settings, notify, here=here)
    return settings


def settings_for_each(
    recipes: Sequence[Recipe], settings: Settings, notify: Notify, *, here: bool = True
) -> list[Settings]:
    """For a matrix, where only the strangers' recipes are confined, and that is said once."""
    theirs = [settings.sandbox is None and is_strangers(recipe) for recipe in recipes]
    if not any(theirs):
        return [settings] * len(recipes)
    first, others = recipes[theirs.index(True)], sum(theirs) - 1
    if others:
        why = f"{first.name} and {others} more are confined, because they are strangers' code."
    else:
        why = f"{first.name} is confined, because it is a stranger's code ({_sign(first)})."
    confined = _confining(settings, why, notify, here).override(trusts_changes=True)
    return [confined if each else settings for each in theirs]


def settings_after(name: str, settings: Settings, notify: Notify, *, here: bool = True) -> Settings:
    """For a command that goes on from a run or a search that was confined."""
    if not _may_stay(settings):
        return settings
    return _confining(settings, f"{name} stays confined, as it last ran.", notify, here)


def settings_for_run(run: Run, settings: Settings, notify: Notify) -> Settings:
    """For running a recorded run's script again, on its TVM and with its patches."""
    settings = settings_for(
        runs.recipe_of(run), settings, Requester.REPORT, notify, run.tvm.patches
    )
    if run.confined:
        return settings_after(run.recipe, settings, notify)
    if run.origin in (Requester.TRIAGE, Requester.TRIAGE_BASELINE):
        return settings_for_triage(settings, notify)
    return settings


def settings_for_triage(settings: Settings, notify: Notify, *, here: bool = True) -> Settings:
    if settings.sandbox is not None:
        return settings
    why = "A report that triage was given is confined, because it is a stranger's code."
    return _confining(settings, why, notify, here)


def _confining(settings: Settings, why: str, notify: Notify, here: bool) -> Settings:
    from tvmrepro.install.strangers import with_sandbox

    return with_sandbox(settings, why, notify, here=here)


def _may_stay(settings: Settings) -> bool:
    return not (settings.sandbox or settings.refuses_sandbox)


def _last_ran_confined(recipe: Recipe) -> bool:
    """This text, or this file."""
    path, text = recipe.path and recipe.path.resolve(), recipe.hash
    for run in runs.history():
        if run.script_hash == text or (run.path and Path(run.path).resolve() == path):
            return run.confined
    return False


def _sign(recipe: Recipe) -> str:
    if names_model(recipe.path):
        return "`reduce` made it in a sandbox"
    header = recipe.header
    key = "sandbox = true" if header.sandbox else "credit" if header.credit else "reported"
    return f"its header has `{key}`"
