"""Write down how each test ends, under pytest or unittest. They only return a status.

Each event is a line of JSON, written at once, so the list is true whenever the process dies.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from typing import Any

from tvmrepro.guest import journal

MARK = "tvmrepro: test "
"""Starts the line of the log at which a test's own output begins or ends."""
# pytest's capture would swallow the stack of a crash, and its handler would replace TVM's.
# Its long tracebacks print every argument, and printing a half-made TVM object crashes.
_OPTIONS = ["--capture=no", "--tb=short", "-p", "no:faulthandler", "-p", "no:cacheprovider"]


class Recorder:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._file = os.open(request["tests"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.done = set(request.get("tests_done", ()))
        self.chosen: str = request["test"]

    def write(self, event: str, test: str = "", **facts: Any) -> None:
        line = json.dumps({"event": event, "id": test, **facts})
        os.write(self._file, line.encode() + b"\n")

    def start(self, test: str) -> None:
        self._mark(test)
        self.write("start", test)

    def end(self, test: str) -> None:
        self.write("end", test, facts=journal.take_own_facts())
        self._mark("")

    def fail(self, test: str, error: BaseException) -> None:
        from tvmrepro.guest import raised

        self.write("fail", test, raised=raised.describe(error, self._request["script"]))

    def _mark(self, test: str) -> None:
        sys.stdout.flush()
        os.write(1, f"\n{MARK}{test or 'ended'}\n".encode(errors="replace"))


def watch_pytest(recorder: Recorder) -> None:
    pytest: Any = sys.modules["pytest"]
    main = pytest.main

    def watched(args: Any = None, plugins: Any = None) -> Any:
        recorder.write("runner")
        words = [*(sys.argv[1:] if args is None else args), *_OPTIONS]
        # Whoever names a test that is known to fail wants to see it fail.
        words += ["--runxfail"] if recorder.chosen else []
        return main(words, [*(plugins or ()), _plugin(recorder)])

    pytest.main = watched


def watch_handlers(script: str) -> None:
    """pytest compiles the file itself. No cache may keep our notes, or lack them."""
    from tvmrepro.guest.handlers import add_notes

    rewrite: Any = sys.modules["_pytest.assertion.rewrite"]
    rewrite_asserts = rewrite.rewrite_asserts

    def with_notes(tree: Any, source: Any, path: Any, *rest: Any) -> None:
        if str(path) == script:
            add_notes(tree, script, script)
        rewrite_asserts(tree, source, path, *rest)

    rewrite.rewrite_asserts = with_notes
    rewrite._read_pyc = rewrite._write_pyc = lambda *_, **__: None


def _plugin(recorder: Recorder) -> object:
    def name(node: Any) -> str:
        return str(node.nodeid.partition("::")[2])

    def reason(report: Any) -> str:
        said = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        return str(said).replace("Skipped: ", "", 1)

    def is_chosen(test: str) -> bool:
        chosen = recorder.chosen
        return not chosen or test == chosen or test.startswith((chosen + "[", chosen + "::"))

    class Plugin:
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            recorder.write("collected", known=[name(item) for item in items[:5000]])
            items[:] = [x for x in items if is_chosen(name(x)) and name(x) not in recorder.done]

        def pytest_collectreport(self, report: Any) -> None:
            if report.skipped:
                recorder.write("skip", reason=reason(report))

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            recorder.start(nodeid.partition("::")[2])

        def pytest_runtest_logfinish(self, nodeid: str) -> None:
            recorder.end(nodeid.partition("::")[2])

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.skipped and hasattr(report, "wasxfail"):
                why = report.wasxfail or "no reason is given"
                recorder.write("skip", name(report), reason=f"it is expected to fail: {why}")
            elif report.skipped:
                recorder.write("skip", name(report), reason=reason(report))
            elif report.failed and str(report.longrepr).startswith("[XPASS(strict)]"):
                recorder.write("excused", name(report))

        def pytest_exception_interact(self, node: Any, call: Any) -> None:
            error = call.excinfo.value
            if type(error).__name__ == "CollectError":
                error = error.__cause__ or error.__context__ or error
            if "async def functions are not natively supported" in str(error):
                recorder.write("skip", name(node), reason="it needs a plugin for async tests")
                recorder.write("excused", name(node))
                return
            recorder.fail(name(node) if call.when != "collect" else "", error)

        def pytest_internalerror(self, excinfo: Any) -> None:
            recorder.fail("", excinfo.value)

    return Plugin()


def watch_unittest(recorder: Recorder) -> None:
    unittest: Any = sys.modules["unittest"]

    def name(test: Any) -> str:
        return "::".join(test.id().split(".")[-2:]) if hasattr(test, "_testMethodName") else ""

    def before(method: str, note: Any) -> None:
        original = getattr(unittest.TextTestResult, method)

        @functools.wraps(original)
        def noting(result: Any, *arguments: Any) -> Any:
            note(*arguments)
            return original(result, *arguments)

        setattr(unittest.TextTestResult, method, noting)

    def fail(test: Any, *details: Any) -> None:
        if details[-1] is not None:  # A subtest that passed has no error.
            recorder.fail(name(test), details[-1][1])

    def skip(test: Any, reason: Any) -> None:
        recorder.write("skip", name(test), reason=str(reason))

    before("startTestRun", lambda: recorder.write("runner"))
    before("startTest", lambda test: recorder.start(name(test)))
    before("stopTest", lambda test: recorder.end(name(test)))
    for method in ("addError", "addFailure", "addSubTest"):
        before(method, fail)
    before("addSkip", skip)
    before("addExpectedFailure", lambda test, _: skip(test, "it is expected to fail"))
    before("addUnexpectedSuccess", lambda test: recorder.write("excused", name(test)))
    run = unittest.TestCase.run
    if recorder.done:
        unittest.TestCase.run = lambda t, *a, **k: (
            None if name(t) in recorder.done else run(t, *a, **k)
        )
