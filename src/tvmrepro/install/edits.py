"""Whether an installed package still is what its wheel held."""

from __future__ import annotations

import base64
import csv
import os
from pathlib import Path

from tvmrepro.install.model import Edits
from tvmrepro.store import files


def python_files(package: Path) -> list[str]:
    found = []
    for parent, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        found += [f"{parent}/{name}" for name in names if name.endswith(".py")]
    return sorted(found)


def edits_of(package: Path, metadata: Path) -> Edits | None:
    """By the hashes that the installer recorded, of its Python and its libraries."""
    # importlib.metadata would leave out the files that have been deleted.
    record = metadata / "RECORD"
    rows = csv.reader(record.read_text("utf-8").splitlines() if record.is_file() else ())
    recorded = {
        str(package.parent / name): hashed
        for name, hashed, _ in filter(None, rows)
        if name.startswith(f"{package.name}/") and name.endswith((".py", ".so"))
    }
    if not recorded:
        return None  # Some installers keep no list.
    changed = {}
    for path in {*recorded, *python_files(package)}:
        algorithm, _, then = recorded.get(path, "sha256=new").partition("=")
        if then and then != (now := _hash(path, algorithm)):
            changed[os.path.relpath(path, package.parent)] = now
    return Edits(tuple(sorted(changed)), files.digest(changed)) if changed else None


def _hash(path: str, algorithm: str) -> str:
    try:
        content = files.hash_of(path, algorithm)
    except OSError:
        return ""
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
