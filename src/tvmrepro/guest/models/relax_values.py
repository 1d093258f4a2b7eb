"""What the frontend knows of a tensor, in any era's Relax, held against the reference's values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tvm
from tvm import relax

from tvmrepro.guest import patching
from tvmrepro.guest.models.network import Untyped
from tvmrepro.guest.models.tensors import Size, varies

_IS_NUMBER = patching.find("tvm.ir.is_prim_expr") or (lambda _: False)
_SYMBOLS_IN = patching.find("tvm.relax.analysis.tir_vars_in_type") or patching.find(
    "tvm.relax.analysis.tir_vars_in_struct_info"
)
_ANALYZER = patching.find("tvm.sym.Analyzer") or patching.find("tvm.arith.Analyzer")
_INTEGER = patching.find("tvm.tirx.IntImm") or patching.find("tvm.tir.IntImm")
_TENSOR = getattr(relax, "TensorStructInfo", None) or relax.TensorType
_HASH = patching.find("tvm.ir.structural_hash") or __import__("tvm_ffi").structural_hash


def type_of(value: Any) -> Any:
    return value.struct_info if hasattr(relax, "TensorStructInfo") else value.ty


def constant_of(value: Any) -> Any:
    """Its tensor, or None if it is no constant."""
    if type(value).__name__ not in ("Constant", "GenericConst"):
        return None
    return value.data if hasattr(value, "data") else value.value


def numbers_of(value: Any) -> list[Any] | None:
    """Of a shape or a number that the frontend has worked out, perhaps as formulas."""
    if isinstance(value, relax.ShapeExpr):
        return list(value.values)
    if type(value).__name__ == "PrimValue":
        return [value.value]
    return [value] if _IS_NUMBER(value) else None


def is_folded(value: Any) -> bool:
    """Whether it needs no code to be run."""
    is_relax = isinstance(value, relax.Expr)
    return not is_relax or constant_of(value) is not None or numbers_of(value) is not None


def is_tensor(value: Any) -> bool:
    return isinstance(value, relax.Expr) and isinstance(type_of(value), _TENSOR)


def dims_of(value: Any) -> list[Any] | None:
    """None unless it is a tensor whose shape is known."""
    shape = type_of(value).shape if is_tensor(value) else None
    return list(shape.values) if isinstance(shape, relax.ShapeExpr) else None


def dtype_of(value: Any) -> str:
    """Of a tensor. Empty where it is unknown."""
    name = str(type_of(value).dtype)
    return "" if name in ("None", "void") else name


def tensor(dims: Sequence[Any], dtype: str) -> Any:
    return relax.Var("x", _TENSOR(list(dims), dtype))


def constant(array: Any) -> Any:
    """Without its type, 64 bits would become 32."""
    return relax.const(array, array.dtype.name)


def numbers_like(value: Any, numbers: Sequence[Any]) -> Any:
    """A shape, or a single number if `value` is one."""
    if isinstance(value, relax.ShapeExpr) or numbers_of(value) is None:
        return relax.ShapeExpr(list(numbers))
    return (getattr(relax, "prim_value", None) or relax.PrimValue)(numbers[0])


def detached(value: Any) -> Any:
    """What another function can be given in its place."""
    if isinstance(value, relax.Tuple):
        return relax.Tuple([detached(each) for each in value.fields])
    return value if is_folded(value) else relax.Var("x", type_of(value))


def variables_in(value: Any) -> list[Any]:
    """Of what is `detached`."""
    if isinstance(value, relax.Tuple):
        return [each for field in value.fields for each in variables_in(field)]
    return [] if is_folded(value) else [value]


def symbols_in(value: Any) -> list[Any]:
    if isinstance(value, relax.Tuple):
        return [each for field in value.fields for each in symbols_in(field)]
    numbers = numbers_of(value) if isinstance(value, relax.Expr) else None
    if numbers is not None:
        return _symbols_among(numbers)
    known = isinstance(value, relax.Expr) and constant_of(value) is None
    return list(_SYMBOLS_IN(type_of(value))) if known else []


def _symbols_among(numbers: Iterable[Any]) -> list[Any]:
    return list(_SYMBOLS_IN(type_of(relax.ShapeExpr([each.astype("int64") for each in numbers]))))


def keys_of(dims: Iterable[Any]) -> list[int]:
    """The same for equal formulas of the same symbols. Plain numbers have none."""
    return [int(_HASH(dim)) for dim in dims if not isinstance(dim, _INTEGER)]


def kernel_key(module: tvm.IRModule) -> int:
    """The same for modules that differ only in their names."""
    return int(_HASH(module, True))


class Symbols:
    """The value of each symbolic size in each run, and the other way round."""

    def __init__(self, runs: int) -> None:
        self._analyzers = [_ANALYZER() for _ in range(runs)]
        self._sizes: dict[int, Size] = {}
        self._formulas: dict[Size, Any] = {}
        self._invented: set[int] = set()
        self._of_data: set[int] = set()
        self._last_at: dict[tuple[int, int, Size], Any] = {}
        """By rank and axis: a size that depends on values, though no run changed it."""

    def any_invented(self, symbols: Iterable[Any]) -> bool:
        """For a stand-in. TVM cannot know how such a size relates to any other."""
        return not self._invented.isdisjoint(map(hash, symbols))

    def knows(self, symbol: Any) -> bool:
        return hash(symbol) in self._sizes

    def learn(self, dims: Sequence[Any], sizes: Sequence[Size], data: bool = False) -> list[Any]:
        """Returns the dims that stand for a size which TVM already knew by a plainer name.

        With `data`, a size may depend on a tensor's values, and so be new though it never varies.
        """
        aliases = []
        for axis, (dim, size) in enumerate(zip(dims, sizes)):
            if hash(dim) in self._of_data:
                self._last_at[len(dims), axis, size] = dim
            if isinstance(dim, _INTEGER) or self.knows(dim):
                continue
            symbols = _symbols_among([dim])
            if type(dim).__name__.endswith("Var"):
                self._sizes[hash(dim)] = size
                for analyzer, number in zip(self._analyzers, size):
                    analyzer.bind(dim, _INTEGER("int64", number))
                self._of_data.update([hash(dim)] * (data and not varies(size)))
                aliases += [dim] * (size in self._formulas or not (data or varies(size)))
            else:
                aliases += [dim] * ([self._sizes.get(hash(each)) for each in symbols] == [size])
            is_news = varies(size) and size not in self._formulas and self.size_of(dim) == size
            if is_news and not self.any_invented(symbols):
                self._formulas[size] = dim
        return aliases

    def size_of(self, dim: Any) -> Size | None:
        if isinstance(dim, _INTEGER):
            return (dim.value,) * len(self._analyzers)
        if self.knows(dim):
            return self._sizes[hash(dim)]
        found = [analyzer.simplify(dim) for analyzer in self._analyzers]
        return (
            tuple(e.value for e in found) if all(isinstance(e, _INTEGER) for e in found) else None
        )

    def dims_for(self, sizes: Sequence[Size], near: Iterable[Sequence[Any]]) -> list[Any]:
        """As a sound converter would give them, from inputs with the dims that are `near`."""
        taken = [
            (axis, self.size_of(dim), dim)
            for dims in near
            for axis, dim in enumerate(dims)
            if not isinstance(dim, _INTEGER)
        ]
        found = []
        for axis, size in enumerate(sizes):
            same = [dim for place, other, dim in taken if (place, other) == (axis, size)]
            same += [dim for _, other, dim in taken if other == size and set(size) != {1}]
            if not same and varies(size) and size not in self._formulas:
                self.learn([_symbol()], [size])
                self._invented.add(hash(self._formulas[size]))
            steady = self._last_at.get((len(sizes), axis, size), size[0])
            found.append(same[0] if same else self._formulas.get(size, steady))
        return found

    def evaluate(self, value: Any, run: int) -> Any:
        """Of what `is_folded`. None where it cannot be done."""
        if constant_of(value) is not None:
            return constant_of(value).numpy()
        sizes = [self.size_of(each) for each in numbers_of(value) or ()]
        if numbers_of(value) is None or None in sizes:
            return None
        return np.array([size[run] for size in sizes if size], "int64").view(Untyped)


def _symbol() -> Any:
    return (patching.find("tvm.tirx.Var") or patching.find("tvm.tir.Var"))("size", "int64")
