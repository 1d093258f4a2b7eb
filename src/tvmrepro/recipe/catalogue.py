"""Finding recipes: the bundled ones, the user's folders, and any script by its path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import Recipe, parse_recipe
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject, subject_of
from tvmrepro.recipe.tests import SEPARATOR
from tvmrepro.settings import Settings
from tvmrepro.store.cache import is_unpacked
from tvmrepro.text import read_text


def bundled_folder() -> Path:
    package = Path(__file__).parents[1]
    in_wheel = package / "recipes"
    return in_wheel if in_wheel.is_dir() else package.parents[1] / "recipes"


def is_bundled(recipe: Recipe) -> bool:
    """Or made from one: a copy, a port or a reduction keeps the header."""
    folder, header = bundled_folder(), recipe.header
    if recipe.path and recipe.path.parent == folder:
        return True
    return any(load_recipe(path).header == header for path in folder.glob("[!._]*.py"))


def recipe_paths(settings: Settings) -> dict[str, Path]:
    """Every recipe by name. A bundled name always means the bundled recipe."""
    paths: dict[str, Path] = {}
    for folder in (bundled_folder(), *map(Path, settings.recipes)):
        if not folder.is_dir():
            raise UsageError(
                f"The recipe folder {folder} does not exist.", "correct `recipes` in your settings"
            )
        for path in folder.glob("[!._]*.py"):
            paths.setdefault(path.stem, path)
    return dict(sorted(paths.items()))


def load_recipe(path: Path) -> Recipe:
    return _load(path)[0]


def _load(path: Path, test: str = "") -> tuple[Recipe, list[str]]:
    """The recipe, and what was left out of a notebook."""
    if re.search(r"[\udc80-\udcff]", str(path.absolute())):
        raise UsageError(f"The path {str(path)!a} is not UTF-8, as records must be.", "rename it")
    if path.suffix != ".py" and not test:
        from tvmrepro.recipe import model_script

        if model_script.is_model(path):
            return model_script.model_recipe(path), []
    text, left_out = read_text(path), []
    if not text.strip():
        raise UsageError(f"{path} is empty.", "put the failing steps in it")
    if path.suffix.lower() == ".ipynb":
        from tvmrepro.recipe.notebook import Notebook

        notebook = Notebook(text, str(path))
        text, left_out = notebook.script, notebook.left_out
    if test and path.suffix != ".py":
        raise UsageError(f"pytest cannot run {path}.", f"a node id is FILE.py{SEPARATOR}TEST")
    name = SEPARATOR.join(filter(None, (path.stem.replace(SEPARATOR, "_"), test)))
    return parse_recipe(text, name, path.absolute()), left_out


def find_recipe(name: str, settings: Settings) -> Recipe:
    """The recipe with this name, or else the script, test, model or archive at this path."""
    return _find(name, settings)[0]


def _find(name: str, settings: Settings) -> tuple[Recipe, list[str]]:
    paths = recipe_paths(settings)
    name, _, test = (name, "", "") if os.path.exists(name) else name.partition(SEPARATOR)
    path = Path(name).expanduser()
    if name in paths or path.exists():
        return _load(paths.get(name) or _opened(path), test)
    from difflib import get_close_matches

    if near := get_close_matches(path.stem.lower().replace("_", "-"), paths, n=1, cutoff=0.5):
        hint = f"did you mean {near[0]}? `tvmrepro list` shows them all"
    else:
        hint = "`tvmrepro list` shows the recipes; a script is given by its path"
    raise UsageError(f"There is no recipe or file named {name}.", hint)


def _opened(path: Path) -> Path:
    if path.suffix == ".py":
        return path
    from tvmrepro.recipe.folders import only_case
    from tvmrepro.store.archives import is_archive

    return only_case(path) if is_archive(path) else path


def all_recipes(
    settings: Settings, broken: Callable[[UsageError], None] | None = None
) -> list[Recipe]:
    """Every recipe. One that cannot be read is an error, unless `broken` takes it."""
    recipes = []
    for path in recipe_paths(settings).values():
        try:
            recipes.append(load_recipe(path))
        except UsageError as error:
            if broken is None:
                raise
            broken(error)
    return recipes


def find_subject(name: str | Path, settings: Settings, extras: Extras = NO_EXTRAS) -> Subject:
    """What a command's RECIPE names."""
    recipe, left_out = _find(str(name), settings)
    warnings = tuple(f"The notebook's `{line[:80]}` was not run." for line in left_out[:5])
    start = recipe.path.parent if recipe.path and is_unpacked(recipe.path) else None
    return replace(subject_of(recipe, extras, start), warnings=warnings)


def runnable_recipes(settings: Settings) -> list[Recipe]:
    """Every recipe, for a command that will run them without their being named."""
    if settings.recipes_need_trust:
        raise settings.untrusted("recipes")
    return all_recipes(settings)
