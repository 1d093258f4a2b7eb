"""What the names and folders that `check` is given stand for."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.recipe.catalogue import find_recipe, load_recipe, recipe_paths, runnable_recipes
from tvmrepro.recipe.folders import cases_among
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import is_model, models_in, recipe_or_stand_in
from tvmrepro.recipe.tests import SEPARATOR, chosen_test, is_named_as_tests
from tvmrepro.settings import Settings


def select(names: Sequence[str | Path], settings: Settings) -> list[Recipe]:
    found = [] if names else runnable_recipes(settings)
    for name in names:
        path = Path(name).expanduser()
        if os.path.lexists(path) and is_model(path) and str(name) not in recipe_paths(settings):
            found.append(recipe_or_stand_in(path))
        elif not path.is_dir():
            found.append(find_recipe(str(name), settings))
        elif paths := _cases_in(path.absolute()):
            found += (recipe_or_stand_in(p) if is_model(p) else load_recipe(p) for p in paths)
        else:
            raise UsageError(
                f"The folder {name} holds no recipes.",
                "a recipe is a .py file in it, or a model or a test_*.py at any depth",
            )
    return list({(os.path.realpath(str(r.path)), chosen_test(r)): r for r in found}.values())


def _cases_in(folder: Path) -> list[Path]:
    """Below the top, a script is run only if it says that it is a case."""
    scripts = cases_among(sorted(folder.glob("[!._]*.py")), [".py"])
    return scripts + models_in(folder, also=_is_plainly_a_case)


def _is_plainly_a_case(path: Path) -> bool:
    if path.suffix == ".py" and path.is_file():
        with suppress(OSError):
            return is_named_as_tests(path) or b"[tool.tvmrepro]" in path.read_bytes()
    return False


def distinct_names(recipes: Sequence[Recipe]) -> dict[Path | None, str]:
    """For the files that share a name: their paths from where they part."""
    sharing: dict[str, set[Path]] = defaultdict(set)
    for recipe in recipes:
        sharing[recipe.name.partition(SEPARATOR)[0]].update(filter(None, [recipe.path]))
    names: dict[Path | None, str] = {}
    for paths in (each for each in sharing.values() if len(each) > 1):
        top = os.path.commonpath(list(map(os.path.abspath, paths)))
        names |= {path: os.path.relpath(path, top) for path in paths}
    return names
