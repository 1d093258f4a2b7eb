"""A script, laid out as one test of TVM's suite. Its own text is kept as it was written."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from textwrap import wrap

from tvmrepro.recipe.tests import lines_of
from tvmrepro.source.editing import Edit, edited, replace
from tvmrepro.source.script import Script
from tvmrepro.source.tree import Definition, Span
from tvmrepro.verdict.labels import words_in
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.readings import Side, bounds_for, readings_in, side_of

_ENDING = '\n\n\nif __name__ == "__main__":\n    tvm.testing.main()\n'
_INDENT = "    "
_PREPARES_IMPORTS = re.compile(r"\benviron\b|\bsys\.(path|modules)\b|importorskip|RTLD_")
_READS_ARGUMENTS = re.compile(r"\bargv\b|parse_(known_)?args\(\)")
_EXITS = ("sys.exit", "exit", "quit", "SystemExit")


@dataclass(frozen=True)
class Framing:
    """What goes round the script's statements."""

    name: str
    about: Sequence[str] = ()
    """The docstring's paragraphs."""
    gpu: str = ""
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


def layouts(source: str, failure: Failure, framing: Framing, log: str) -> Iterator[str]:
    """First with everything inside the test, as TVM's are; then with the definitions outside.

    In a function, TVMScript may not see a local name, and a child process cannot be given one.
    Raises `SyntaxError`.
    """
    script = Script(_without_guard(Script(source)))
    script = Script(edited(script, [*_exits(script), *_checks(script, failure, log)]))
    body = script.tree.body
    last = max((at for at, node in enumerate(body) if isinstance(node, Definition)), default=-1)
    yield _laid_out(script, framing, 0)
    if 0 <= last < len(body) - 1:
        yield _laid_out(script, framing, last + 1)


def with_tvms_ending(source: str) -> str:
    """For a file that is made of tests already."""
    script = Script(source)
    spare = {n for node in script.tree.body if _is_guard(node) for n in lines_of(node)}
    lines = [line for number, line in enumerate(script.lines, 1) if number not in spare]
    if "import tvm.testing" not in lines:
        imports = [node for node in script.tree.body if _is_import(node)]
        own = [node for node in imports if script.text_of(node) == "import tvm"]
        after = (own or imports)[-1].end_lineno if imports else 0
        lines.insert(after or 0, "import tvm.testing")
    return re.sub(r"\n{4,}(?=def |@|class )", "\n\n\n", "\n".join(lines).strip("\n")) + _ENDING


def _is_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _without_guard(script: Script) -> str:
    """What `if __name__ == "__main__":` holds is the test."""
    edits = []
    for guard in script.tree.body:
        if isinstance(guard, ast.If) and _is_guard(guard):
            first, last = script.span(guard.body[0]), script.span(guard.body[-1])
            depth = guard.body[0].col_offset
            edits.append(replace(script, guard, Span(first.start, last.end, depth)))
    return edited(script, edits)


def _exits(script: Script) -> Iterator[Edit]:
    """pytest fails a test that exits, even with 0."""
    statements: list[ast.Expr | ast.Raise] = [*script.all(ast.Expr), *script.all(ast.Raise)]
    for node in statements:
        call = node.value if isinstance(node, ast.Expr) else node.exc
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) in _EXITS):
            continue
        status = call.args[0] if call.args else ast.Constant(0)
        if isinstance(status, ast.Constant) and status.value:
            said = status.value if isinstance(status.value, str) else f"exit {status.value!r}"
            yield replace(script, node, f"raise AssertionError({said!r})")
        elif any(isinstance(each, Definition) for each in script.ancestors(node)):
            continue
        elif isinstance(status, ast.Constant):
            yield replace(script, node, "return")
        else:
            leaves = "" if node is script.tree.body[-1] else "; return"
            yield replace(script, node, "assert not (", script.span(status), ")", leaves)


def raises(script: Script, failure: Failure) -> Iterator[Edit]:
    """A `raise` at the end of each handler that could swallow the failure."""
    for node in script.all(ast.Try) if failure.statement else ():
        if any(failure.statement in " ".join(script.text_of(each).split()) for each in node.body):
            ends = (handler.body[-1] for handler in node.handlers)
            yield from (_after(script, x, "raise") for x in ends if not isinstance(x, ast.Raise))


def _checks(script: Script, failure: Failure, log: str) -> Iterator[Edit]:
    """A script may only show its bug, where a test must fail of it."""
    yield from raises(script, failure)
    if failure.kind != "wrong-result" or failure.exception:
        return
    shown, readings = list(_printed(script)), readings_in(log)
    ours, theirs = (
        [each for each in shown if side_of(each[0]) is side] for side in (Side.TVM, Side.REFERENCE)
    )
    for (label, got, one), (its_label, wanted, other) in zip(ours, theirs, strict=False):
        if len(ours) == len(theirs) and script.parent[one] is script.parent[other]:
            both = [r for r in readings for x in (label, its_label) if [*r.label[-len(x) :]] == x]
            check = f"tvm.testing.assert_allclose({got}, {wanted}, {bounds_for(both)})"
            yield _after(script, max(one, other, key=lambda each: each.lineno), check)


