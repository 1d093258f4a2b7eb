"""Whether a TVM has all that a change was made on top of."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable

from tvmrepro.git.diffs import FileDiff
from tvmrepro.git.repository import Repository
from tvmrepro.install.build_inputs import PACKAGE, is_beside_tvm, is_in_package
from tvmrepro.install.model import Identity, Install
from tvmrepro.install.patch_sources import Change
from tvmrepro.install.patched import package_of

_MADE_FROM = re.compile(r"(?m)^index (\w+)\.\.")


def has_base(install: Install, change: Change, repository: Callable[[], Repository]) -> bool:
    """False where history does not tell. A diff file has none, and is doubted only on evidence."""
    tvm = install.identity
    if change.pull:
        return tvm.commit is not None and change.pull.base_is_in(tvm.commit)
    if change.commit:
        return _has_parent(tvm, change.commit, repository())
    return all(_was_made_from(file, install) for file in change.files)


def _has_parent(tvm: Identity, commit: str, repository: Repository) -> bool:
    """Or lacks only its tests and docs."""
    tag = repository.release_tag(tvm.release) if tvm.release else None
    own = tag or (tvm.commit and repository.find(tvm.commit))
    parent = next(iter(repository.parents(commit)), None)
    if not (own and parent):
        return False
    if repository.is_ancestor(parent, own):
        return True
    differing = set(repository.files(own)) ^ set(repository.files(parent))
    return all(is_beside_tvm(file.path) for file in differing)


def _was_made_from(file: FileDiff, install: Install) -> bool:
    """git names the version of each file that a diff starts from."""
    named = _MADE_FROM.search(file.text)
    if not (named and file.old and is_in_package(file.old)):
        return True
    path = package_of(install) / file.old.removeprefix(PACKAGE)
    data = path.read_bytes() if path.is_file() else b""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest().startswith(named[1])
