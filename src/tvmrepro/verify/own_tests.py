"""The tests that a change adds or edits, as files that can be run."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.git.diffs import FileDiff
from tvmrepro.git.model import File
from tvmrepro.git.repository import Repository
from tvmrepro.git.staging import Conflict, stage
from tvmrepro.install.patch_sources import Change
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.packages import known_packages
from tvmrepro.recipe.subject import Extras, Subject, subject_of
from tvmrepro.recipe.tests import SEPARATOR, lines_of, only_tests, tests_by_name
from tvmrepro.source.script import parse
from tvmrepro.store import cache, files

MOST_FILES = 10


@dataclass(frozen=True)
class Suite:
    """One subject, and those of its tests that are asked about. None means all."""

    subject: Subject
    tests: tuple[str, ...] | None = None

    def covers(self, test: str) -> bool:
        return self.tests is None or test.partition(SEPARATOR)[2].partition("[")[0] in self.tests


def files_to_run(change: Change) -> tuple[list[str], int]:
    """With how many are left out. A rename can touch enough tests to run for hours."""
    touched = [file for file in change.files if _is_test_file(file.new)]
    paths = list(dict.fromkeys(file.new or "" for file in touched))
    if len(paths) <= MOST_FILES:
        return paths, 0
    adding = (f for f in touched if any(re.match(r"\s*def test", line) for _, line in f.added))
    chosen = (list(dict.fromkeys(file.new or "" for file in adding)) or paths)[:MOST_FILES]
    return chosen, len(paths) - len(chosen)


def own_suites(change: Change, repository: Callable[[], Repository], extras: Extras) -> list[Suite]:
    reader = _Reader(change, repository)
    suites = []
    for path in files_to_run(change)[0]:
        text = reader.read(path)
        script = parse(text)
        if script is None:
            raise UsageError(f"{change.name} leaves {path} as invalid Python.", "correct the test")
        if tests := changed_tests(script.tree, [f for f in change.files if f.new == path]):
            suites.append(_suite(path, only_tests(text, tests), tests, reader, extras))
    if not suites:
        raise UsageError(
            f"{change.name} adds or edits no Python test.",
            "name a script that shows the bug: tvmrepro verify RECIPE --patch CHANGE",
        )
    return suites


def changed_tests(tree: ast.Module, diffs: list[FileDiff]) -> list[str]:
    """Those whose own lines changed; with none, those that use something that did."""
    added, gaps = set[int](), set[int]()
    for each in diffs:
        added, gaps = ({each.moved(place) for place in places} for places in (added, gaps))
        added.update(place for place, line in each.added if line.strip())
        gaps.update(place for place, line in each.removed if line.strip())

    def changed(node: ast.stmt) -> bool:
        lines = lines_of(node)
        return not (added.isdisjoint(lines) and gaps.isdisjoint(lines[1:]))

    tests = tests_by_name(tree)
    if direct := [name for name, node in tests.items() if changed(node)]:
        return direct
    names = {name for node in filter(changed, tree.body) for name in _defined(node)}
    return [name for name, node in tests.items() if names & set(_used(node))]


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    return [name for target in getattr(node, "targets", ()) for name in _used(target)]


def _used(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.arg):
            yield each.id if isinstance(each, ast.Name) else each.arg


def _is_test_file(path: str | None) -> bool:
    return bool(path and re.fullmatch(r"tests/(.+/)?(test_[^/]*|[^/]*_test)\.py", path))


def _suite(path: str, text: str, tests: list[str], reader: _Reader, extras: Extras) -> Suite:
    folder, name = posixpath.split(path)
    imported = set(re.findall(r"(?m)^\s*(?:from|import) +(\w+)", text))
    texts = {name: text} | {
        f"{module}.py": found
        for module in imported & reader.modules_in(folder)
        if (found := reader.read(f"{folder}/{module}.py"))
    }
    place = cache.folder("answers", "tests") / files.digest(texts)
    for each, content in texts.items():
        if not (place / each).exists():
            files.write_atomically(place / each, content.encode(errors="surrogateescape"))
    modules = re.findall(r"""(?m)(?:^\s*(?:from|import) +|importorskip\(['"])(\w+)""", text)
    packages = [p for p in known_packages(set(modules), text) if not _names(extras, p)]
    arguments = ("--runxfail", *extras.arguments)
    given = Extras(arguments, extras.variables, (*extras.packages, *packages), arch=extras.arch)
    recipe = parse_recipe(text, Path(name).stem, place / name)
    # A file's own `__main__` block may list its tests by hand, and miss the new one.
    return Suite(replace(subject_of(recipe, given, place), under_pytest=True), tuple(tests))


def _names(extras: Extras, package: str) -> bool:
    return any(re.match(rf"{package}(?![\w-])", each) for each in extras.packages)


@dataclass
class _Reader:
    """Files as the change leaves them."""

    change: Change
    repository: Callable[[], Repository]

    def modules_in(self, folder: str) -> set[str]:
        paths = [file.new for file in self.change.files if file.new]
        if self.change.commit:
            paths += [file.path for file in self.repository().files(self.change.commit)]
        beside = (Path(path) for path in paths if posixpath.dirname(path) == folder)
        return {path.stem for path in beside if path.suffix == ".py"}

    def read(self, path: str) -> str:
        change = self.change
        own = [file for file in change.files if file.new == path]
        if len(own) == 1 and own[0].old is None:
            return "".join(f"{line}\n" for _, line in own[0].added)
        if change.commit:
            return self.repository().read(change.commit, path)
        if change.pull:
            return change.pull.read(path)
        try:
            return self._rebuilt(path, own)
        except (Conflict, TvmreproError) as error:
            why = error.message if isinstance(error, TvmreproError) else "It does not apply there."
            raise UsageError(
                f"{change.name} holds only part of {path}, and the rest must come from a "
                f"repository. {why}",
                "give --repo the clone that the diff was made in, or name the test as RECIPE",
            ) from None

    def _rebuilt(self, path: str, own: list[FileDiff]) -> str:
        """From the version that the diff names, or else the main branch's."""
        repository = self.repository()
        old, diff = own[0].old, "".join(file.text for file in own)
        listed = repository.files(repository.main_branch())
        before = [file for file in listed if file.path == old]
        if named := re.search(r"(?m)^index (\w+)\.\.", own[0].text):
            blob = repository.git.ask("rev-parse", "-q", "--verify", f"{named[1]}^{{blob}}")
            before = [File(old or path, "100644", blob)] if blob else before
        with stage() as area:
            area.borrow_objects(repository.git)
            return area.read(area.apply(area.tree(None, before), diff), path)
