"""Whether two tensors differ by more than their type explains."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# By bytes an element: a share of each value, and a share of the tensor's middle size.
_TOLERANCES = {8: (1e-6, 1e-9), 4: (1e-3, 1e-5), 2: (1e-2, 2e-3), 1: (0.0, 0.0)}
_BFLOAT16 = (4e-2, 1e-2)
_WORST_SHOWN = 5


class Tolerance(NamedTuple):
    rtol: float | None = None
    atol: float | None = None

    @property
    def given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def bounds(self, wanted: Any) -> tuple[float, float]:
        """`rtol` and `atol` for this tensor."""
        rtol = atol = 0.0
        if is_float(wanted):
            width = wanted.itemsize // (2 if wanted.dtype.kind == "c" else 1)
            rtol, share = _BFLOAT16 if wanted.dtype.name == "bfloat16" else _TOLERANCES[width]
            sizes = np.abs(_wide(wanted.ravel()[:: wanted.size // 100_003 + 1]))
            sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
            # Most of a masked tensor's values are huge, and say nothing of the rest.
            low, middle = np.quantile(sizes, [0.01, 0.5]) if sizes.size else (0.01, 0.01)
            atol = share * float(min(middle, 50 * low))
            atol = max(atol, 1e-37 if width > 2 else 1e-7)  # Devices flush the smallest to zero.
        return (rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol)


class Mismatch(NamedTuple):
    kind: str
    """`count`, `shape`, `type` or `values`."""
    text: str
    worst: tuple[tuple[str, str, str], ...] = ()
    """A place, TVM's value there, and the reference's."""


def is_float(array: Any) -> bool:
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def is_standard(dtype: Any) -> bool:
    """Whether NumPy has it without ml_dtypes."""
    return bool(dtype.type.__module__ == "numpy")


def holds(dtype: Any, floats: Any) -> bool:
    """False for a type of integers, and a value that is NaN or beyond it."""
    if dtype.kind not in "iu":
        return True
    limits, whole = np.iinfo(dtype), np.trunc(floats.astype("float64"))
    return bool(((whole >= limits.min) & (whole <= limits.max)).all())


def epsilon(array: Any) -> float:
    return 2.0**-7 if array.dtype.name == "bfloat16" else float(np.finfo(array.dtype).eps)


def mismatch(got: Any, wanted: Any, tolerance: Tolerance, slack: Any = 0.0) -> Mismatch | None:
    """`slack` is how far rounding is known to move it, or each value. A sequence is a list."""
    if isinstance(got, list) or isinstance(wanted, list):
        counts = [len(each) if isinstance(each, list) else -1 for each in (got, wanted)]
        if counts[0] != counts[1]:
            words = ["a tensor" if count < 0 else f"{count} tensors" for count in counts]
            return Mismatch("count", f"is {words[0]}, not {words[1]}")
        found = (mismatch(*pair, tolerance, slack) for pair in zip(got, wanted))
        return next(filter(None, found), None)
    if got.shape != wanted.shape:
        return Mismatch("shape", f"has the shape {got.shape}, not {wanted.shape}")
    if got.dtype != wanted.dtype:
        return Mismatch("type", f"has the type {got.dtype}, not {wanted.dtype}")
    if is_float(wanted) or tolerance.given or np.any(slack):
        rtol, atol = tolerance.bounds(wanted)
        apart = ~np.isclose(_wide(got), _wide(wanted), rtol, atol + slack, equal_nan=True)
    else:
        apart = np.asarray(got != wanted)
    if not apart.any():
        return None
    gaps = np.where(apart, np.nan_to_num(distance(got, wanted), nan=np.inf) + 1e-300, 0).ravel()
    places = np.argsort(-gaps, kind="stable")[: min(_WORST_SHOWN, int(apart.sum()))]
    worst = tuple(
        (
            str([int(each) for each in np.unravel_index(place, got.shape)] if got.ndim else []),
            str(got.ravel()[place]),
            str(wanted.ravel()[place]),
        )
        for place in places
    )
    text = f"is wrong in {apart.sum()} of {apart.size} values: {worst[0][1]} for {worst[0][2]}"
    return Mismatch("values", text, worst)


def distance(got: Any, wanted: Any) -> Any:
    """Zero where both are the same infinity, or both are NaN."""
    got, wanted = _wide(got), _wide(wanted)
    with np.errstate(all="ignore"):
        return np.where((got == wanted) | ((got != got) & (wanted != wanted)), 0, abs(got - wanted))


def gap(got: Any, wanted: Any) -> float:
    """The largest finite distance. Zero unless both are tensors of one shape."""
    if isinstance(got, list) or isinstance(wanted, list) or got.shape != wanted.shape:
        return 0.0
    gaps = distance(got, wanted)
    return float(np.where(np.isfinite(gaps), gaps, 0).max(initial=0))


def relative_error(got: Any, wanted: Any) -> float:
    """The largest difference over the largest value, at most 1."""
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return 1.0
    furthest = float(distance(got, wanted).max(initial=0))
    sizes = abs(_wide(wanted))
    size = float(np.where(np.isfinite(sizes), sizes, 0).max(initial=0))
    return 0.0 if furthest == 0 else furthest / size if furthest < size else 1.0


def _wide(array: Any) -> Any:
    return array.astype("complex128" if array.dtype.kind == "c" else "float64")
