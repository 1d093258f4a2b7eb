"""From a source to a reproducer: the script, and the few files that it may see. Nothing is run."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.importing import names
from tvmrepro.importing.choice import NoScript, ScriptIsLinked
from tvmrepro.importing.importer import Imported, recipe_from
from tvmrepro.importing.snippets import LARGE, parse
from tvmrepro.importing.thread import fetch_thread, read_thread, thread_of
from tvmrepro.process.mounts import is_common_ground
from tvmrepro.recipe.catalogue import load_recipe
from tvmrepro.recipe.folders import SCRIPTS, cases_among, is_test_data, only_case
from tvmrepro.recipe.model_flags import MODEL_PACKAGES
from tvmrepro.recipe.model_script import files_of, is_model, model_recipe
from tvmrepro.recipe.named_files import find_neighbours
from tvmrepro.recipe.packages import known_packages
from tvmrepro.recipe.tests import needs_pytest
from tvmrepro.settings import Context
from tvmrepro.store.archives import is_archive
from tvmrepro.text import read_text
from tvmrepro.triage.attachments import DOWNLOAD, Files, attachments_in, placed
from tvmrepro.triage.folder import ATTACHMENTS, is_case_folder, slug_of
from tvmrepro.triage.sources import Source
from tvmrepro.triage.workspace import Reproducer

_FIXTURES = "conftest.py"


def reproducer_for(source: Source, folder: Path, context: Context) -> Reproducer:
    """`folder` is the case's own, where the user may have put its attachments."""
    path, name = source.path, slug_of(source.stem)
    if path and (is_test_data(path) if path.is_dir() else is_model(path)):
        return _model(name, path)
    if path and not path.is_file():
        raise UsageError(f"{path} is not a file that can be read.", "check it and its permissions")
    if path and is_archive(path):
        path = only_case(path)  # It would not be a source if it opened, and held a case.
    attached = source.attached | attachments_in(folder / ATTACHMENTS)
    if path and path.suffix.lower() in SCRIPTS:
        return _script(name, path, source.in_folder, attached)
    try:
        imported = _imported(source, folder / ATTACHMENTS / f"{name}.py", attached, context)
    except (NoScript, ScriptIsLinked) as error:
        models = cases_among(list(map(Path, attached.values())), MODEL_PACKAGES)
        if len(models) == 1:
            return _model(name, models[0].parent if is_test_data(models[0].parent) else models[0])
        if isinstance(error, NoScript):
            raise
        raise ScriptIsLinked(error.message, DOWNLOAD) from None
    # Triage confines it anyway, and this text names the case's stored work.
    text, links = imported.recipe.unmarked, imported.recipe.header.attachments
    # An archive that was downloaded, and lacks the file, cannot be had again for it.
    links = tuple(each for each in links if unquote(each.rpartition("/")[2]) not in attached)
    reproducer = Reproducer(name, f"{name}.py", text, attached, links=links)
    return _examined(replace(reproducer, warnings=imported.warnings), text, ())


def link_of(source: Source) -> str:
    """The issue that a report without a recipe is from, if it says."""
    if source.path is None:
        return source.label
    with suppress(TvmreproError, OSError):
        if source.path.is_file():
            return read_thread(source.path, read_text(source.path)).link
    return ""


def _imported(source: Source, place: Path, attached: Files, context: Context) -> Imported:
    if source.issue is not None:
        from tvmrepro.github.client import Discussion

        # Most scripts are in the description, and GitHub counts every request.
        try:
            thread = thread_of(Discussion(source.issue, ()))
            return recipe_from(thread, "The issue", place, None, attached)
        except UsageError:
            pass
    if source.path is not None:
        return recipe_from(source.path, source.path.name, place, None, attached)
    return recipe_from(fetch_thread(source.label, context), "The issue", place, None, attached)


def _model(name: str, path: Path) -> Reproducer:
    """With its weights and test data, which keep their places beside it."""
    file, *others = files_of(model_recipe(path))
    given = _beside(file, others) | {file.name: str(file.resolve())}
    if path.is_dir():
        return Reproducer(name, name, files={f"{name}/{each}": at for each, at in given.items()})
    return Reproducer(name, file.name, files=given)


def _script(name: str, path: Path, in_folder: bool, attached: Files) -> Reproducer:
    """It gets what it names in a folder that was handed over; else only the modules beside it."""
    recipe, home = load_recipe(path), path.parent.resolve()
    texts = [recipe.source]
    has_tests = needs_pytest(recipe) or "def test" in recipe.source
    fixtures = [home / _FIXTURES] if has_tests else []
    texts += [read_text(each) for each in fixtures if each.is_file()]
    near = find_neighbours(texts, (), [home])
    named = _beside(path, (*near.files, *near.listed([home]), *fixtures))
    if is_common_ground(home):  # As in the sandbox: only what it names, right beside it.
        named = _beside(path, (each for each in (*near.files, *fixtures) if each.parent == home))
    if _is_users_own(home):
        allowed = {}
    else:
        allowed = {each: at for each, at in named.items() if in_folder or each.endswith(".py")}
    given = allowed | attached | {path.name: str(path.resolve())}
    if _FIXTURES in named and _FIXTURES not in given:
        # Without its fixtures a test can fail, or pass, for the wrong reason.
        raise UsageError(
            f"Its tests may need the {_FIXTURES} beside it, and files in your own folder are kept "
            "from it.",
            f"if it may have that file, put a copy in {ATTACHMENTS}/ in the case's folder",
        )
    reproducer = Reproducer(name, path.name, files=given)
    return _examined(reproducer, recipe.source, (each for each in named if each.endswith(".py")))


def _examined(reproducer: Reproducer, text: str, modules: Iterable[str]) -> Reproducer:
    tree = parse(text, skim=len(text) > LARGE)
    if not isinstance(tree, ast.Module):
        return reproducer  # Its run will say why.
    wanted = dict.fromkeys((*names.files_read(tree), *modules))
    files = placed(wanted, reproducer.files)
    return replace(
        reproducer,
        files=files,
        packages=tuple(known_packages(names.imported(tree), text)),
        missing=tuple(each for each in wanted if os.path.normpath(each) not in files),
        idle=not (names.acts(tree) or names.has_entry(tree)),
    )


def _is_users_own(folder: Path) -> bool:
    """Where they stand, their home, or a folder above either."""
    places = (Path.cwd().resolve(), Path(os.path.realpath(os.path.expanduser("~"))))
    return any(place.is_relative_to(folder) for place in places)


def _beside(path: Path, candidates: Iterable[Path]) -> dict[str, str]:
    """Those that really lie in its folder or below. Nothing hidden, and none of our output."""
    home, found = path.parent.resolve(), {}
    for each in candidates:
        place, real = Path(os.path.realpath(each.parent), each.name), Path(os.path.realpath(each))
        if not (place.is_relative_to(home) and real.is_relative_to(home) and real.is_file()):
            continue
        parts = (*place.relative_to(home).parts, *real.relative_to(home).parts)
        if not (any(part.startswith(".") for part in parts) or is_case_folder(real.parent)):
            found[str(place.relative_to(home))] = str(real)
    return found
