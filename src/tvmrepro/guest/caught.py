"""Write down the errors that do not end the script: those it catches, and those of its threads."""

from __future__ import annotations

import re
import sys
import threading
from typing import Any

from tvmrepro.guest import journal

_MOST = 40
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


def with_noting_handlers(source: bytes, script: str) -> Any:
    """What to compile: the script, with a call to `note` at the top of each `except` clause.

    A trace function would slow every call in TVM. TVMScript reads the file, so it sees no change.
    """
    if b"except" not in source:
        return source
    import ast

    tree = compile(source, script, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    for node in ast.walk(tree):
        for handler in getattr(node, "handlers", ()):
            own = f"__import__('sys').modules[{__name__!r}]"
            call = ast.parse(f"{own}.note({script!r}, {_fate(node, handler)!r})").body[0]
            for part in ast.walk(call):
                ast.copy_location(part, handler)
            handler.body.insert(0, call)
    return tree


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
