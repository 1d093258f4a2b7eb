"""Which files of a folder or an archive are cases, and which only serve one."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.recipe.model_flags import MODEL_PACKAGES
from tvmrepro.recipe.named_files import find_neighbours
from tvmrepro.store.archives import unpack
from tvmrepro.text import read_text

SCRIPTS = (".py", ".ipynb")
REPORTS = (".md", ".markdown", ".txt", ".eml", ".json", "")
SUPPORT = ("conftest.py", "__init__.py", "setup.py", "requirements.txt")
_NAMES_SHOWN = 5


def is_test_data(path: Path) -> bool:
    """A folder in ONNX's layout, which is one case."""
    return os.path.isfile(path / "model.onnx") and any(path.glob("test_data_set_*"))


def read_by_scripts(paths: Sequence[Path], home: Path) -> set[Path]:
    """Modules and data, which belong to a script's case."""
    read: set[Path] = set()
    for path in (each for each in paths if each.suffix == ".py" and os.path.isfile(each)):
        with suppress(TvmreproError, OSError):
            text = read_text(path)
            named = find_neighbours([text], (), [home]).files
            read |= {each for each in named if _serves(each, text)} - {home / path.name}
    return read


def _serves(file: Path, script: str) -> bool:
    """A script that merely mentions another case must not hide it."""
    if file.suffix == ".py":
        return file.name not in script
    with file.open("rb") as stream:
        return file.suffix != ".md" and not re.search(rb"(import|from) tvm", stream.read(2**20))


def cases_among(paths: Sequence[Path], *kinds: Collection[str]) -> list[Path]:
    """Those with the first of these sets of suffixes that any case has."""
    homes = {path.parent for path in paths}
    read = set[Path]().union(
        *(read_by_scripts([each for each in paths if each.parent == home], home) for home in homes)
    )
    own = [path for path in paths if path not in read and path.name not in SUPPORT]
    found = ([path for path in own if path.suffix.lower() in kind] for kind in kinds)
    return next(filter(None, found), [])


def only_case(archive: Path, *kinds: Collection[str]) -> Path:
    """The one script of an archive, or else its one model, unless other kinds are asked for."""
    top = unpack(archive)
    inside = [path for path in sorted(top.rglob("[!.]*")) if path.is_file()]
    found = cases_among(inside, *(kinds or (SCRIPTS, MODEL_PACKAGES)))
    if len(found) == 1:
        return found[0].parent if is_test_data(found[0].parent) and not kinds else found[0]
    names = some_of([path.relative_to(top) for path in found or inside])
    if found:
        raise UsageError(
            f"{archive} holds several cases: {names}.",
            "give it to `tvmrepro triage`, which takes them all; or unpack it, and name one",
        )
    raise UsageError(
        f"{archive} holds no {'report or script' if kinds else 'script or model'}: "
        f"{names or 'it is empty'}.",
        "`tvmrepro triage` takes an archive of reports, scripts or models",
    )


def some_of(paths: Sequence[Path]) -> str:
    more = len(paths) - _NAMES_SHOWN
    return ", ".join(map(str, paths[:_NAMES_SHOWN])) + f" and {more} more" * (more > 0)
