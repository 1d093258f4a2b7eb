"""What the user named, as one source for each case."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.github import address
from tvmrepro.parallel import unless_cancelled
from tvmrepro.progress import Notice
from tvmrepro.recipe.folders import (
    REPORTS,
    SCRIPTS,
    SUPPORT,
    is_test_data,
    read_by_scripts,
    some_of,
)
from tvmrepro.recipe.model_flags import MODEL_PACKAGES
from tvmrepro.settings import Context, Settings
from tvmrepro.store.archives import is_archive, stem_of, unpack
from tvmrepro.store.cache import is_unpacked
from tvmrepro.text import read_text, without_credentials
from tvmrepro.triage.attachments import Files, files_in
from tvmrepro.triage.folder import is_case_folder, own_files

if TYPE_CHECKING:
    from tvmrepro.github.client import Issue

_ADDRESS = re.compile(r"(?i)https?://|[\w-]+/[\w.-]+#\d+$")
_POSTS = (".md", ".markdown", ".eml")
_TVM_IMPORT = re.compile(r"(?m)^\W*(?:import|from) tvm")
_REPO_TERM = re.compile(r"(?:^|\s)repo:(\S+)")
_SORT_TERM = re.compile(r"(?:^|\s)sort:\S+")


@dataclass(frozen=True)
class Source:
    label: str
    """As the user would name it again."""
    identity: str
    """The same however it was named, so that its folder is found again."""
    stem: str
    path: Path | None = None
    in_folder: bool = False
    """Whether the user handed over its folder, and so what lies beside it."""
    attached: Files = field(default_factory=dict)
    """What came with it in an archive."""
    issue: Issue | None = None
    """As a search gave it, without its comments."""


def find_sources(
    named: Sequence[str | Path], searches: Sequence[str], limit: int, context: Context
) -> list[Source]:
    """Each once. A mistake in any name is found before GitHub is asked anything."""
    found: list[Source] = []
    queries = [(context.settings.issue_repo, terms) for terms in searches]
    left_out: list[Path] = []
    for name in map(str, named):
        path = Path(name).expanduser()
        if name and os.path.lexists(path):
            found += _at(path, left_out)
        elif not _ADDRESS.match(name):
            raise UsageError(
                f"There is no file or folder named {name}.",
                "give files, folders or issue URLs; a GitHub search is --search 'TERMS'",
            )
        elif query := _search_in(name, context.settings):
            queries.append(query)
        else:
            found.append(_linked(name, context.settings))
    if left_out:
        context.notify(Notice(f"Not taken for cases, unless you name them: {some_of(left_out)}"))
    for repo, terms in queries:
        found += _searched(repo, terms, limit, context)
    unique: dict[str, Source] = {}
    for source in found:
        unique.setdefault(source.identity, source)
    return list(unique.values())


def _at(path: Path, left_out: list[Path]) -> Iterator[Source]:
    if path.is_dir() and not is_test_data(path):
        yield from _walk(path, path.resolve(), left_out, set())
    elif not (is_case_folder(path.parent) or path.name in own_files(path.parent)):
        # A shell's `*` brings our own output along.
        yield from _packed(path) if is_archive(path) else [_local(path, in_folder=False)]


def _packed(archive: Path) -> list[Source]:
    """As a folder would give them. One that gives none is a case itself, which will say why."""
    itself = replace(_local(archive, in_folder=False), stem=stem_of(archive))
    try:
        top = unpack(archive)
    except (UsageError, PermissionError):
        return [itself]
    inside = [_local(top, in_folder=True)] if is_test_data(top) else _walk(top, top, [], set())
    found, files = _cases_in_archive(list(inside)), files_in(top)
    if len(found) == 1:
        return [replace(itself, path=found[0].path, in_folder=True, attached=files)]
    names = (os.path.relpath(each.label, top) for each in found)
    return [
        replace(
            each,
            label=f"{archive}/{name}",
            identity=f"{itself.identity}/{name}",
            stem=f"{itself.stem}-{each.stem}",
        )
        for each, name in zip(found, names, strict=True)
    ] or [itself]


def _cases_in_archive(found: Sequence[Source]) -> list[Source]:
    """What a report names beside it is that report's, and a log is no report."""
    paths = {each.path: each for each in found if each.path}
    prose = {path for path in paths if path.suffix.lower() in REPORTS and path.is_file()}
    left_out = set()
    for path in prose:
        text = ""
        with suppress(TvmreproError):
            text = read_text(path)
        beside = (path.parent / word.strip(".") for word in set(re.findall(r"[\w.-]{3,99}", text)))
        named = [each for each in beside if each not in prose and os.path.isfile(each)]
        cases = [each for each in named if each in paths]
        if _TVM_IMPORT.search(text) or (len(cases) == 1 and path.suffix.lower() in _POSTS):
            paths[path] = replace(paths[path], attached={x.name: str(x) for x in named})
            left_out.update(cases)
        else:
            left_out.add(path)
    return [source for path, source in paths.items() if path not in left_out] or list(found)


