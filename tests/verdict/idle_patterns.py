"""Run the in-memory tests of judging and importing, and list each regular expression in
`verdict/` and `importing/` that matched nothing. Delete it, or add the input that needs it.

    python tests/verdict/idle_patterns.py
"""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = {
    str(path): path
    for package in ("verdict", "importing")
    for path in (ROOT / "src/tvmrepro" / package).glob("*.py")
}
TESTS = [str(ROOT / "tests" / folder) for folder in ("verdict", "importing", "corpus")]
USES = ("match", "fullmatch", "search", "findall", "finditer", "split", "sub")
COMPILE = re.compile
matched = set()


class Watched:
    def __init__(self, pattern, site):
        self._pattern, self._site = pattern, site

    def __getattr__(self, name):
        real = getattr(self._pattern, name)
        if name not in USES or self._site in matched:
            return real

        def use(*arguments, **named):
            finds = real if name.endswith("match") else self._pattern.search
            if finds(*(arguments[1:2] if name == "sub" else arguments)):
                matched.add(self._site)
            return real(*arguments, **named)

        return use


def watch(name):
    real = getattr(re, name)

    def call(pattern, *arguments, **named):
        caller = sys._getframe(1)
        if caller.f_code.co_filename not in FILES:
            return real(pattern, *arguments, **named)
        site = (caller.f_code.co_filename, caller.f_lineno)
        if name == "compile":
            return Watched(real(pattern, *arguments), site)
        texts = arguments[: 2 if name == "sub" else 1]
        flags = arguments[len(texts) :] if name != "split" else ()
        return getattr(Watched(COMPILE(pattern, *flags), site), name)(*texts, **named)

    setattr(re, name, call)


def sites():
    for name, path in FILES.items():
        for statement in ast.walk(ast.parse(path.read_text())):
            for node in ast.iter_child_nodes(statement):
                function = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
                only_validates = isinstance(statement, ast.Expr)
                if function in {f"re.{use}" for use in ("compile", *USES)} and not only_validates:
                    yield name, node.lineno


class UntilAllMatch:
    def __init__(self):
        self.sites = set(sites())

    def pytest_runtest_teardown(self, item):
        item.session.shouldstop = self.sites <= matched and "every pattern has matched"


if __name__ == "__main__":
    for use in ("compile", *USES):
        watch(use)
    os.fsync = lambda _: None  # Each import writes a recipe, and the disk would take most time.
    progress = UntilAllMatch()
    pytest.main(["-q", "--tb=no", "-m", "not slow", "-p", "no:cacheprovider", *TESTS], [progress])
    idle = sorted(progress.sites - matched)
    for name, line in idle:
        text = FILES[name].read_text().split("\n")[line - 1].strip()
        print(f"{FILES[name].relative_to(ROOT)}:{line}: {text}")
    sys.exit(bool(idle))
