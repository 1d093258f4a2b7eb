"""Fitting patches to one TVM's own files, which are only read."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tvmrepro.errors import InstallError
from tvmrepro.git.diffs import parse_diff
from tvmrepro.git.model import File
from tvmrepro.git.repository import Repository
from tvmrepro.git.staging import Conflict, CutShort, Stage, stage
from tvmrepro.install.build_inputs import PACKAGE, is_in_package
from tvmrepro.install.revision import Patch, with_labels


class DoesNotFit(InstallError):
    """The patch conflicts with this TVM, or is one that it cannot take."""


class ChangesNothing(DoesNotFit):
    """This TVM already has the change, or lacks the one to revert."""


def fit(area: Stage, tree: str, patch: Patch, label: str) -> tuple[str, Patch]:
    """The tree after the patch, and the patch as it applies there with no merging."""
    reverse = patch.how == "reverted"
    try:
        after = area.apply(tree, patch.diff, reverse=reverse)
    except CutShort as conflict:
        raise DoesNotFit(
            f"{patch.name} cannot be {patch.how} on TVM {label}: it is cut short, or conflicts in "
            f"{conflict} only in its last lines.",
            "see that all of it was copied, or name a TVM that is nearer to it",
        ) from None
    except Conflict as conflict:
        raise DoesNotFit(
            f"{patch.name} cannot be {patch.how} on TVM {label}: it conflicts in {conflict}.",
            "name a TVM that is nearer to it; `tvmrepro verify` looks for one",
        ) from None
    if after == tree:
        raise ChangesNothing(
            f"TVM {label} {'does not have' if reverse else 'already has'} {patch.name}.",
            f"use {'--patch' if reverse else '--revert'}, or another TVM",
        )
    return after, replace(patch, diff=area.diff(*((after, tree) if reverse else (tree, after))))


class Fitting:
    """An installed package, and the patches that it has been given so far."""

    def __init__(self, area: Stage, package: Path, label: str) -> None:
        self._area, self._package, self._label = area, package, label
        self._tree: str | None = None
        self.paths: set[str] = set()
        """The files that the patches have to do with."""
        self.patches: tuple[Patch, ...] = ()

    def add(self, patch: Patch) -> None:
        """Raises `DoesNotFit`, and then stays as it was."""
        tree = self._with(path for file in parse_diff(patch.diff) for path in file.paths)
        self._tree, fitted = fit(self._area, tree, patch, with_labels(self._label, self.patches))
        self.patches += (fitted,)

    def swap(self, folders: set[str], files: Iterable[File]) -> str:
        """The diff that puts these files in place of the Python that lies directly in `folders`."""
        theirs = [
            file._replace(mode="100644")
            for file in files
            if posixpath.dirname(file.path) in folders and file.path.endswith(".py")
        ]
        ours = [f"{f}/{path.name}" for f in folders for path in self._source(f"{f}/").glob("*.py")]
        before = self._with([*ours, *(file.path for file in theirs)])
        return self._area.diff(before, self._area.tree(before, theirs, drop=ours))

    def export(self, top: Path) -> None:
        """Write those of `paths` that exist now under `top`."""
        self._area.export(self._with(()), top)

    def _source(self, path: str) -> Path:
        return self._package / path.removeprefix(PACKAGE)

    def _with(self, paths: Iterable[str]) -> str:
        fresh = sorted(set(paths) - self.paths)
        if fresh or self._tree is None:
            sources = {p: self._source(p) for p in fresh if is_in_package(p)}
            stored = self._area.store({p: each for p, each in sources.items() if each.is_file()})
            self._tree = self._area.tree(self._tree, stored)
            self.paths.update(fresh)
        return self._tree


@contextmanager
def fitting(package: Path, label: str, repository: Repository | None) -> Iterator[Fitting]:
    with stage() as area:
        if repository is not None:
            area.borrow_objects(repository.git)
        yield Fitting(area, package, label)


def for_merging(
    patches: Iterable[Patch], repository: Callable[[], Repository], *, named: bool
) -> Repository | None:
    """The repository, if it may hold the versions that these diffs were made from."""
    useful = any((each.commit or named) and "\nindex " in each.diff for each in patches)
    return repository() if useful else None


def parent_folders(package: Path, patch: Patch, repository: Repository) -> Patch | None:
    """What gives a package the folders that a commit changes, as its parent had them.

    The commit then applies, whatever came between. None where that changes nothing, or is
    the top of the package, which goes with its libraries.
    """
    folders = {posixpath.dirname(path) for file in parse_diff(patch.diff) for path in file.paths}
    parents = repository.parents(patch.commit) if patch.commit else []
    if not parents or PACKAGE.rstrip("/") in folders:
        return None
    repository.complete(parents[0])
    with fitting(package, "", repository) as fitted:
        diff = fitted.swap(folders, repository.files(parents[0]))
    names = ",".join(sorted(map(posixpath.basename, folders)))
    return Patch("applied", f"{names}@{parents[0][:10]}", diff, parents[0]) if diff else None
