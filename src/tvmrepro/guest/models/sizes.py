"""Dynamic sizes by their names, and the formulas between them, such as `past + sequence`."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Dict, Tuple, Union

Axes = Dict[Tuple[str, int], Union[str, int, None]]
"""What is declared of a tensor's dynamic axis: a name or a formula, a negative number, or none."""
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_FORMULA = re.compile(r"(?!.*\*\s*\*)[\w ()]+([-+*/][\w ()/]+){1,20}", re.ASCII)


def names_in(size: str) -> list[str]:
    """Those that a formula is made of. Of any other size, its own."""
    try:
        if _FORMULA.fullmatch(size):
            nodes = list(ast.walk(ast.parse(size.strip(), mode="eval")))
            if not any(isinstance(node, (ast.Call, ast.Tuple, ast.keyword)) for node in nodes):
                return list(dict.fromkeys(_NAME.findall(size)))
    except SyntaxError:
        pass
    return [size]


def value_of(size: str, values: Mapping[str, int]) -> int | None:
    """None unless all of its names have values."""
    if size in values or not set(names_in(size)) <= set(values):
        return values.get(size)
    numbers = _NAME.sub(lambda name: f"({values[name[0]]})", size)
    try:
        return int(eval(re.sub("/+", "//", numbers), {"__builtins__": {}}))
    except (ArithmeticError, SyntaxError):
        return None


def renamed(size: str, names: dict[str, str]) -> str:
    """With short names, which are added to `names`."""

    def short(name: str) -> str:
        return names.setdefault(name, f"n{len(names) or ''}")

    return short(size) if names_in(size) == [size] else _NAME.sub(lambda m: short(m[0]), size)


def declared(arrays: Mapping[str, Any], axes: Axes, whole: bool = False) -> dict[str, list[Any]]:
    """The shapes to declare for these inputs, with their dynamic axes left so.

    A name that would stand for two sizes gives way to a new one. So does a formula that is untrue,
    or whose names no input has, unless these are the `whole` model's own inputs.
    """
    found = [
        (name, axis, axes[name, axis], size)
        for name, array in arrays.items()
        for axis, size in enumerate(array.shape)
        if (name, axis) in axes
    ]
    values: dict[str, int] = {}
    for _, _, text, size in found:
        if isinstance(text, str) and (whole or names_in(text) == [text]):
            values.setdefault(text, size)
    shapes: dict[str, list[Any]] = {name: list(array.shape) for name, array in arrays.items()}
    others: dict[tuple[str, int], str] = {}
    for name, axis, text, size in found:
        if isinstance(text, str) and value_of(text, values) != size:
            text = others.setdefault((text, size), _unused([*values, *others.values()]))
        shapes[name][axis] = text
    return shapes


def names_for(axes: Axes, runs: Sequence[Mapping[str, Any]]) -> dict[tuple[str, int], str]:
    """For the axes that have none. Two that have one length in each of the runs share a name."""
    lengths = {(name, axis): tuple(run[name].shape[axis] for run in runs) for name, axis in axes}
    named = {at: size for at, size in axes.items() if isinstance(size, str)}
    names = {lengths[at]: size for at, size in named.items()}
    return {
        at: names.setdefault(lengths[at], _unused([*named.values(), *names.values()]))
        for at in axes
        if at not in named
    }


def _unused(names: Collection[str]) -> str:
    return next(f"size{n}" for n in range(len(names) + 1) if f"size{n}" not in names)
