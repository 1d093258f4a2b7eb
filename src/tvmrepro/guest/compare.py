"""How two tensors differ, by the rule of `equality.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tvmrepro.guest.equality import UNMEASURED, USUAL_OF_ZEROS, Difference, Tolerance, coarser

_WORST_SHOWN = 5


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


def bounds(wanted: Any, tolerance: Tolerance, dtype: str = "") -> tuple[float, float]:
    """`rtol` and `atol` for this tensor, by its own type unless another is given."""
    # Most of a masked tensor's values are huge, and say nothing of the rest.
    low, middle = _sizes(wanted)
    return tolerance.bounds(dtype or wanted.dtype.name, min(middle, 50 * low))


def unmeasured_slack(wanted: Any) -> float:
    """For a result that cannot be computed again, to see how far rounding moves it."""
    return UNMEASURED * _sizes(wanted)[1] if is_float(wanted) else 0.0


def _sizes(array: Any) -> tuple[float, float]:
    """The first percentile and the median of those that are finite and not zero."""
    sizes = np.abs(_wide(array.ravel()[:: array.size // 100_003 + 1]))
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    low, middle = np.quantile(sizes, [0.01, 0.5]) if sizes.size else [USUAL_OF_ZEROS] * 2
    return float(low), float(middle)


def apart(got: Any, wanted: Any, tolerance: Tolerance, slack: Any = 0.0) -> Any:
    """Where two tensors of one shape differ by more than the tolerance and `slack`."""
    if not (is_float(got) or is_float(wanted) or tolerance.given or np.any(slack)):
        return np.asarray(got != wanted)
    rtol, atol = bounds(wanted, tolerance, coarser(wanted.dtype.name, got.dtype.name))
    with np.errstate(all="ignore"):
        return ~np.asarray(np.isclose(_wide(got), _wide(wanted), rtol, atol + slack, True))


def difference(got: Any, wanted: Any, tolerance: Tolerance, slack: Any = 0.0) -> Difference:
    """`slack` is how far rounding is known to move it, or each value. A sequence is a list."""
    if isinstance(got, list) or isinstance(wanted, list):
        counts = [len(each) if isinstance(each, list) else -1 for each in (got, wanted)]
        if counts[0] != counts[1]:
            words = ["a tensor" if count < 0 else f"{count} tensors" for count in counts]
            return Difference("count", "apart", f"is {words[0]}, not {words[1]}")
        found = (mismatch(*pair, tolerance, slack) for pair in zip(got, wanted))
        return next(filter(None, found), Difference())
    form = text = ""
    if got.shape != wanted.shape:
        form, text = "shape", f"has the shape {got.shape}, not {wanted.shape}"
    elif got.dtype != wanted.dtype:
        form, text = "type", f"has the type {got.dtype}, not {wanted.dtype}"
    if got.size != wanted.size or _is_text(got) != _is_text(wanted):
        return Difference(form, "apart", text)
    got = got.reshape(wanted.shape)
    places = apart(got, wanted, tolerance, slack)
    if not places.any():
        return Difference(form, _nearness(got, wanted), text)
    if form:
        return Difference(form, "apart", text)
    worst = _worst(got, wanted, places)
    text = f"is wrong in {places.sum()} of {places.size} values: {worst[0][1]} for {worst[0][2]}"
    return Difference("", "apart", text, worst)


def mismatch(got: Any, wanted: Any, tolerance: Tolerance, slack: Any = 0.0) -> Difference | None:
    """Their difference, if it makes `got` wrong."""
    found = difference(got, wanted, tolerance, slack)
    return found if found.wrong else None


def _is_text(array: Any) -> bool:
    return array.dtype.kind in "OSU"


def _nearness(got: Any, wanted: Any) -> str:
    if got.dtype != wanted.dtype and not _is_text(got):
        got, wanted = _wide(got), _wide(wanted)
    known = got == got
    if np.any((got != wanted) & known):
        return "rounding"
    floats = got.dtype.kind == wanted.dtype.kind == "f"
    return "zeros" if floats and np.any((np.signbit(got) != np.signbit(wanted)) & known) else "same"


def _worst(got: Any, wanted: Any, places: Any) -> tuple[tuple[str, str, str], ...]:
    flat, ours, theirs = np.flatnonzero(places), got.ravel(), wanted.ravel()
    if not _is_text(got):
        gaps = np.nan_to_num(distance(ours[flat], theirs[flat]), nan=np.inf)
        flat = flat[np.argsort(-gaps, kind="stable")]
    return tuple(
        (
            str([int(each) for each in np.unravel_index(place, got.shape)] if got.ndim else []),
            str(ours[place]),
            str(theirs[place]),
        )
        for place in flat[:_WORST_SHOWN]
    )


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
