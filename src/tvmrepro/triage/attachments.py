"""The files that a case is given beside its script: loose ones, and those in its archives."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from filecmp import cmp
from pathlib import Path, PurePosixPath

from tvmrepro.errors import UsageError
from tvmrepro.store.archives import is_archive, unpack

DOWNLOAD = "download it into attachments/ in its folder, where an archive will do, and go on"
Files = dict[str, str]
"""For each name that the script sees, where the file is now."""


def attachments_in(folder: Path) -> Files:
    """An archive stays too, since a script may open it itself. A loose file wins over its files."""
    loose = files_in(folder)
    found: Files = {}
    for name in (name for name in loose if is_archive(folder / name)):
        for member, place in files_in(unpack(folder / name)).items():
            wanted = str(Path(name).parent / member)
            if wanted not in loose and not cmp(found.setdefault(wanted, place), place, False):
                raise UsageError(
                    f"Two archives in {folder} hold different files named {member}.",
                    "keep the archive that the script is meant for",
                )
    return found | loose


def files_in(folder: Path) -> Files:
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
    return {str(path.relative_to(folder)): str(path.resolve()) for path in paths if path.is_file()}


def placed(wanted: Iterable[str], attached: Mapping[str, str]) -> Files:
    """Where a script reads `models/a.onnx`, the only `a.onnx` goes there, with its neighbours."""
    moved: Files = {}
    for name in map(PurePosixPath, map(os.path.normpath, wanted)):
        same = [each for each in map(PurePosixPath, attached) if each.name == name.name]
        if str(name) in attached or len(same) != 1 or name.is_absolute() or ".." in name.parts:
            continue
        for each, place in attached.items():
            if PurePosixPath(each).parent == same[0].parent:  # A model's weights lie beside it.
                moved[str(name.parent / PurePosixPath(each).name)] = place
    return moved | dict(attached)
