"""The distribution that an installed `tvm` came in, by the files that its installer recorded."""

from __future__ import annotations

import base64
import csv
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from tvmrepro.install.model import PACKAGE, Distribution, Edits, Identity
from tvmrepro.store import cache, files

_CODE = (".py", ".so", ".dylib")
# Of the published wheels, for a cache that does not hold them.
_MARKS_ON_X86_LINUX = {
    "0.25.0": "ee6415707abd4b5a055e",
    "0.25.0.post1": "67b8488975945e4413e1",
    "0.26.0": "6dd4ed20e67f40a0a41c",
    "0.27.0": "02bf3da24607c2f0c63a",
    "0.27.0.post1": "e3b1ea2bf3dae4b3a19d",
}


def python_files(package: Path) -> list[str]:
    found = []
    for parent, folders, names in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        found += [f"{parent}/{name}" for name in names if name.endswith(".py")]
    return sorted(found)


def installed_as(package: Path) -> tuple[Distribution | None, Edits | None]:
    """And what has changed since. Of two that wrote over each other, the one whose files stay."""
    found = [
        (_distribution(metadata, recorded), _edits(package, recorded))
        for metadata, recorded in _owners(package)
    ]
    return min(found, key=lambda each: len(each[1].files) if each[1] else 0, default=(None, None))


def is_release(found: Distribution) -> bool:
    """Whether an environment has the index's own files. The index is never asked."""
    if found.name != PACKAGE or found.file is not None:
        return False
    # `--find-links` leaves no trace, so the installer's word is taken only as a last resort.
    if own := _mark_of_release(found.version):
        return own == found.mark
    return re.fullmatch(r"[\d.]+(rc\d+)?(\.post\d+)?", found.version) is not None


def _mark_of_release(version: str) -> str | None:
    for path in cache.folder("installs", "").glob(f"{version}-*"):
        tvm = cache.peek(path, Identity)
        if tvm and tvm.release == version:
            for owner in _owners(Path(tvm.facts.file or "").parent):
                return _distribution(*owner).mark
    on_x86_linux = (sys.platform, os.uname().machine) == ("linux", "x86_64")
    return _MARKS_ON_X86_LINUX.get(version) if on_x86_linux else None


def normalized(file: str) -> str:
    """The distribution's name in that of a wheel or a `.dist-info`."""
    return re.sub(r"[_.]+", "-", file.partition("-")[0]).lower()


def _owners(package: Path) -> list[tuple[Path, dict[str, str]]]:
    """Each `.dist-info` that lists the package, with the hashes of its Python and libraries."""
    found = []
    # importlib.metadata would leave out the files that have been deleted.
    for record in sorted(package.parent.glob("*-*.dist-info/RECORD")):
        with suppress(OSError):
            lines = record.read_text("utf-8", "replace").splitlines()
            rows = csv.reader(line for line in lines if line.startswith(f"{package.name}/"))
            recorded = {row[0]: row[1] for row in rows if row[1:] and row[0].endswith(_CODE)}
            if f"{package.name}/__init__.py" in recorded:
                found.append((record.parent, recorded))
    return found


def _distribution(metadata: Path, recorded: dict[str, str]) -> Distribution:
    # A wheel that was packed by hand may list no hashes.
    hashes = {name: then or _hash(metadata.parent / name) for name, then in recorded.items()}
    version, mark = metadata.stem.partition("-")[2], files.digest(sorted(hashes.items()))
    return Distribution(normalized(metadata.name), version, mark, _source(metadata))


def _source(metadata: Path) -> str | None:
    """Installers note an address only for what they did not get from an index (PEP 610)."""
    note = metadata / "direct_url.json"
    if not note.exists():
        return None
    from urllib.parse import unquote, urlsplit

    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        name = unquote(urlsplit(json.loads(note.read_bytes())["url"]).path).rpartition("/")[2]
        return name if name.endswith(".whl") else ""
    return ""


def _edits(package: Path, recorded: dict[str, str]) -> Edits | None:
    site, changed = package.parent, {}
    for name in {*recorded, *(os.path.relpath(path, site) for path in python_files(package))}:
        algorithm, _, then = recorded.get(name, "sha256=new").partition("=")
        if then and then != (now := _hash(site / name, algorithm)):
            changed[name] = now
    return Edits(tuple(sorted(changed)), files.digest(changed)) if changed else None


def _hash(path: Path, algorithm: str = "sha256") -> str:
    try:
        content = files.hash_of(path, algorithm)
    except OSError:
        return ""
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
