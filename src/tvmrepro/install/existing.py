"""A TVM that the user already has: an environment or a built checkout. Neither is changed."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.errors import InstallError, StoreError
from tvmrepro.install.distribution import installed_as, is_release, python_files
from tvmrepro.install.interpreters import active_or_own_interpreter
from tvmrepro.install.model import PACKAGE, Distribution, Edits, Facts, Identity, Install
from tvmrepro.install.probe import ProbeFailed, probe
from tvmrepro.settings import Settings
from tvmrepro.store import cache, files, home


@dataclass(frozen=True)
class _Remembered:
    facts: Facts
    stamp: str
    distribution: Distribution | None
    edits: Edits | None


def environment(python: str) -> Install:
    install = _probed(Install(python, Identity("environment", python)))
    facts, found = install.identity.facts, install.identity.distribution
    # An editable install, or PYTHONPATH, gives a checkout's package, which no RECORD lists.
    tree, in_tree, _ = (facts.file or "").rpartition("/python/tvm/")
    head = None
    if in_tree:
        install, head = _with_checkout_edits(install, Path(tree))
    return install.with_facts(
        facts,
        version=found.version if found and found.name == PACKAGE else facts.version,
        distribution=found and replace(found, is_release=is_release(found)),
        commit=head
        or facts.commit
        or facts.build_options.get("GIT_COMMIT_HASH", "").replace("NOT-FOUND", "")
        or None,
    )


def checkout(tree: Path, settings: Settings) -> Install:
    settings.require_trust("python")
    python = active_or_own_interpreter()
    if settings.python:
        from tvmrepro.install.pythons import find_python

        python = find_python(settings.python)
    # Python would otherwise write bytecode into the user's tree.
    variables = tree_variables(tree) | {
        "PYTHONPYCACHEPREFIX": str(home.cache() / "answers/bytecode")
    }
    try:
        install = _probed(Install(python, Identity("checkout", str(tree)), variables))
    except ProbeFailed as error:
        raise InstallError(
            error.message,
            "finish its build, and give --python an interpreter with its dependencies",
        ) from error
    facts = install.identity.facts
    check_own_libraries(facts, tree, Path(variables["TVM_LIBRARY_PATH"]))
    install, commit = _with_checkout_edits(install, tree)
    return install.with_facts(facts, version=facts.version, commit=commit)


def _with_checkout_edits(install: Install, tree: Path) -> tuple[Install, str | None]:
    """And the commit that the checkout differs from."""
    from tvmrepro.git.client import Git  # Only now: a run of a release has no use for git.

    git = Git.at(tree)
    commit = git.commit_of("HEAD") if git.tree and shutil.which("git") else None
    diff = git.run("diff-index", "-p", "HEAD") if commit else ""
    changes = diff.strip().encode(errors="replace").decode()
    edited = re.findall(r"(?m)^diff --git a/(.*) b/", changes)
    install = install.with_facts(
        install.identity.facts,
        key=files.digest(install.identity.key, commit or "", changes),
        modified=bool(changes),
        edits=Edits(tuple(edited), files.digest(changes)) if changes else None,
    )
    return install, commit


def library_folder(tree: Path) -> Path:
    """The one folder in which a build left its libraries."""
    lib = tree / "build" / "lib"
    own = [path for path in lib.glob("libtvm*") if not path.name.startswith("libtvm_ffi")]
    if own or (any(lib.glob("*")) and not any(lib.parent.glob("libtvm*"))):
        return lib
    return lib.parent


def tree_variables(tree: Path) -> dict[str, str]:
    """What makes Python import the TVM in this source tree."""
    packages = [tree / "python", tree / "topi" / "python"]
    return {
        "PYTHONPATH": os.pathsep.join(str(path) for path in packages if path.is_dir()),
        "TVM_LIBRARY_PATH": str(library_folder(tree)),
    }


def check_own_libraries(facts: Facts, tree: Path, libraries: Path) -> None:
    """A tree that imports with another TVM's code would give that TVM's verdicts."""
    strays = [
        path
        for path in facts.libraries
        if not Path(path).name.startswith("libtvm_ffi")
        and not any(Path(path).is_relative_to(own.resolve()) for own in (libraries, tree / "build"))
    ]
    if facts.file is None or not Path(facts.file).is_relative_to(tree.resolve()):
        problem = f"`import tvm` finds {facts.file}, which is outside the tree"
    elif strays:
        problem = f"`import tvm` loads {strays[0]}, which is not from its build"
    elif facts.runtime_only:
        problem = "its compiler library is missing or does not load, so TVM is runtime-only"
    else:
        return
    raise ProbeFailed(
        f"{tree} is not built: {problem}.",
        "the build must leave its libraries in build/ or build/lib/",
    )


def _probed(install: Install) -> Install:
    """Probe the install, unless its files are as they were the last time."""
    variables = install.environment()
    relevant = [
        variables.get(name) for name in ("PYTHONPATH", "TVM_LIBRARY_PATH", "LD_LIBRARY_PATH")
    ]
    name = files.digest(install.python, install.identity.spec, relevant)
    path = cache.folder("answers", "probe") / f"{name}.json"
    known = files.read_cached(path, _Remembered)
    if known is None or known.stamp != _stamp(install, known.facts):
        facts = probe(install)
        stamp = _stamp(install, facts)
        known = _Remembered(facts, stamp, *installed_as(Path(facts.file or "").parent))
        with suppress(StoreError):
            files.write_json(path, known)
    key, edits = files.digest(name, known.stamp), known.edits
    return install.with_facts(
        known.facts,
        key=key,
        distribution=known.distribution,
        edits=edits,
        modified=edits is not None,
    )


def _stamp(install: Install, facts: Facts) -> str:
    package = Path(facts.file or install.python).parent
    prefix = Path(install.python).parent.parent
    watched = [install.python, facts.file, package, package.parent, *facts.libraries]
    watched += sorted(prefix.glob("lib/python*/site-packages"))
    watched += python_files(package) if facts.file else []
    if folder := install.variables.get("TVM_LIBRARY_PATH"):
        watched.append(folder)
    times = []
    for path in watched:
        with suppress(OSError):
            times.append((str(path), os.stat(path or "").st_mtime_ns))
    return files.digest(times)
