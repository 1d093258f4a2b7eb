"""Values of our own, each with the Python expression that makes it again."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tvmrepro.guest.compare import is_float, is_standard
from tvmrepro.guest.models.reply import Stop, gist

MOST_BYTES = 2**30
RANGES = ((-1.0, 1.0), (0.1, 0.9), (1.1, 2.0))
"""Between them, they keep a logarithm, an arc cosine and their like finite."""
_SPREADS = ((-0.75, 0.5), (-9.5, 12.25))

_expressions: dict[tuple[Any, ...], str] = {}


def _key(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype.name, hashlib.sha1(array.tobytes()).digest()


def remember(array: Any, expression: str) -> Any:
    _expressions[_key(array)] = expression
    return array


def type_name(dtype: Any) -> str:
    """As a script that imports `np` and, for the types that it adds, `ml_dtypes` spells it."""
    return f'"{dtype.name}"' if is_standard(dtype) else f"ml_dtypes.{dtype.name}"


def _made(expression: str, shape: tuple[int, ...], dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    if float(np.prod(shape, dtype="float64")) * dtype.itemsize > MOST_BYTES:
        reason = f"An input of the shape {shape} would be over the limit of 1 GiB"
        raise Stop("bad-input", reason, "give a smaller --shape")
    array = np.asarray(eval(expression, {"np": np})).astype(dtype)
    return remember(array, f"{expression}.astype({type_name(dtype)})")


def uniform(seed: int, low: float, high: float, shape: tuple[int, ...], dtype: Any) -> Any:
    return _made(f"np.random.RandomState({seed}).uniform({low:g}, {high:g}, {shape})", shape, dtype)


def whole(seed: int, low: int, stop: int, shape: tuple[int, ...], dtype: Any) -> Any:
    if stop <= low + 1:
        return _made(f"np.full({shape}, {low})", shape, dtype)
    return _made(f"np.random.RandomState({seed}).randint({low}, {stop}, {shape})", shape, dtype)


def counted(shape: tuple[int, ...], dtype: Any) -> Any:
    reshape = f".reshape({shape})" if len(shape) != 1 else ""
    return _made(f"np.arange({int(np.prod(shape))}){reshape}", shape, dtype)


def stand_ins(seed: int, like: Any) -> Iterator[Any]:
    """What could take this tensor's place, the most readable first."""
    if like.size <= 64 and like.dtype != bool:
        yield counted(like.shape, like.dtype)
    if is_float(like):
        yield from (uniform(seed, low, high, like.shape, like.dtype) for low, high in RANGES[:2])
        # A few seeded values may all have one sign, or stay short of an operator's threshold.
        for low, high in _SPREADS if like.size <= 1024 else ():
            spread = f"np.linspace({low}, {high}, {like.size}).reshape({like.shape})"
            yield _made(spread, like.shape, like.dtype)
    else:
        yield whole(seed, 0, 2, like.shape, like.dtype)


def expression_of(array: Any) -> str | None:
    """None unless the values are ours."""
    for seed in range(8):
        if _key(array) not in _expressions:
            list(stand_ins(seed, array))
    return _expressions.get(_key(array))


def literal(array: Any) -> str:
    known = expression_of(array)
    if known:
        return known
    if not array.size:
        return f"np.zeros({array.shape}, {type_name(array.dtype)})"
    plain = array if is_standard(array.dtype) else array.astype("float32")
    text = np.array2string(plain, 2**31, separator=", ", threshold=2**31, floatmode="unique")
    text = " ".join(text.split()).replace("[ ", "[").replace(" ,", ",").replace(" ]", "]")
    text = text.replace("nan", "np.nan").replace("inf", "np.inf")
    return f"np.array({text}, {type_name(array.dtype)})"


def inputs_lines(inputs: dict[str, Any]) -> list[str]:
    """What makes them again, as `inputs`."""
    keys = (f'"{name}"' if name.isidentifier() else repr(name) for name in inputs)
    pairs = [f"{key}: {literal(array)}" for key, array in zip(keys, inputs.values())]
    if pairs[1:]:
        return ["inputs = {", *(f"    {pair}," for pair in pairs), "}"]
    return [f"inputs = {{{''.join(pairs)}}}"]


def load_npy(name: str, path: str) -> Any:
    try:
        # Mapped, so that a header which claims a huge size is found out before anything is read.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(array, np.ndarray):
            raise ValueError("it is an archive of arrays")
    except (OSError, ValueError, EOFError) as error:
        cause = "it is not in NumPy's format" if "pickle" in str(error) else gist(error)
        reason = f"--input {name} cannot be read: {cause}"
        raise Stop("bad-input", reason, "save one array with numpy.save") from error
    native = np.array(array, array.dtype.newbyteorder("="), order="C")
    return remember(native, f"np.load({path.rpartition('/')[2]!r})")