def _walk(folder: Path, top: Path, left_out: list[Path], read: set[Path]) -> Iterator[Source]:
    if is_case_folder(folder) or os.path.exists(folder / "pyvenv.cfg"):
        return
    try:
        names = sorted(set(os.listdir(folder)) - own_files(folder) - {"__pycache__"})
    except OSError:
        yield _local(folder, in_folder=False)  # Its case will say why.
        return
    paths = [folder / name for name in names if not name.startswith(".")]
    read = read | read_by_scripts(paths, folder.resolve())
    for path in paths:
        itself = path / "model.onnx" if is_test_data(path) else path
        real, suffix = Path(os.path.realpath(itself)), path.suffix.lower()
        # A link in a stranger's archive may lead to a file of the user's.
        if not real.is_relative_to(top) or real in read or path.name in SUPPORT:
            left_out.append(path)
        elif is_test_data(path):
            yield _local(path, in_folder=True)
        elif os.path.isdir(path):
            yield from () if path.is_symlink() else _walk(path, top, left_out, read)
        elif is_archive(path) and not is_unpacked(path):
            yield from _packed(path)
        elif suffix in (*SCRIPTS, *MODEL_PACKAGES, *REPORTS) and os.path.isfile(path):
            yield _local(path, in_folder=True)
        else:
            left_out.append(path)


def _local(path: Path, *, in_folder: bool) -> Source:
    real = Path(os.path.realpath(path))
    return Source(str(path), str(real), path.stem or real.name, path, in_folder)


def _linked(url: str, settings: Settings) -> Source:
    issue = address.parse_issue(url, address.site_of(address.api_url(settings)))
    if issue is None:
        raise UsageError(
            f"{without_credentials(url)} is not the address of a GitHub issue or search.",
            "give https://github.com/OWNER/NAME/issues/N, or save the text and name the file",
        )
    return Source(url, str(issue).lower(), f"{issue.repo.partition('/')[2]}-{issue.number}")


def _search_in(url: str, settings: Settings) -> tuple[str, str] | None:
    """The repository and the terms of an issue list, as a browser shows its address."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    listed = re.fullmatch(r"/([^/]+/[^/]+)/issues/?", parts.path)
    site = address.site_of(address.api_url(settings))
    if listed and address.parse_issue(f"https://{parts.netloc}/{listed[1]}/issues/1", site):
        return listed[1], parse_qs(parts.query).get("q", ["is:open"])[0]
    return None


def _searched(repo: str | None, terms: str, limit: int, context: Context) -> list[Source]:
    from tvmrepro.github.client import connect_github
    from tvmrepro.report.draft import TVM_REPO

    if named := _REPO_TERM.search(terms):
        repo, terms = named[1], _REPO_TERM.sub("", terms)
    elif repo is None:
        context.settings.require_trust("issue-repo")
    where = address.checked_repo(repo or TVM_REPO)
    context.notify(f"Searching the issues of {where}")
    github, terms = connect_github(context.settings, context.notify), _SORT_TERM.sub("", terms)
    found = unless_cancelled(lambda: github.search(where, terms, newest=limit))
    issues = sorted(found.issues, key=lambda issue: -issue.number)
    if issues[limit:] or not found.complete:
        every = f"{len(issues)}{'' if found.complete else ' or more'}"
        taken = f"Taking the newest {len(issues[:limit])} of the {every} issues that match"
        context.notify(Notice(f"{taken}; narrow the search, or raise --limit"))
    short = where.partition("/")[2]
    return [
        Source(
            each.html_url, f"{where}#{each.number}".lower(), f"{short}-{each.number}", issue=each
        )
        for each in issues[:limit]
    ]
