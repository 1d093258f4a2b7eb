"""The files that a reader needs beside a script."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tvmrepro.importing.names import files_read
from tvmrepro.records.runs import Run
from tvmrepro.source.script import parse

_NOT_FOUND = re.compile(r"No such file or directory: '([^'\n]+)'|[Cc]annot find file (\S+)")
_PYTESTS_OWN = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def files_used(run: Run, script: str) -> tuple[str, ...]:
    """The user's files that the run opened, named from the script's folder where they are in it."""
    opened = [Path(path) for path, fingerprint in run.files_read.items() if fingerprint]
    # Python does not hear of the files that native code opens.
    named = (home / name for name in _named(script) for home in _homes(run))
    names = (_as_named(path, run) for path in (*opened, *filter(os.path.isfile, named)))
    return tuple(sorted({name for name in names if Path(name).name not in _PYTESTS_OWN}))


def files_missing(run: Run, script: str) -> tuple[str, ...]:
    """Those for want of which the run showed nothing."""
    if run.verdict.conclusive:
        return ()
    if run.failure and (said := _NOT_FOUND.search(run.failure.detail or run.failure.message)):
        wanted = [_as_named(Path(said[1] or said[2]), run), *_named(script)]
    elif run.failure is None or any(name in run.failure.detail for name in _named(script)):
        wanted = _named(script)
    else:
        return ()
    absent = (n for n in wanted if not any(os.path.exists(home / n) for home in _homes(run)))
    return tuple(dict.fromkeys(absent))


def _named(script: str) -> list[str]:
    parsed = parse(script)
    return files_read(parsed.tree) if parsed else []


def _homes(run: Run) -> list[Path]:
    folders = (run.path and os.path.dirname(run.path), run.start)
    return [Path(folder) for folder in folders if folder]


def _as_named(path: Path, run: Run) -> str:
    home = next((home for home in _homes(run) if path.is_relative_to(home)), None)
    return str(path.relative_to(home) if home else path)
