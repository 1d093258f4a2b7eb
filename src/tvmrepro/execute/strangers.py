"""Which code is confined when no flag says so.

A stranger's is: a recipe that says so, what came in an archive, a pull request, and a report under
`triage`. A trusted settings file can turn that off. What ran confined also stays so, and only
`--no-sandbox` ends that.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tvmrepro.install.revision import Patch
from tvmrepro.recipe.catalogue import is_bundled
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.records import runs
from tvmrepro.records.runs import Requester, Run
from tvmrepro.settings import Context, Settings
from tvmrepro.store.cache import is_unpacked


def is_strangers(recipe: Recipe) -> bool:
    header = recipe.header
    if is_unpacked(recipe.path):
        return True
    if header.sandbox is not None:
        return header.sandbox
    return bool(header.credit or header.reported) and not is_bundled(recipe)


def context_for(
    recipe: Recipe,
    context: Context,
    origin: Requester,
    patches: Sequence[Patch] = (),
    *,
    here: bool = True,
) -> Context:
    """With the sandbox on if the command `origin` needs one. Ask before anything is installed.

    Raises `NoSandbox` if the work is `here`, as against on a cluster, and none can start.
    """
    if patches:
        from tvmrepro.install.strangers import context_for_patches

        context = context_for_patches(patches, context, here=here)
    (context,) = context_for_each([recipe], context, here=here)
    if origin.follows_up and _may_stay(context.settings) and _last_ran_confined(recipe):
        return context_after(recipe.name, context, here=here)
    return context


def context_for_each(
    recipes: Sequence[Recipe], context: Context, *, here: bool = True
) -> list[Context]:
    """For a matrix, where only the strangers' recipes are confined, and that is said once."""
    theirs = [context.settings.sandbox is None and is_strangers(recipe) for recipe in recipes]
    if not any(theirs):
        return [context] * len(recipes)
    first, others = recipes[theirs.index(True)], sum(theirs) - 1
    if others:
        why = f"{first.name} and {others} more are confined, because they are strangers' code."
    else:
        why = f"{first.name} is confined, because it is a stranger's code ({_sign(first)})."
    confined = _confining(context, why, here).override(trusts_changes=True)
    return [confined if each else context for each in theirs]


def context_after(name: str, context: Context, *, here: bool = True) -> Context:
    """For a command that goes on from a run or a search that was confined."""
    if not _may_stay(context.settings):
        return context
    return _confining(context, f"{name} stays confined, as it last ran.", here)


def context_for_run(run: Run, context: Context) -> Context:
    """For running a recorded run's script again, on its TVM and with its patches."""
    context = context_for(runs.recipe_of(run), context, Requester.REPORT, run.tvm.patches)
    if run.confined:
        return context_after(run.recipe, context)
    if run.origin in (Requester.TRIAGE, Requester.TRIAGE_BASELINE):
        return context_for_triage(context)
    return context


def context_for_triage(context: Context, *, here: bool = True) -> Context:
    if context.settings.sandbox is not None:
        return context
    why = "A report that triage was given is confined, because it is a stranger's code."
    return _confining(context, why, here)


def _confining(context: Context, why: str, here: bool) -> Context:
    from tvmrepro.install.strangers import with_sandbox

    return with_sandbox(context, why, here=here)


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
    if is_unpacked(recipe.path):
        return "it came in an archive"
    if names_model(recipe.path):
        return "`reduce` made it in a sandbox"
    header = recipe.header
    key = "sandbox = true" if header.sandbox else "credit" if header.credit else "reported"
    return f"its header has `{key}`"
