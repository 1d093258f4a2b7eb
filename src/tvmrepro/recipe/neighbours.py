"""The user's files that a script names, found without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

_LITERAL = re.compile(r"""["']([^"'\n\0]{1,1000})(?=["'])""")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+\.*(\w+)|import[ \t]+([\w., \t]+))")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_MOST_MODULES = 500
_MODULE_BYTES = 2**20


@dataclass(frozen=True)
class Neighbours:
    files: tuple[Path, ...] = ()
    """Data files, and the modules that it imports."""
    folders: tuple[Path, ...] = ()
    absolute: tuple[Path, ...] = ()
    """Files that it names by their whole path."""
    words: frozenset[str] = frozenset()
    """Every string in the script and those modules."""


def find_neighbours(
    texts: Sequence[str], words: Sequence[str], homes: Sequence[Path]
) -> Neighbours:
    """What the `texts` and the `words` name, relative to any of `homes`.

    Modules are looked for in the last of them, which is the script's own folder.
    """
    pending, strings = list(texts), set(words)
    modules: dict[Path, None] = {}
    while pending:
        text = pending.pop()
        strings.update(_LITERAL.findall(text))
        for module in _modules(text, homes[-1]) if homes else ():
            if module not in modules and len(modules) < _MOST_MODULES:
                modules[module] = None
                with module.open("rb") as file:
                    pending.append(file.read(_MODULE_BYTES).decode(errors="replace"))
    # `data/{name}.npy` names its folder at least.
    names = sorted({name for text in strings for name in (text, os.path.dirname(text))})
    names = [name for name in names if name.strip("./") and not name.startswith(_NOT_FILES)]
    relative = [name for name in names if not name.startswith("/")]
    folders = [home / name for home in homes for name in relative if os.path.isdir(home / name)]
    files = [
        home / name
        for home in (*homes, *folders)
        for name in relative
        if os.path.isfile(home / name)
    ]
    absolute = [Path(name) for name in names if name.startswith("/") and os.path.isfile(name)]
    return Neighbours(
        _tidy([*modules, *files]), _tidy(folders), _tidy(absolute), frozenset(strings)
    )


def _modules(text: str, folder: Path) -> Iterator[Path]:
    for single, several in _IMPORT.findall(text):
        for name in [single] if single else re.findall(r"(?:^|,)\s*(\w+)", several):
            package = os.path.isfile(folder / name / "__init__.py")
            paths = sorted((folder / name).rglob("*.py")) if package else [folder / f"{name}.py"]
            yield from (path for path in paths if os.access(path, os.R_OK) and path.is_file())


def _tidy(paths: list[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.normpath(path)) for path in paths))
