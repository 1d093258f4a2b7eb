"""Scripts that are files of tests, and the tests in them that were asked for."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tvmrepro.recipe.model import Recipe
from tvmrepro.source.script import Script, parse

SEPARATOR = "::"
"""Between a file and a test in a node id, and so in the name of such a recipe."""
_SETTINGS = ("conftest.py", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_DEFINES_TEST = re.compile(r"(?m)^(?:def test|class \w*Test)")
_PROGRAM = re.compile(r"^(sys\.)?exit\(|^raise SystemExit|\.parse_args\(\)")
_STARTS_RUNNER = re.compile(r"\b(pytest|testing|unittest)\.main\b")
_USED_BY_TVM = re.compile(
    r"\b(prim_func|function|ir_module|macro|inline|script|template)\b|register"
)


def chosen_test(recipe: Recipe) -> str:
    return recipe.name.partition(SEPARATOR)[2]


def is_named_as_tests(path: Path) -> bool:
    return path.match("test_*.py") or path.match("*_test.py")


def needs_pytest(recipe: Recipe) -> bool:
    """Whether `python FILE` would leave its tests, or those that were asked for, unrun."""
    if chosen_test(recipe):
        return True
    path, source = recipe.path or Path("script.py"), recipe.source
    named_so = is_named_as_tests(path)
    if path.suffix != ".py" or not (named_so or _DEFINES_TEST.search(source)):
        return False
    script = None if _STARTS_RUNNER.search(source) else parse(source)
    if script is None or any(map(_is_main_guard, script.tree.body)):
        return False
    tests = _tests(script, with_fixtures=named_so or "pytest" in source or ".testing" in source)
    used = {node.id for node in script.all(ast.Name)}
    if not tests:
        return named_so and (_hides_tests(script) or not any(map(_does_work, script.tree.body)))
    return bool(tests - used) and (named_so or not any(map(_is_program_s, script.tree.body)))


def tests_by_name(tree: ast.Module | ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """The functions and methods that pytest would collect, by their ids within the file."""
    found: dict[str, ast.FunctionDef] = {}
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            found |= {f"{node.name}{SEPARATOR}{n}": each for n, each in tests_by_name(node).items()}
        elif isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            found[node.name] = node
    return found


def only_tests(source: str, chosen: Collection[str]) -> str:
    """With blank lines for the other test functions, unless something names them.

    In a long file they cost seconds to port and collect, and may not even be defined on this TVM.
    """
    script = parse(source)
    tests = tests_by_name(script.tree) if script else {}
    kept = {name.partition("[")[0].partition(SEPARATOR)[0] for name in chosen}
    if not script or not kept <= {name.partition(SEPARATOR)[0] for name in tests}:
        return source
    words = Counter(re.findall(r"\btest\w*", source))
    lines = source.split("\n")
    for name, node in tests.items():
        if name not in kept and words[name] == 1:
            start, end = lines_of(node).start - 1, lines_of(node).stop - 1
            lines[start:end] = [""] * (end - start)
    return "\n".join(lines)


def lines_of(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def pytest_settings(folder: Path) -> list[Path]:
    """The files by which the user configures a test in this folder."""
    paths = (parent / name for parent in (folder, *folder.parents) for name in _SETTINGS)
    return [path for path in paths if path.is_file()]


def with_runner(source: str, test: str) -> str:
    """A test file that runs its tests, or this one, when it is given to Python."""
    script, lines = parse(source), source.split("\n")
    if script:
        inside = {n: _is_main_guard(node) for node in script.tree.body for n in lines_of(node)}

        def is_spare(n: int) -> bool:
            """`only_tests` leaves long gaps."""
            return inside.get(n, n > 2 and not "".join(lines[n - 3 : n]))

        lines = [line for n, line in enumerate(lines, 1) if not is_spare(n)]
    target = f"__file__ + {SEPARATOR + test!r}" if test else "__file__"
    runner = f"    import pytest, sys\n\n    sys.exit(pytest.main([{target}, *sys.argv[1:]]))\n"
    return "\n".join(lines).rstrip() + f'\n\n\nif __name__ == "__main__":\n{runner}'


def _is_program_s(node: ast.stmt) -> bool:
    """Whether it reads the command line or exits, which pytest's import of the file cannot bear."""
    simple = isinstance(node, ast.Expr | ast.Assign | ast.Raise)
    return simple and bool(_PROGRAM.search(ast.unparse(node)))


def _hides_tests(script: Script) -> bool:
    """Whether some are defined under a condition."""
    blocks = (node for node in script.tree.body if isinstance(node, ast.If | ast.Try))
    inner = (each for block in blocks for each in block.body if isinstance(each, ast.FunctionDef))
    return any(each.name.startswith("test") for each in inner)


def _does_work(node: ast.stmt) -> bool:
    """Whether it is a step of a plain script, and not a definition that pytest may collect."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return any(_USED_BY_TVM.search(ast.unparse(each)) for each in node.decorator_list)
    if isinstance(node, ast.Assign) and re.match(r"test_|Test|pytestmark", ast.unparse(node)):
        return False
    return any(isinstance(each, ast.Call | ast.Assert) for each in ast.walk(node))


def _tests(script: Script, *, with_fixtures: bool) -> set[str]:
    found = set()
    for node in script.tree.body:
        decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        if _USED_BY_TVM.search(re.sub(r"\(.*\)", "", decorators)):
            continue
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            if with_fixtures or len(node.args.args) <= len(node.args.defaults):
                found.add(node.name)
        elif isinstance(node, ast.ClassDef):
            methods = (each.name for each in node.body if isinstance(each, ast.FunctionDef))
            bases = " ".join(map(ast.unparse, node.bases))
            has_tests = any(name.startswith("test") for name in methods)
            if "TestCase" in bases or (node.name.startswith("Test") and has_tests):
                found.add(node.name)
    return found


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
