"""The user's files that a script names, found without running it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from glob import escape
from itertools import islice, product
from pathlib import Path

_LITERAL = re.compile(r"""["']([^"'\n\0]{1,1000})(?=["'])""")
_IMPORT = re.compile(
    r"(?m)(?:^|[:;])[ \t]*(?:from[ \t]+\.*([\w.]+)|import[ \t]+([\w., \t]+))"
    r"""|\b(?:import_module|__import__)\(["']([\w.]+)"""
)
_BROWSES = re.compile(r"__file__|\b([ir]?glob|listdir|scandir|iterdir|walk)\b")
_GOES_UP = re.compile(r"""\.parent\.parent|\.parents\[|dirname\([\w.]*dirname|["']\.\.["']""")
_PATTERN = re.compile(r"[\w-]*\*[\w-]*\.\w+")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_MOST_MODULES = 500
_MOST_LISTED = 2000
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
    browses: bool = False
    """Whether they can come by files that they do not name."""

    def listed(self, homes: Sequence[Path]) -> list[Path]:
        """What a script that browses finds in the folders that it names, and by its patterns."""
        if not self.browses:
            return []
        patterns = [word for word in self.words if _PATTERN.fullmatch(word)]
        found = (path for folder in self.folders for path in folder.glob("*"))
        matched = (path for home in homes for each in patterns for path in home.glob(each))
        return sorted({*islice(found, _MOST_LISTED), *islice(matched, _MOST_LISTED)})


def find_neighbours(
    texts: Sequence[str], words: Sequence[str], homes: Sequence[Path]
) -> Neighbours:
    """What the `texts` and the `words` name, relative to any of `homes`.

    Modules are looked for in the last of them, which is the script's own folder, and in the
    folders that it may add to `sys.path`.
    """
    pending, strings = list(texts), set(words)
    modules: dict[Path, None] = {}
    sought: set[tuple[Path, str]] = set()
    places, import_path, browses = dict.fromkeys(homes), dict.fromkeys(homes[-1:]), False
    while pending:
        text = pending.pop()
        strings.update(_LITERAL.findall(text))
        browses = browses or bool(_BROWSES.search(text))
        if homes and _GOES_UP.search(text):
            places |= dict.fromkeys(homes[-1].parents[:-1][:2])
        if "sys.path" in text:
            import_path |= dict.fromkeys((*places, *_folders(_names(strings), places)))
        wanted = sorted(set(product(import_path, _imported(text))) - sought)
        sought.update(wanted)
        for module in (each for folder, name in wanted for each in _modules(folder, name)):
            if module not in modules and len(modules) < _MOST_MODULES:
                modules[module] = None
                with module.open("rb") as file:
                    data = file.read(_MODULE_BYTES * (module.suffix == ".py"))
                pending.append(data.decode(errors="replace"))
    names = _names(strings)
    folders = _folders(names, places)
    files = _tidy([*modules, *_data_files(names, [*places, *folders])])
    absolute = [Path(name) for name in names if name.startswith("/") and os.path.isfile(name)]
    return Neighbours(files, folders, _tidy(absolute), frozenset(strings), browses)


def _data_files(names: Sequence[str], places: Sequence[Path]) -> list[Path]:
    files = list(filter(os.path.isfile, _relative_to_each(names, places)))
    # onnx finds a model's external weights by itself.
    for model in [path for path in files if path.suffix == ".onnx"]:
        files += model.parent.glob(f"{escape(model.stem)}[._]*data")
    return files


def _names(strings: Iterable[str]) -> list[str]:
    # `data/{name}.npy` names its folder at least.
    names = sorted({name for text in strings for name in (text, os.path.dirname(text))})
    return [name for name in names if name.strip("./") and not name.startswith(_NOT_FILES)]


def _folders(names: Sequence[str], places: Iterable[Path]) -> tuple[Path, ...]:
    return _tidy(list(filter(os.path.isdir, _relative_to_each(names, places))))


def _relative_to_each(names: Sequence[str], places: Iterable[Path]) -> Iterator[Path]:
    return (place / name for place in places for name in names if not name.startswith("/"))


def _imported(text: str) -> Iterator[str]:
    for found in _IMPORT.findall(text):
        yield from re.findall(r"(?:^|,)\s*(\w[\w.]*)", "".join(found))


def _modules(folder: Path, name: str) -> Iterator[Path]:
    paths = _module_files(folder, name.split("."))
    return (path for path in paths if os.access(path, os.R_OK) and path.is_file())


def _module_files(folder: Path, parts: Sequence[str]) -> list[Path]:
    if not parts or not parts[0]:
        # A package with no `__init__.py`, of which any file may be meant.
        return sorted(folder.glob("*.py"))
    inner = folder / parts[0]
    if os.path.isfile(inner / "__init__.py"):
        return sorted((*inner.rglob("*.py"), *inner.rglob("*.so")))
    own = [folder / f"{parts[0]}.py", *folder.glob(f"{parts[0]}.*so")]
    return own + (_module_files(inner, parts[1:]) if os.path.isdir(inner) else [])


def _tidy(paths: list[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.normpath(path)) for path in paths))
