"""Which code is confined when no flag says so."""

from __future__ import annotations

from pathlib import Path

from tvmrepro.progress import Notice, Notify, silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.records import runs
from tvmrepro.settings import Settings


def settings_for(
    recipe: Recipe, settings: Settings, origin: str, notify: Notify = silent
) -> Settings:
    """With the sandbox on if this recipe needs one, under the command `origin`."""
    return as_last_run(recipe, settings, notify) if origin in ("diagnose", "reduce") else settings


def as_last_run(recipe: Recipe, settings: Settings, notify: Notify = silent) -> Settings:
    """With the sandbox on if this text, or this file, was confined the last time that it ran."""
    if settings.sandbox or settings.refuses_sandbox:
        return settings
    path = recipe.path and recipe.path.resolve()
    for run in runs.history():
        if run.script_hash == recipe.hash or (run.path and Path(run.path).resolve() == path):
            if run.confined:
                notify(Notice(f"{recipe.name} stays confined, as it last ran; see --no-sandbox."))
            return settings.after(run.confined)
    return settings
