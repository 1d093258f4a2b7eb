"""What the user named, as one source for each case."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.github import address
from tvmrepro.parallel import unless_cancelled
from tvmrepro.progress import Notice
from tvmrepro.recipe.model_flags import MODEL_PACKAGES
from tvmrepro.recipe.named_files import find_neighbours
from tvmrepro.settings import Context, Settings
from tvmrepro.text import read_text, without_credentials
from tvmrepro.triage.folder import is_case_folder, own_files

if TYPE_CHECKING:
    from tvmrepro.github.client import Issue

SCRIPTS = (".py", ".ipynb")
_REPORTS = (".md", ".markdown", ".txt", ".eml", ".json", "")
_SUPPORT = ("conftest.py", "__init__.py", "setup.py", "requirements.txt")
_ADDRESS = re.compile(r"(?i)https?://|[\w-]+/[\w.-]+#\d+$")
_REPO_TERM = re.compile(r"(?:^|\s)repo:(\S+)")
_NAMES_SHOWN = 5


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
        more = len(left_out) - _NAMES_SHOWN
        names = ", ".join(map(str, left_out[:_NAMES_SHOWN])) + f" and {more} more" * (more > 0)
        context.notify(Notice(f"Not taken for cases, unless you name them: {names}"))
    for repo, terms in queries:
        found += _searched(repo, terms, limit, context)
    unique: dict[str, Source] = {}
    for source in found:
        unique.setdefault(source.identity, source)
    return list(unique.values())


def is_test_data(path: Path) -> bool:
    """A folder in ONNX's layout, which is one case."""
    return os.path.isfile(path / "model.onnx") and any(path.glob("test_data_set_*"))


def _at(path: Path, left_out: list[Path]) -> Iterator[Source]:
    if path.is_dir() and not is_test_data(path):
        yield from _walk(path, path.resolve(), left_out, set())
    elif not (is_case_folder(path.parent) or path.name in own_files(path.parent)):
        yield _local(path, in_folder=False)  # A shell's `*` brings our own output along.


def _walk(folder: Path, top: Path, left_out: list[Path], read: set[Path]) -> Iterator[Source]:
    if is_case_folder(folder) or os.path.exists(folder / "pyvenv.cfg"):
        return
    try:
        names = sorted(set(os.listdir(folder)) - own_files(folder) - {"__pycache__"})
    except OSError:
        yield _local(folder, in_folder=False)  # Its case will say why.
        return
    paths = [folder / name for name in names if not name.startswith(".")]
    read = read | _read_by_scripts(paths, folder.resolve())
    for path in paths:
        itself = path / "model.onnx" if is_test_data(path) else path
        real, suffix = Path(os.path.realpath(itself)), path.suffix.lower()
        # A link in a stranger's archive may lead to a file of the user's.
        if not real.is_relative_to(top) or real in read or path.name in _SUPPORT:
            left_out.append(path)
        elif is_test_data(path):
            yield _local(path, in_folder=True)
        elif os.path.isdir(path):
            yield from () if path.is_symlink() else _walk(path, top, left_out, read)
        elif suffix in (*SCRIPTS, *MODEL_PACKAGES, *_REPORTS) and os.path.isfile(path):
            yield _local(path, in_folder=True)
        else:
            left_out.append(path)


def _read_by_scripts(paths: Sequence[Path], home: Path) -> set[Path]:
    """Modules and data, which belong to a script's case."""
    read: set[Path] = set()
    for path in (each for each in paths if each.suffix == ".py" and os.path.isfile(each)):
        with suppress(TvmreproError, OSError):
            text = read_text(path)
            named = find_neighbours([text], (), [home]).files
            read |= {each for each in named if _serves(each, text)} - {home / path.name}
    return read


def _serves(file: Path, script: str) -> bool:
    """A script that merely mentions another case must not hide it."""
    if file.suffix == ".py":
        return file.name not in script
    with file.open("rb") as stream:
        return file.suffix != ".md" and not re.search(rb"(import|from) tvm", stream.read(2**20))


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
    found = unless_cancelled(
        lambda: connect_github(context.settings, context.notify).search(where, terms.strip())
    )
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