def _printed(script: Script) -> Iterator[tuple[list[str], str, ast.stmt]]:
    """Each value that is printed after a label: its words, the expression, and the statement."""
    for node in script.all(ast.Expr):
        call = node.value
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "print"):
            continue
        parts = [p for a in call.args for p in (a.values if isinstance(a, ast.JoinedStr) else [a])]
        for label, part in pairwise(parts):
            value = part.value if isinstance(part, ast.FormattedValue) else part
            if isinstance(label, ast.Constant) and not isinstance(value, ast.Constant):
                yield words_in(str(label.value)), ast.unparse(value), node


def _after(script: Script, node: ast.stmt, statement: str) -> Edit:
    end, before = script.span(node).end, script.lines[node.lineno - 1][: node.col_offset]
    return Edit(Span(end, end), ("; " if before.strip() else f"\n{before}", statement))


def _laid_out(script: Script, framing: Framing, outside: int) -> str:
    """The first `outside` statements stay out of the test."""
    body, at_top = script.tree.body, _imports_and_their_set_up(script)
    head: list[int] = []
    shared: list[int] = []
    inside: list[int] = []
    done = 0
    for at, node in enumerate(body):
        end = len(script.lines) if node is body[-1] else node.end_lineno or 0
        # With the comments above it.
        numbers, done = range(done + 1, end + 1), max(done, end)
        if at or ast.get_docstring(script.tree) is None:
            (head if node in at_top else shared if at < outside else inside).extend(numbers)
    imports = [line for number in head if not (line := script.lines[number - 1]).startswith("#!")]
    parts = (
        _with_imports(imports, ["pytest"] * bool(framing.gpu) + ["tvm.testing"]),
        "\n".join(script.lines[number - 1] for number in shared),
        "\n".join([*_opening(script, framing), *_indented(script, inside)]),
    )
    return "\n\n\n".join(part.strip("\n") for part in parts if part.strip()) + _ENDING


def _imports_and_their_set_up(script: Script) -> set[ast.stmt]:
    """Set-up goes to the top only if it uses no name that a statement left below has bound."""
    body = script.tree.body
    last_import = max((at for at, node in enumerate(body) if _is_import(node)), default=-1)
    found, bound_below = set[ast.stmt](), set[str]()
    for node in body[: last_import + 1]:
        names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
        movable = bound_below.isdisjoint(each.id for each in names)
        if _is_import(node) or (movable and _sets_up(node, script.text_of(node))):
            found.add(node)
        else:
            bound_below.update(each.id for each in names if isinstance(each.ctx, ast.Store))
    return found


def _indented(script: Script, numbers: list[int]) -> list[str]:
    in_string, lines = _string_lines(script), list[str]()
    for number in numbers:
        line = script.lines[number - 1]
        if number in in_string:
            lines.append(line)
        elif line.strip() or (lines and lines[-1]):
            lines.append(_INDENT + line if line.strip() else "")
    return lines or [f"{_INDENT}pass"]


def _sets_up(node: ast.stmt, text: str) -> bool:
    return not isinstance(node, Definition) and _PREPARES_IMPORTS.search(text) is not None


def _with_imports(head: list[str], needed: list[str]) -> str:
    lines = [f"import {name}" for name in needed if f"import {name}" not in head]
    at = head.index("import tvm") + 1 if "import tvm" in head else len(head)
    return re.sub(r"\n{3,}", "\n\n", "\n".join([*head[:at], *lines, *head[at:]]))


def _string_lines(script: Script) -> set[int]:
    """Those that go on with a string, which an indent would change."""
    strings: list[ast.expr] = [*script.all(ast.Constant), *script.all(ast.JoinedStr)]
    return {
        number
        for node in strings
        if node.end_lineno != node.lineno and not isinstance(script.parent[node], ast.Expr)
        if re.search(r"'''|\"\"\"|\\\n", script.text_of(node))
        for number in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }


def _opening(script: Script, framing: Framing) -> list[str]:
    patches = [f"monkeypatch.setenv({n!r}, {value!r})" for n, value in framing.variables.items()]
    if framing.arguments or _READS_ARGUMENTS.search(script.source):
        patches.append(f'monkeypatch.setattr("sys.argv", {["script.py", *framing.arguments]!r})')
    marks = []
    if gpu := framing.gpu:
        skip = f'not tvm.device("{gpu}").exist, reason="needs {gpu}"'
        marks = ["@pytest.mark.gpu", f"@pytest.mark.skipif({skip})"]
    first = [*_docstring(framing.about), *(f"global {name}" for name in _globals(script)), *patches]
    definition = f"def {framing.name}({'monkeypatch' * bool(patches)}):"
    return [*marks, definition, *(line and _INDENT + line for line in first)]


def _globals(script: Script) -> list[str]:
    """Names that would otherwise become the test's own, though they are also set outside it."""
    names = {name for node in script.all(ast.Global) for name in node.names}
    imports = set(filter(_is_import, script.tree.body))
    for (scope, name), bindings in script.variables.items():
        if scope is script.tree and len({each.node in imports for each in bindings}) == 2:
            names.add(name)
    return sorted(names)


def _docstring(paragraphs: Sequence[str]) -> list[str]:
    safe = (text.replace("\\", "\\\\").replace('"', "'") for text in paragraphs if text.strip())
    wrapped = (wrap(text, 88, break_long_words=False, break_on_hyphens=False) for text in safe)
    text = "\n\n".join("\n".join(lines) for lines in wrapped)
    closing = '\n"""' if "\n" in text else '"""'
    return [*f'"""{text}{closing}'.split("\n"), ""] if text else []
