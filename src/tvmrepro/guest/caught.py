"""Write down what goes wrong without failing the script: in its handlers, threads and children."""

from __future__ import annotations

import os
import re
import sys
import threading
from importlib import machinery
from typing import Any, ClassVar

from tvmrepro.guest import journal
from tvmrepro.guest.imports import after_import

_MOST = 40
_MAY_SWALLOW = re.compile(
    rb"\b(?:except|finally|async|suppress|quit|return(?! +\S))\b|[rR]aises|[eE]xit"
)


def watch(script: str, source: bytes) -> None:
    _watch_threads(script)
    _watch_neighbours(script)
    if b"concurrent" in source or b"asyncio" in source:
        after_import("concurrent.futures", lambda: _watch_futures(script))
    if b"multiprocessing" in source:
        after_import("multiprocessing.pool", lambda: _watch_pools(script))
    if b"subprocess" in source or b"multiprocessing" in source:
        _watch_children()


def may_swallow(source: bytes) -> bool:
    return _MAY_SWALLOW.search(source) is not None


def compile_with_notes(source: bytes, path: str, script: str) -> Any:
    if not may_swallow(source):
        return compile(source, path, "exec", dont_inherit=True)
    import ast

    from tvmrepro.guest.handlers import add_notes

    tree = compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    return compile(add_notes(tree, path, script), path, "exec", dont_inherit=True)


def _watch_threads(script: str) -> None:
    """Only the script's own. pytest replaces `threading.excepthook`, and 3.7 has none."""
    start = threading.Thread.start

    def watched_start(thread: Any) -> None:
        if sys._getframe(1).f_code.co_filename == script:
            run = thread.run

            def watched_run() -> None:
                try:
                    run()
                except Exception:
                    Notes(script).note("thread")
                    raise

            thread.run = watched_run
        start(thread)

    threading.Thread.start = watched_start  # type: ignore[method-assign,assignment]


def _watch_neighbours(script: str) -> None:
    """The modules beside the script are as much its author's. No bytecode keeps their notes."""
    folder = os.path.dirname(script)

    class Loader(machinery.SourceFileLoader):
        def get_code(self, name: str) -> Any:
            text = self.get_data(self.path) if os.path.dirname(self.path) == folder else b""
            if may_swallow(text):
                return compile_with_notes(text, self.path, script)
            return super().get_code(name)

    sys.path_importer_cache[folder] = machinery.FileFinder(
        folder,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (Loader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _watch_futures(script: str) -> None:
    """A pool keeps a job's error to itself until somebody asks."""
    future = sys.modules["concurrent.futures"].Future
    keep = future.set_exception

    def watched(self: Any, exception: Any) -> None:
        _add(_entry(script, exception, "handled"))
        keep(self, exception)

    future.set_exception = watched


def _watch_pools(script: str) -> None:
    def watch_kind(kind: Any) -> None:
        keep = kind._set

        def watched(self: Any, index: int, ended: tuple[bool, Any]) -> None:
            if not ended[0]:
                _add(_entry(script, ended[1], "handled"))
            keep(self, index, ended)

        kind._set = watched

    pool = sys.modules["multiprocessing.pool"]
    for kind in (pool.ApplyResult, pool.MapResult, pool.IMapIterator, pool.IMapUnorderedIterator):
        if "_set" in vars(kind):
            watch_kind(kind)


def _watch_children() -> None:
    """subprocess and multiprocessing both learn of a child's end this way."""
    wait = os.waitpid

    def watched(pid: int, options: int) -> tuple[int, int]:
        ended, status = wait(pid, options)
        if ended and os.WIFSIGNALED(status):
            journal.add(child_signals=[*journal.get("child_signals", []), os.WTERMSIG(status)][:99])
        return ended, status

    os.waitpid = watched


class Notes:
    """The calls that `handlers` adds to a script."""

    held: ClassVar[dict[int, Any]] = {}
    """By the line of a `with`, the error that last left its body."""

    def __init__(self, script: str) -> None:
        self._script = script

    def give_up(self, line: int) -> None:
        journal.add(gave_up_at=line)

    def note(self, fate: str, foreseen: bool = False) -> None:
        _add(_entry(self._script, sys.exc_info()[1], fate, foreseen))

    def hold(self, line: int) -> None:
        self.held[line] = _entry(self._script, sys.exc_info()[1], "handled")

    def note_held(self, line: int) -> None:
        """The script has got past that `with`, so its manager swallowed what was held."""
        _add(self.held.pop(line, None))


def _entry(script: str, error: BaseException | None, fate: str, foreseen: bool = False) -> Any:
    if not isinstance(error, Exception) or len(journal.get("caught", [])) >= _MOST:
        return None
    trace = error.__traceback__
    control_flow = (LookupError, StopIteration, StopAsyncIteration)
    if isinstance(error, control_flow) and trace and trace.tb_next is None:
        return None  # The script's own, perhaps in a long loop.
    from tvmrepro.guest import raised

    return {"fate": fate, "foreseen": foreseen, "raised": raised.describe_caught(error, script)}


def _add(entry: dict[str, Any] | None) -> None:
    known = journal.get("caught", [])
    if entry and entry not in known:
        journal.add(caught=[*known, entry])
