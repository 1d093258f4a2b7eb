"""Write down what goes wrong without failing the script: in its handlers, threads and children."""

from __future__ import annotations

import os
import re
import sys
import threading
from typing import Any

from tvmrepro.guest import journal
from tvmrepro.guest.imports import after_import

_MOST = 40
_SWALLOWS = re.compile(r"suppress$|raises$|assertRaises")
_OF_THE_WORLD = re.compile(
    r"Not\(\).*'(?:exists?|isfile|\w*enabled|is_available|which)'|'len'.*'argv'"
)
_ANNOUNCED = re.compile(
    r"^OK\b|(?i:as expected|(?<!un)expected(?:ly)? \w*(?:error|exception|fail|refus|reject)"
    r"|expected\W*[.)]|(?<!in)correctly|as it should|fall(?:ing|s)? ?back)"
)


def watch_threads(script: str) -> None:
    """Only the script's own. pytest replaces `threading.excepthook`, and 3.7 has none."""
    start = threading.Thread.start

    def watched_start(thread: Any) -> None:
        if sys._getframe(1).f_code.co_filename == script:
            run = thread.run

            def watched_run() -> None:
                try:
                    run()
                except Exception:
                    note(script, "thread")
                    raise

            thread.run = watched_run
        start(thread)

    threading.Thread.start = watched_start  # type: ignore[method-assign,assignment]


def watch_pools(script: str) -> None:
    """A pool keeps a job's error to itself until somebody asks."""

    def watch() -> None:
        future = sys.modules["concurrent.futures"].Future
        keep = future.set_exception

        def watched(self: Any, exception: Any) -> None:
            note(script, "ignored")
            keep(self, exception)

        future.set_exception = watched

    after_import("concurrent.futures", watch)


def watch_children() -> None:
    """subprocess and multiprocessing both learn of a child's end this way."""
    wait = os.waitpid

    def watched(pid: int, options: int) -> tuple[int, int]:
        ended, status = wait(pid, options)
        if ended and os.WIFSIGNALED(status):
            journal.add(child_signals=[*journal.get("child_signals", []), os.WTERMSIG(status)][:99])
        return ended, status

    os.waitpid = watched


def with_notes(source: bytes, script: str) -> Any:
    """What to compile: the script, with a call wherever it swallows an error or gives up quietly.

    A trace function would slow every call in TVM. TVMScript reads the file, so it sees no change.
    """
    if not re.search(rb"except|suppress|[rR]aises|exit|quit|return(?! +\S)", source):
        return source
    import ast

    def code(text: str, place: Any) -> Any:
        own = f"__import__('sys').modules[{__name__!r}]"
        statement = ast.parse(text.replace("OWN", own, 1)).body[0]
        for part in ast.walk(statement):
            ast.copy_location(part, place)
        return statement

    tree = compile(source, script, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    for node in list(ast.walk(tree)):
        for handler in getattr(node, "handlers", ()):
            lacks = handler.type and re.search("ImportError|ModuleNotF", ast.dump(handler.type))
            call = f"OWN.note({script!r}, {_fate(node, handler)!r})"
            if lacks and _gives_up(handler.body):
                call = f"OWN.journal.add(gave_up_at={handler.lineno})"
            handler.body.insert(0, code(call, handler))
        if isinstance(node, ast.If):
            if _gives_up(node.body) and _OF_THE_WORLD.search(ast.dump(node.test)):
                node.body.insert(0, code(f"OWN.journal.add(gave_up_at={node.lineno})", node))
        elif isinstance(node, ast.With):
            name = _called(node.items[-1].context_expr)
            if _SWALLOWS.match(name):
                call = f"OWN.note({script!r}, {'ignored' if name == 'suppress' else 'expected'!r})"
                attempt = code(f"try: pass\nexcept: {call}; raise", node)
                attempt.body, node.body = node.body, [attempt]
    return tree


def _called(node: Any) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _gives_up(body: list[Any]) -> bool:
    """Whether all that it does is say something and leave."""
    import ast

    *said, last = [_called(getattr(node, "value", None)) for node in body]
    returns = isinstance(body[-1], ast.Return) and body[-1].value is None
    return (returns or last in ("exit", "quit")) and all(name == "print" for name in said)


def _fate(attempt: Any, handler: Any) -> str:
    """What the script means to do with the error."""
    import ast

    def fails(node: Any) -> bool:
        never = isinstance(node, ast.Assert) and getattr(node.test, "value", True) in (False, 0)
        return never or isinstance(node, ast.Raise)

    parts: list[Any] = [part for node in handler.body for part in ast.walk(node)]
    words = " ".join(p.value for p in parts if isinstance(getattr(p, "value", None), str))
    demanded = any(map(fails, [*attempt.body[1:][-1:], *attempt.orelse]))
    if demanded or any(isinstance(p, ast.Assert) for p in parts) or _ANNOUNCED.search(words):
        return "expected"
    if all(isinstance(node, (ast.Pass, ast.Import, ast.ImportFrom)) for node in handler.body):
        return "ignored"
    return "handled"


def note(script: str, fate: str) -> None:
    error = sys.exc_info()[1]
    known = journal.get("caught", [])
    if not isinstance(error, Exception) or len(known) >= _MOST:
        return
    trace = error.__traceback__
    if isinstance(error, (LookupError, StopIteration)) and trace and trace.tb_next is None:
        return  # The script's own control flow, perhaps in a long loop.
    from tvmrepro.guest import raised

    entry = {"fate": fate, "raised": raised.describe(error, script)}
    if entry not in known:
        journal.add(caught=[*known, entry])
