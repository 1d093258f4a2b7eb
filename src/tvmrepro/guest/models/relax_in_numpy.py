"""What a Relax function means, by NumPy, for the operators whose meaning leaves no doubt."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from tvmrepro.guest.models.network import Untyped

_SAME_NAME = """
    abs add bitwise_and bitwise_not bitwise_or bitwise_xor broadcast_to ceil clip cos cosh equal
    exp floor floor_divide greater greater_equal isfinite isinf isnan less less_equal log
    logical_and logical_not logical_or logical_xor matmul maximum minimum multiply negative
    not_equal ones_like power reshape sign sin sinh sqrt square subtract tan tanh trunc where
    zeros_like
"""


def _axes(axes: Any) -> Any:
    return None if axes is None else tuple(map(int, axes))


def _reduction(function: Any) -> Callable[..., Any]:
    return lambda a, x: function(x, _axes(a.axis), keepdims=bool(a.keepdims))


def _divide(_: Any, x: Any, y: Any) -> Any:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _softmax(a: Any, x: Any) -> Any:
    powers = np.exp(x - x.max(int(a.axis), keepdims=True))
    return powers / powers.sum(int(a.axis), keepdims=True)


def _take(a: Any, x: Any, indices: Any) -> Any:
    if (indices < 0).any():
        raise ValueError("what a negative index means depends on the mode")
    return np.take(x, indices, None if a.axis is None else int(a.axis))


def _slice(_: Any, x: Any, axes: Any, begin: Any, end: Any, strides: Any = None) -> Any:
    slices = [slice(None)] * x.ndim
    for place, axis in enumerate(axes):
        step = 1 if strides is None else int(strides[place])
        slices[int(axis)] = slice(int(begin[place]), int(end[place]), step)
    return x[tuple(slices)]


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: lambda _, *given, name=name: getattr(np, name)(*given) for name in _SAME_NAME.split()},
    **{
        name: lambda _, x, name=name: getattr(np, "arc" + name[1:])(x)
        for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh")
    },
    **{
        name: _reduction(getattr(np, name)) for name in ("max", "mean", "min", "prod", "std", "sum")
    },
    "astype": lambda a, x: x.astype(str(a.dtype)),
    "concat": lambda a, xs: np.concatenate(xs, None if a.axis is None else int(a.axis)),
    "divide": _divide,
    "erf": lambda _, x: np.vectorize(math.erf)(x),
    "expand_dims": lambda a, x: np.expand_dims(x, _axes(a.axis)),
    "flatten": lambda _, x: x.ravel(),
    "floor_mod": lambda _, x, y: np.mod(x, y),
    "mod": lambda _, x, y: np.fmod(x, y),
    "nn.log_softmax": lambda a, x: np.log(_softmax(a, x)),
    "nn.relu": lambda _, x: np.maximum(x, 0),
    "nn.softmax": _softmax,
    "permute_dims": lambda a, x: np.transpose(x, _axes(a.axes)),
    "rsqrt": lambda _, x: 1 / np.sqrt(x),
    "sigmoid": lambda _, x: 1 / (1 + np.exp(-x)),
    "squeeze": lambda a, x: np.squeeze(x, _axes(a.axis)),
    "strided_slice": _slice,
    "take": _take,
    "variance": _reduction(np.var),
}


def apply(operator: str, attributes: Any, arguments: list[Any]) -> Any:
    return np.asarray(_OPERATORS[operator.partition(".")[2]](attributes, *arguments))


def evaluate(function: Any, arguments: list[Any]) -> Any:
    """Raises for a function that has any other operator."""
    from tvm import relax

    values = dict(zip(function.params, arguments))

    def value(expression: Any) -> Any:
        if isinstance(expression, relax.Var):
            return values[expression]
        for field in ("data", "value"):  # A constant's tensor, by era.
            if hasattr(getattr(expression, field, None), "numpy"):
                return getattr(expression, field).numpy()
        if isinstance(expression, relax.Tuple):
            return [value(field) for field in expression.fields]
        if isinstance(expression, relax.TupleGetItem):
            return value(expression.tuple_value)[expression.index]
        if isinstance(expression, relax.ShapeExpr):
            return np.array([int(size) for size in expression.values], "int64").view(Untyped)
        if not isinstance(expression, relax.Call):
            number = expression.value  # A `PrimValue`, or since 0.26 the bare number.
            return getattr(number, "value", number) + 0
        result = apply(expression.op.name, expression.attrs, list(map(value, expression.args)))
        declared = getattr(expression, "ty", None) or expression.struct_info
        return result.astype(str(declared.dtype))

    with np.errstate(all="ignore"):
        for block in function.body.blocks:
            for binding in block.bindings:
                values[binding.var] = value(binding.value)
        return value(function.body.body)
