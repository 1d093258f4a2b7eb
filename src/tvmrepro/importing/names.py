"""What a script defines, uses and does, from its syntax alone."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator

_GIVEN = {*dir(builtins), "__file__"}
_FILE_NAME = re.compile(
    r"[^\s{}*%:]*[\w-]\.(?:onnx|pkl|pickle|np[yz]|pth?|pt2|pb|h5|keras|tflite|params|safetensors"
    r"|json|bin|txt|csv|so|tar|zip|gz|png|jpe?g|log)"
)
_SHOWING = (".show", ".info", ".write")
_READS = re.compile(r"(?i)load|read|open|parse|session|from_?file")
_WRITES = re.compile(r"(?i)save|write|dump|export|tofile|relpath|download|retrieve")


def imported(tree: ast.AST) -> set[str]:
    """The top-level packages."""
    modules = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.add(node.module)
    return {module.partition(".")[0] for module in modules}


def defined(tree: ast.AST) -> set[str]:
    """Every name that is bound, in any scope."""
    names: set[str | None] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        else:
            names.add(getattr(node, "name", None))
    return {name for name in names if name}


def undefined(tree: ast.AST) -> set[str]:
    known = defined(tree)
    return set() if "*" in known else set(_used(tree)) - known - _GIVEN


def acts(tree: ast.Module) -> bool:
    """Whether it calls or asserts anything, outside its definitions."""
    definitions = (ast.FunctionDef, ast.ClassDef)
    statements = (node for node in tree.body if not isinstance(node, definitions))
    parts = (part for node in statements for part in ast.walk(node))
    return any(isinstance(part, ast.Call | ast.Assert) for part in parts)


def uncalled_entries(tree: ast.Module) -> list[str]:
    """Functions that were left for the reader to call. `run` gives tests to pytest."""
    unused = _unused(tree)
    if any(node.name.startswith("test") for node in unused):
        return []
    plain = [node for node in unused if _is_plain(node)]
    named = [node.name for node in plain if re.fullmatch(r"main|repro\w*", node.name)]
    return named or [node.name for node in plain if node is tree.body[-1]]


def has_entry(tree: ast.Module) -> bool:
    """Whether it has a test or a main function that something will call."""
    tests = any(node.name.startswith("test") for node in _unused(tree))
    return tests or bool(uncalled_entries(tree))


def _unused(tree: ast.Module) -> list[ast.FunctionDef]:
    used = set(_used(tree))
    return [node for node in _python_functions(tree) if node.name not in used]


def unused_functions(tree: ast.Module) -> list[str]:
    return [node.name for node in _unused(tree) if not node.decorator_list]


def _python_functions(tree: ast.Module) -> Iterator[ast.FunctionDef]:
    """Those at the top level, less TVMScript's."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            marks = " ".join(map(ast.unparse, node.decorator_list))
            if not re.search(r"\b(?:prim_func|function|macro)\b", marks):
                yield node


def _is_plain(function: ast.FunctionDef) -> bool:
    return not function.decorator_list and len(function.args.args) == len(function.args.defaults)


def asserts(tree: ast.Module) -> bool:
    return any(
        isinstance(node, ast.Assert | ast.Raise)
        or (isinstance(node, ast.Call) and "assert" in _callee(node))
        for node in ast.walk(tree)
    )


def prints(tree: ast.Module) -> bool:
    return any(_printing_calls(tree))


def prints_values(tree: ast.Module) -> bool:
    """Whether it prints more than fixed words, or chooses which to print."""
    fixed = [node.value for node in tree.body if isinstance(node, ast.Expr)]
    return any(
        not (call in fixed and call.args and all(isinstance(a, ast.Constant) for a in call.args))
        for call in _printing_calls(tree)
    )


def _printing_calls(tree: ast.Module) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        name = _callee(node) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.Call) and (name == "print" or name.endswith(_SHOWING)):
            yield node


def swallows_errors(tree: ast.Module) -> bool:
    return any(
        isinstance(node, ast.ExceptHandler)
        and (
            node.type is None
            or re.search(
                r"Exception|(?i:tvm)|Runtime|Assertion|Internal|Value", ast.unparse(node.type)
            )
        )
        and not any(isinstance(part, ast.Raise) for part in ast.walk(node))
        for node in ast.walk(tree)
    )


def files_read(tree: ast.Module) -> list[str]:
    """Files that it opens by name and never writes."""
    variables = {
        target.id: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    read, written = set[str](), set[str]()
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        values = (variables.get(a.id, a) if isinstance(a, ast.Name) else a for a in given)
        texts = [v.value for v in values if isinstance(v, ast.Constant) and type(v.value) is str]
        names = {text for text in texts if len(text) < 256 and _FILE_NAME.fullmatch(text)}
        verb = _callee(call).rpartition(".")[2]
        if _WRITES.search(verb) or any(re.fullmatch(r"[wax][b+t]*", text) for text in texts):
            written |= names
        elif _READS.search(verb):
            read |= names
    return sorted(read - written)


def _callee(call: ast.Call) -> str:
    node, parts = call.func, []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _used(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
