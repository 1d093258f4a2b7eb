"""Carry a script across TVM's renames, forwards or backwards, to the install at hand."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

from tvmrepro.errors import StoreError
from tvmrepro.install.model import Install
from tvmrepro.install.probe import ProbeFailed, ask
from tvmrepro.port.core import plan_edits
from tvmrepro.port.dialect import Dialect
from tvmrepro.port.model import Ported, Rewrite
from tvmrepro.port.plan import NodeEdit
from tvmrepro.source.script import parse
from tvmrepro.store import cache, files

__all__ = ["Ported", "Rewrite", "port_for"]


def port_for(source: str, install: Install) -> Ported:
    """`source` as this install spells it.

    A script that does not parse, or an install that does not import, leaves it unchanged: the run
    that follows says what is wrong better than the porter could.
    """
    script = parse(source) if "tvm" in source and install.identity.kind != "none" else None
    if script is None:
        return Ported(source)
    dialect = Dialect(partial(ask, install, "port_probe"), install.identity.version)
    try:
        edits = plan_edits(script, dialect)
        return _applied(source, edits) if edits else Ported(source)
    except (ProbeFailed, RecursionError):
        return Ported(source)


def _applied(source: str, edits: list[NodeEdit]) -> Ported:
    """Remembered on disk, because importing LibCST takes longer than all the rest of a run."""
    editor = Path(__file__).with_name("apply.py").read_text(encoding="utf-8")
    path = cache.folder("answers", "ported") / f"{files.digest(source, edits, editor)}.json"
    ported = files.read_cached(path, Ported)
    if ported is None:
        from tvmrepro.port.apply import apply

        ported = apply(source, edits)
        with suppress(StoreError):
            files.write_json(path, ported)
    return ported
