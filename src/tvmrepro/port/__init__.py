"""Carry a script across TVM's renames, forwards or backwards, to the install at hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tvmrepro.errors import StoreError, TvmreproError
from tvmrepro.install.model import Identity, Install
from tvmrepro.install.probe import ProbeFailed, ask, remembered
from tvmrepro.port.core import plan_edits
from tvmrepro.port.dialect import NO_ANSWER, Dialect
from tvmrepro.port.model import Ported, Rewrite
from tvmrepro.port.plan import NodeEdit
from tvmrepro.source.script import Script, parse
from tvmrepro.store import cache, files
from tvmrepro.text import read_text

__all__ = ["Ported", "Rewrite", "port_for", "recorded_dialect"]


def port_for(source: str, install: Install, path: Path | None = None) -> Ported:
    """`source` as this install spells it. `path` is its file, which a conftest.py may be above.

    A script that does not parse, or an install that does not import, leaves it unchanged: the run
    that follows says what is wrong better than the porter could.
    """
    script = parse(source) if "tvm" in source and install.identity.kind != "none" else None
    if script is None:
        return Ported(source)
    dialect = Dialect(partial(ask, install, "port_probe"), install.identity.version)

    def port(script: Script) -> Ported:
        edits = plan_edits(script, dialect, _conftests(path))
        return _applied(script, edits) if edits else Ported(script.source)

    try:
        inner = Ported(source)
        if "from_source" in source or "parse(" in source:
            from tvmrepro.port.embedded import port_embedded

            inner = port_embedded(script, port)
        changed = parse(inner.text) if inner.rewrites else None
        if changed is None:
            return port(script)
        outer = port(changed)
    except (ProbeFailed, RecursionError):
        return Ported(source)
    rewrites = sorted(inner.rewrites + outer.rewrites, key=lambda rewrite: rewrite.line)
    return Ported(outer.text, tuple(rewrites))


def recorded_dialect(tvm: Identity, find: Callable[[], Install] | None) -> Dialect:
    """Of a TVM that may have gone. Unless its answer is remembered, `find` gives it to be asked."""

    def answer(question: object) -> object:
        found = remembered(tvm, "port_probe", question)
        if found is None and find is not None:
            with suppress(TvmreproError, OSError):
                install = find()
                found = ask(install.unpatched or install, "port_probe", question)
        return found or NO_ANSWER

    return Dialect(answer, tvm.version)


def _conftests(path: Path | None) -> Iterator[str]:
    for folder in path.absolute().parents if path else ():
        with suppress(TvmreproError):
            yield read_text(folder / "conftest.py")


def _applied(script: Script, edits: list[NodeEdit]) -> Ported:
    """Remembered on disk, because importing LibCST takes longer than all the rest of a run."""
    editor = Path(__file__).with_name("apply.py").read_text(encoding="utf-8")
    path = cache.folder("answers", "ported") / f"{files.digest(script.source, edits, editor)}.json"
    ported = files.read_cached(path, Ported)
    if ported is None:
        from tvmrepro.port.apply import apply

        ported = apply(script, edits)
        with suppress(StoreError):
            files.write_json(path, ported)
    return ported
