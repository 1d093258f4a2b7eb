"""The parts of TVM that a script names and an install lacks."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from tvmrepro.install.model import Install
from tvmrepro.install.probe import ask
from tvmrepro.port.dialect import is_within, prefixes
from tvmrepro.port.guards import guarded_nodes
from tvmrepro.source.script import Script, imported, is_tvm


@dataclass(frozen=True)
class Missing:
    """An API with no successor here, and the first line that names it."""

    line: int
    name: str


def missing_apis(script: Script, install: Install) -> tuple[Missing, ...]:
    guarded = guarded_nodes(script)
    uses = [(node.lineno, found.path) for node, found in script.references() if node not in guarded]
    uses += [
        (alias.lineno, imported(statement, alias).removesuffix(".*"))
        for statement in script.imports()
        for alias in statement.names
        if statement not in guarded and is_tvm(imported(statement, alias))
    ]
    assigned = {script.path(n) for n in script.all(ast.Attribute) if isinstance(n.ctx, ast.Store)}
    # The probe imports what it is asked about, and the modules in tvm.exec are programs.
    uses = [(line, name) for line, name in uses if not is_within(name, "tvm.exec")]
    names = {prefix for _, name in uses for prefix in prefixes(name)} - assigned
    if not names:
        return ()
    present = ask(install, "port_probe", {"names": sorted(names)})["names"]
    first: dict[str, int] = {}
    for line, name in sorted(uses):
        if lost := next((part for part in prefixes(name) if not present.get(part, True)), None):
            first.setdefault(lost, line)
    return tuple(Missing(line, name) for name, line in first.items())
