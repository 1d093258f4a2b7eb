"""The guard of one execution: whatever path the script computes, its writes stay in scratch.

| Kind | A write outside the view |
|---|---|
| `overlay` | There is no outside: the view lies over the whole file system |
| `sandbox` | Goes to the sandbox's own root folder |
| `landlock` | Is refused |
| `none` | Is made, so only the user's unedited script runs |
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from tvmrepro.errors import UsageError
from tvmrepro.execute import written
from tvmrepro.execute.case import Case
from tvmrepro.execute.view import View, absolute_paths, copy, existing_folder, small_files
from tvmrepro.process.scratch import read_left
from tvmrepro.text import encode_script
from tvmrepro.verdict.model import Outcome, Refusal, Writes

T = TypeVar("T")
Kind = Literal["overlay", "sandbox", "landlock", "none"]

_failed: set[tuple[Kind, tuple[Path, ...]]] = set()
"""The kinds that this system has refused, for scripts in those homes."""


class _Refused(Exception):
    """The system refused this kind of guard, and the script has not started."""


def kind_for(case: Case) -> Kind:
    """The best that is not known to fail. Trying one costs less than asking first."""
    if case.confined:
        return "sandbox"
    kinds: list[Kind] = ["overlay", "landlock"] if sys.platform == "linux" else []
    kinds = kinds[1:] if os.environ.get("TVMREPRO_NO_OVERLAY") else kinds
    return next((kind for kind in kinds if (kind, case.subject.homes) not in _failed), "none")


def may_run_edits(case: Case) -> bool:
    """Sure only once the case has run."""
    return case.unguarded or kind_for(case) != "none"


def require_guard(case: Case) -> None:
    if not may_run_edits(case):
        raise UsageError(
            f"An edited copy of {case.recipe.name} could change or delete any of your files, "
            "because this system has neither user namespaces nor Landlock to guard them.",
            "use Linux 5.13 or later, or pass --unguarded if the script writes no files",
        )


def with_best_guard(case: Case, attempt: Callable[[Kind], T]) -> T:
    while True:
        kind = kind_for(case)
        if case.is_edited:
            require_guard(case)
        try:
            return attempt(kind)
        except _Refused:
            _failed.add((kind, case.subject.homes))


def lay_out_sandbox(case: Case, root: Path) -> None:
    """Its own root folder, where it can write beside each absolute path that it names."""
    assert case.visible_files is not None
    root.mkdir()
    for path in (*absolute_paths(case.subject), *case.writes_through):
        if not any(
            map((folder := existing_folder(path.parent)).is_relative_to, case.writes_through)
        ):
            (root / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
    for path in case.visible_files.copied_whole:
        if not any(map(path.is_relative_to, (*case.writes_through, *case.hidden))):
            copy(path, root / path.relative_to("/"))


class Guard(ExitStack):
    """The block lasts while the script runs."""

    def __init__(self, case: Case, kind: Kind, scratch: Path) -> None:
        super().__init__()
        self._case, self._kind, self.scratch = case, kind, scratch
        self._root = scratch / "work"
        self._through = case.writes_through
        self._refused: dict[Path, int] = {}
        subject = case.subject
        self._start = subject.homes[0] if subject.homes else subject.place.parent

    def as_seen(self, path: Path) -> str:
        """The script's name for a real path."""
        return str(path if self._kind == "overlay" else self._root / path.relative_to("/"))

    def real_paths_in(self, text: str) -> str:
        plain = f"{self._root}/"
        # As JSON and faulthandler write letters outside ASCII.
        for root in {plain, json.dumps(plain)[1:-1], ascii(plain)[1:-1]}:
            text = text.replace(root, "/")
        return text

    def lay_out(self, aside: Path | None = None) -> dict[str, Any]:
        """Returns the guest's request. It is made `aside`, if the caller will move it."""
        case, made_in = self._case, aside or self.scratch
        for path in self._through:
            path.parent.mkdir(parents=True, exist_ok=True)
        view = View(case.subject, self._root, self._through, made_in / "work")
        data, own = encode_script(case.source), dict[str, Any]()
        if case.visible_files:
            view.lay_out_only(data, case.visible_files)
            if aside:  # Forks would share the sandbox's home folder.
                view.make(folder := Path(os.path.realpath(os.path.expanduser("~"))))
                own = {"variables": {"HOME": self.as_seen(folder)}}
        elif self._kind == "overlay":
            own = self._for_overlay(ported=view.lay_out_changes(data))
        else:
            view.lay_out_copies(data)
            own = self._for_landlock(view) if self._kind == "landlock" else {}
        for path in case.hidden:
            view.hide(path, under_overlay=self._kind == "overlay")
        failed, start = str(self.scratch / "unguarded"), self.as_seen(self._start)
        request = {"kind": self._kind, "failed": failed, "start": start, "variables": {}}
        return request | {"writable": list(map(str, self._through))} | own

    def _for_overlay(self, *, ported: bool) -> dict[str, Any]:
        subject = self._case.subject
        script = subject.place
        # A mounted file could not be replaced, so files get their writes when the script has ended.
        whole = [top for top in self._through if top.is_dir()]
        binds = [(path, path) for path in (*whole, *self._case.shared, self.scratch)]
        if ported and any(top in script.parents for top in whole):
            binds.append((self._root / script.relative_to("/"), script))
        return {
            "root": str(self._root),
            "spare": str(self.scratch / "mounts"),
            "needs": [str(self._start), str(script.parent)],
            "binds": [list(map(str, pair)) for pair in binds],
            "copied": list(map(str, (*small_files(subject), *self._through))),
        }

    def _for_landlock(self, view: View) -> dict[str, Any]:
        from tvmrepro.execute.refusals import Rules
        from tvmrepro.process.writes import watching

        allowed = [self.scratch, *self._case.shared, *self._through]
        rules = Rules(view, allowed, self.scratch / "reads")
        self._refused = rules.refused
        self.callback(rules.close)
        return {
            "allowed": list(map(str, allowed)),
            "variables": view.link_the_rest(),
            "watcher": self.enter_context(watching(self.scratch, rules.allows)),
        }

    def conclude(self, outcome: Outcome, keep: Path | None) -> Outcome:
        """Add what became of the script's writes. Those that were discarded are moved to `keep`."""
        started = outcome.phase != "setup" or self._kind in ("sandbox", "none")
        if not started and read_left(self.scratch / "unguarded"):
            raise _Refused
        files = written.files_among(self._let_through())
        refused = map(self._refusal, self._refused or self._shown_refusals(outcome))
        writes = Writes(
            (*refused, *self._unseen(files)),
            tuple(str(each.path) for each in files if os.path.isfile(each.path)),
            written.large_write(files),
            self._kind != "none",
        )
        if keep:
            written.keep(files, keep, (self._start, self._case.subject.place.parent))
        return replace(outcome, writes=writes)

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> Literal[False]:
        super().__exit__(kind, *details)
        if kind is not None and issubclass(kind, KeyboardInterrupt) and self._through:
            self._let_through()
        return False

    def _let_through(self) -> list[written.Written]:
        """Returns what stays private."""
        found = written.written_in((self._root, self.scratch / "root"))
        own = (each for each in found if each.path != self._case.subject.place)
        return written.let_through(own, self._through)

    def _unseen(self, files: list[written.Written]) -> list[Refusal]:
        """Files that it wrote in a copy of its folder, and then sought by their whole path."""
        if self._kind == "overlay" or not files:
            return []
        sought = set(absolute_paths(self._case.subject))
        sought.update(map(Path, os.fsdecode(read_left(self.scratch / "reads")).split("\0")))
        copies = (each.path for each in files if self._root in each.place.parents)
        return [replace(self._refusal(p), read_later=True) for p in copies if p in sought]

    def _refusal(self, path: Path) -> Refusal:
        later = read_left(self.scratch / "reads")[self._refused.get(path, sys.maxsize) :]
        read = self.real_paths_in(os.fsdecode(later)).split("\0")
        writable = written.to_make_writable(path)
        if self._case.on_worker or any(map(Path(writable).is_relative_to, self._through)):
            writable = ""
        return Refusal(str(path), writable, str(path) in read)

    def _shown_refusals(self, outcome: Outcome) -> list[Path]:
        errors = outcome.errors()
        if self._kind == "none" or not (errors or outcome.returncode > 0):
            return []
        from tvmrepro.execute.refusals import could_be_written, named_in_errors

        names = named_in_errors(outcome.log, errors, unwatched=self._kind == "landlock")
        paths = (Path(os.path.normpath(self._start / name)) for name in names if name.isprintable())
        return list(filter(could_be_written, dict.fromkeys(paths)))
