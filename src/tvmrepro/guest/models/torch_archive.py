"""Opening a `.pt2` file, and what it says of its dynamic sizes."""

from __future__ import annotations

import logging
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.inputs import Declared
from tvmrepro.guest.models.reply import Reporter, Stop, gist
from tvmrepro.guest.models.size_plans import UNBOUNDED
from tvmrepro.guest.models.sizes import names_in

_CONTAINER = re.compile(rb'\\"type\\": \\"([\w.<>]+)\\", \\"context')
_STAND_INS = """\
# Stand-ins for the classes that hold its tensors, so that their packages are not needed.
for name in {!r}:
    kind = type("Held", (list,), {{}})
    torch.utils._pytree.register_pytree_node(
        kind,
        lambda held: (held[0], held[1]),
        lambda values, context, kind=kind: kind([list(values), context]),
        serialized_type_name=name,
        to_dumpable_context=lambda context: context,
        from_dumpable_context=lambda context: context,
        flatten_with_keys_fn=lambda held: (
            [(torch.utils._pytree.SequenceKey(i), each) for i, each in enumerate(held[0])], held[1]
        ),
    )"""
_NO_EXAMPLES = Code(["program.example_inputs = None"])
_ONLY_SYMBOLS = Code(
    [
        "# torch.export.load takes a derived size for a symbol, and run_decompositions then fails.",
        "ranges = torch._export.utils._get_shape_env_from_gm(program.graph_module).var_to_range",
        "for size in [each for each in ranges if not each.is_Symbol]:",
        "    del ranges[size]",
    ],
    ["import torch"],
)
_AXES_BY_NAME = (
    (r".*batch.*|b|bs|bsz", 0),
    (r".*height.*|h", -2),
    (r".*width.*|w", -1),
)
_LENGTH = r".*(seq|len|time|token|frame).*|[lst]"


def read(path: str) -> tuple[Any, Code]:
    """The program, and what loads it in a script."""
    name = os.path.basename(path)
    try:
        with zipfile.ZipFile(path) as archive:
            graphs = [archive.read(each) for each in archive.namelist() if each.endswith(".json")]
    except (zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        reason = f"{name} is cut short, or is not an exported program"
        raise Stop("bad-input", reason, "write it again with torch.export.save") from error
    if not graphs:
        reason = (
            f"{name} holds no exported program: torch.save or torch.jit.save may have written it"
        )
        raise Stop("bad-input", reason, "export it with torch.export.export and torch.export.save")
    used = {found.decode() for graph in graphs for found in _CONTAINER.findall(graph)}
    unknown = sorted(used - set(pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE))
    stand_ins = Code(_STAND_INS.format(unknown).splitlines() if unknown else [], ["import torch"])
    stand_ins.run()
    program = _load(path)
    code = joined(stand_ins, Code([f"program = torch.export.load({name!r})"]))
    # An example of such a class is one leaf here, where the program has several.
    examples = pytree.tree_leaves(program.example_inputs)
    foreign = {type(each).__module__.partition(".")[0] for each in examples} - {"torch", "builtins"}
    if foreign:
        code = joined(code, _NO_EXAMPLES, Code([], [f"import {each}" for each in foreign]))
        _NO_EXAMPLES.run(program=program)
    if not all(size.is_Symbol for size in program.range_constraints):
        with suppress(AttributeError):  # Another torch keeps them elsewhere.
            _ONLY_SYMBOLS.run(program=program)
            code = joined(code, _ONLY_SYMBOLS)
    return program, code


def _load(path: str) -> Any:
    """torch only logs its first error, and raises one that points to the log."""
    logged: list[BaseException] = []

    def keep(record: logging.LogRecord) -> bool:
        error = record.exc_info and record.exc_info[1]
        logged.extend([error] if error else [])
        return True

    logger = logging.getLogger("torch.export")
    logger.addFilter(keep)
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as last:
        error = logged[0] if logged else last
        name = os.path.basename(path)
        reason = f"torch {torch.__version__} cannot load {name}: {_innermost(error)}"
        hint = "write it with torch.export.save, and name the torch that did: --with torch==VERSION"
        if isinstance(error, ModuleNotFoundError) and error.name:
            hint = f"give it that package, as in --with {error.name.partition('.')[0]}"
        raise Stop("bad-input", reason, hint) from error
    finally:
        logger.removeFilter(keep)


def _innermost(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {gist(error)}"


def limits_of(program: Any) -> dict[str, tuple[int, int]]:
    """The range that each symbol was exported for."""
    found = {}
    for symbol, span in program.range_constraints.items():
        if symbol.is_Symbol:
            least, most = (max(0, min(float(end), UNBOUNDED)) for end in (span.lower, span.upper))
            found[str(symbol)] = max(int(least), 1), int(most)
    return found


def by_symbol(
    shapes: Mapping[str, Sequence[int]], wanted: Sequence[Declared], reporter: Reporter
) -> dict[str, Sequence[int]]:
    """`--shape`'s, with a symbol for the name of each `Dim`. The file does not keep those."""
    places: dict[str, tuple[str, int, int]] = {}
    for each in wanted:
        for axis, size in enumerate(each.shape):
            for symbol in names_in(size) if isinstance(size, str) else ():
                places.setdefault(symbol, (each.name, axis, len(each.shape)))
    found = {
        name: sizes
        for name, sizes in shapes.items()
        if len(sizes) != 1 or not places or name in places or any(e.knows(name) for e in wanted)
    }
    dims = [name for name in shapes if name not in found]
    for name in sorted(dims, key=lambda name: len(_fitting(name, places))):
        symbols = [symbol for symbol in _fitting(name, places) if symbol not in found]
        if len(symbols) != 1:
            axes = ", ".join(f"{tensor}[{axis}]" for tensor, axis, _ in places.values())
            reason = (
                f"A .pt2 does not keep the names of its Dims, and {name} does not say which it is"
            )
            raise Stop("bad-input", reason, f"name the size by its place: {axes}")
        tensor, axis, _ = places[symbols[0]]
        reporter.warn(f"--shape {name} was taken for {tensor}[{axis}]; a .pt2 keeps no Dim's name.")
        found[symbols[0]] = shapes[name]
    return found


def _fitting(name: str, places: Mapping[str, tuple[str, int, int]]) -> list[str]:
    """The symbols that lie where a size of this name usually does."""
    for pattern, usual in _AXES_BY_NAME:
        if re.fullmatch(pattern, name.lower()):
            return [s for s, (_, axis, rank) in places.items() if usual in (axis, axis - rank)]
    inner = [symbol for symbol, (_, axis, _) in places.items() if axis]
    return inner if inner and re.fullmatch(_LENGTH, name.lower()) else list(places)
