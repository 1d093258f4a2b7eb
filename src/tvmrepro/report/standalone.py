"""A recipe as a script that needs only TVM: the guest API becomes plain calls."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tvmrepro.execute.devices import Device
from tvmrepro.recipe.model import header_lines
from tvmrepro.source.script import ImportStatement, Script, imported, parse

_FUNCTIONS = ("target", "device", "load", "session")


@dataclass(frozen=True)
class GuestValues:
    """What the guest API gave the run."""

    device: Device
    version: str | None = None
    target: str | None = None
    """A remote device's target, as TVM printed it."""
    kind: str = "cpu"
    """The kind of a remote device."""
    cc: str | None = None
    cc_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Standalone:
    text: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """What it reads from the environment, because the values are private."""
    needs_tvmrepro: bool = False
    """Whether it uses tvmrepro in a way that has no plain form."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def standalone(source: str, setting: GuestValues) -> Standalone:
    source = _without_header(source)
    script = parse(source) if "tvmrepro" in source else None
    imports = [node for node in script.imports() if _from_tvmrepro(node)] if script else []
    if script is None or not imports:
        return Standalone(source)
    uses = list(_uses(script))
    if any(function not in _FUNCTIONS for _, function in uses):
        return Standalone(source, needs_tvmrepro=True)
    plain = _Plain(setting, script)
    first = min(imports, key=lambda node: node.lineno)
    anchor = _top_level(script, first)
    if not setting.device.link and uses:
        needed_at = min(_top_level(script, node).lineno for node, _ in uses)
    else:
        needed_at = anchor.lineno
    functions = {function for _, function in uses}
    wants_tvm = setting.device.link or functions & {"target", "device"}
    setup = "import tvm\n" if wants_tvm and not _imports_tvm(script, needed_at) else ""
    setup += plain.rpc_setup(uploads="load" in functions)
    line = min(node.lineno for node in [anchor, *getattr(anchor, "decorator_list", ())])
    at = _offset(script, line, 0)
    edits = [_Splice(at, at, setup), *(_drop_import(script, node) for node in imports)]
    edits += [edit for node, function in uses for edit in _replace(script, node, function, plain)]
    for start, end, text in sorted(edits, reverse=True):
        source = source[:start] + text + source[end:]
    return Standalone(source, plain.variables)


class _Plain:
    """The plain spelling of each guest function, for one device and era."""

    def __init__(self, setting: GuestValues, script: Script) -> None:
        self._setting = setting
        self._taken = set(re.findall(r"\w+", ast.unparse(script.tree)))
        self._era = tuple(map(int, re.findall(r"\d+", setting.version or "1.0")[:2]))
        self.remote = self._fresh("remote") if setting.device.link else None
        self.upload = self._fresh("upload") if setting.device.link else None
        self.variables: dict[str, str] = {}

    def value(self, function: str) -> str:
        device, ancient = self._setting.device, self._era <= (0, 7)
        kind = self._setting.kind if device.remote else device.kind
        if function == "session":
            return str(self.remote)
        if function == "target":
            spec = (device.remote and self._setting.target) or ("llvm" if kind == "cpu" else kind)
            literal = repr(json.loads(spec)) if spec.startswith("{") else json.dumps(spec)
            return f"tvm.target.{'create' if ancient else 'Target'}({literal})"
        owner = self.remote or "tvm"
        if kind == "cpu":
            return f"{owner}.cpu()"
        # `context` became `device` in the middle of 0.8's development; these names span that.
        if self._era <= (0, 8):
            name = {"cuda": "gpu", "opencl": "cl" if self.remote else "opencl"}.get(kind, kind)
            return f"{owner}.{name}({device.index})"
        return f"{owner}.device({json.dumps(kind)}, {device.index})"

    def rpc_setup(self, *, uploads: bool) -> str:
        if not self.remote:
            return ""
        modules = ["os", "tempfile"] if uploads else ["os"] * self._setting.device.remote
        lines = [*(f"import {name}" for name in modules), "import tvm.rpc", "", *self._connect()]
        if uploads:
            options = f", cc={self._read('RPC_CC', self._setting.cc)}" if self._setting.cc else ""
            if self._setting.cc_options:
                options += f", options={list(self._setting.cc_options)!r}"
            lines += [
                "\n",
                f"def {self.upload}(executable):",
                '    module = executable if hasattr(executable, "export_library") '
                "else executable.mod",
                "    with tempfile.TemporaryDirectory() as folder:",
                '        path = os.path.join(folder, os.path.basename(folder) + ".so")',
                f"        module.export_library(path{options})",
                f"        {self.remote}.upload(path)",
                f"    return {self.remote}.load_module(os.path.basename(path))",
                "",
            ]
        return "\n".join(lines) + "\n"

    def _connect(self) -> list[str]:
        device = self._setting.device
        if not device.remote:
            server = self._fresh("server")
            return [
                f'{server} = tvm.rpc.Server(host="127.0.0.1", port=9200, port_end=9400)',
                f'{self.remote} = tvm.rpc.connect("127.0.0.1", {server}.port)',
            ]
        where = f"{self._read('RPC_HOST', device.host)}, int({self._read('RPC_PORT', device.port)})"
        if device.link == "rpc":
            return [f"{self.remote} = tvm.rpc.connect({where})"]
        tracker = self._fresh("tracker")
        return [
            f"{tracker} = tvm.rpc.connect_tracker({where})",
            f"{self.remote} = {tracker}.request({self._read('RPC_KEY', device.key)})",
        ]

    def _read(self, name: str, value: object) -> str:
        self.variables[name] = str(value)
        return f'os.environ["{name}"]'

    def _fresh(self, name: str) -> str:
        return name if name not in self._taken else self._fresh(f"rpc_{name}")


def _without_header(source: str) -> str:
    lines = source.split("\n")
    span = header_lines(source)
    return "\n".join(lines[: span.start] + lines[span.stop :]).strip("\n") + "\n"


def _is_ours(path: str) -> bool:
    return path.partition(".")[0] == "tvmrepro"


def _from_tvmrepro(node: ImportStatement) -> bool:
    return any(_is_ours(imported(node, alias)) for alias in node.names)


def _uses(script: Script) -> Iterator[tuple[ast.expr, str]]:
    """Each expression that reaches into tvmrepro, and its name relative to the guest API."""
    starred = "tvmrepro.guest.*" in script.imported_names()
    for name in script.all(ast.Name):
        bindings = script.bindings(name.id, name)
        path = next((b.path for b in bindings if b.path and _is_ours(b.path)), None)
        if starred and not bindings and name.id in _FUNCTIONS:
            path = f"tvmrepro.guest.{name.id}"
        if path is None:
            continue
        node: ast.expr = name
        while path.count(".") < 2 and isinstance(parent := script.parent[node], ast.Attribute):
            node, path = parent, f"{path}.{parent.attr}"
        # A name that is also assigned, as in `target = target()`, has no single meaning.
        rebound = any(binding.path is None for binding in bindings)
        yield node, "" if rebound else path.removeprefix("tvmrepro.guest.")


def _replace(script: Script, node: ast.expr, function: str, plain: _Plain) -> list[_Splice]:
    call = script.call_of(node)
    if function != "load":
        value = plain.value(function)
        if any(isinstance(outer, ast.JoinedStr) for outer in script.ancestors(node)):
            value = _requoted(script, node, value)
        return [_Splice(*_span(script, call or node), value if call else f"(lambda: {value})")]
    if plain.upload:
        return [_Splice(*_span(script, node), plain.upload)]
    if call is None or len(call.args) != 1 or isinstance(call.args[0], ast.Starred):
        return [_Splice(*_span(script, node), "(lambda executable: executable)")]
    (start, end), (inner_start, inner_end) = _span(script, call), _span(script, call.args[0])
    if isinstance(call.args[0], (ast.Name, ast.Call)) and call.lineno == call.end_lineno:
        return [_Splice(start, inner_start, ""), _Splice(inner_end, end, "")]
    return [_Splice(start, inner_start, "("), _Splice(inner_end, end, ")")]


def _requoted(script: Script, node: ast.expr, value: str) -> str:
    """Before Python 3.12, an f-string cannot hold its own kind of quote."""
    string = [outer for outer in script.ancestors(node) if isinstance(outer, ast.JoinedStr)][-1]
    single = script.source[_span(script, string)[1] - 1] == "'"
    return value.replace("'", '"') if single else value.replace('"', "'")


def _drop_import(script: Script, node: ImportStatement) -> _Splice:
    start, end = _span(script, node)
    if others := [alias for alias in node.names if not _is_ours(imported(node, alias))]:
        return _Splice(start, end, ast.unparse(ast.Import(others)))
    rest = re.match(r"[ \t]*(#.*)?\n", script.source[end:])
    if node.col_offset or rest is None:
        return _Splice(start, end, "pass")
    alone = script.source[:start].endswith("\n\n") and script.source[end + rest.end() :][:1] == "\n"
    return _Splice(start, end + rest.end() + alone, "")


def _imports_tvm(script: Script, before: int) -> bool:
    return any(
        binding.path == "tvm" and binding.node in script.tree.body and binding.node.lineno < before
        for binding in script.bindings("tvm", script.tree)
        if isinstance(binding.node, ast.Import)
    )


def _top_level(script: Script, node: ast.AST) -> ast.stmt:
    statement = [node, *script.ancestors(node)][-2]
    assert isinstance(statement, ast.stmt)
    return statement


def _span(script: Script, node: ast.expr | ast.stmt) -> tuple[int, int]:
    end = _offset(script, node.end_lineno or node.lineno, node.end_col_offset or 0)
    return _offset(script, node.lineno, node.col_offset), end


def _offset(script: Script, line: int, column: int) -> int:
    """The syntax tree counts columns in bytes."""
    before = sum(len(text) + 1 for text in script.lines[: line - 1])
    return before + len(script.lines[line - 1].encode()[:column].decode())
