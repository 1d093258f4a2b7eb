"""When two results are equal. It needs no NumPy, so the host holds printed values to it too.

`compare.py` applies it to tensors.
"""

from __future__ import annotations

import math
from typing import NamedTuple

# A share of each value, a share of the tensor's usual size, and what devices flush to zero.
_TOLERANCES = {
    "float64": (1e-6, 1e-9, 1e-37),
    "complex128": (1e-6, 1e-9, 1e-37),
    "float32": (1e-3, 1e-5, 1e-37),
    "complex64": (1e-3, 1e-5, 1e-37),
    "float16": (1e-2, 2e-3, 1e-7),
    "bfloat16": (4e-2, 1e-2, 1e-7),
}
_EXACT = (0.0, 0.0, 0.0)
USUAL_OF_ZEROS = 0.01
"""The usual size of values that are all zero."""
UNMEASURED = 1e-4
"""The slack, as a share of the median, for a result whose rounding cannot be measured."""


class Tolerance(NamedTuple):
    """The user's. What is left out is the type's own."""

    rtol: float | None = None
    atol: float | None = None

    @property
    def given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def bounds(self, dtype: str, usual: float) -> tuple[float, float]:
        """`rtol` and `atol` for values of this type and usual size."""
        rtol, share, flushed = _TOLERANCES.get(dtype, _EXACT)
        # Two digits, so that a printed script can hold the very same.
        atol = max(float(f"{share * usual:.2g}"), flushed)
        return (rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol)


class Difference(NamedTuple):
    """How TVM's result differs from a reference's."""

    form: str = ""
    """The first of `count`, `shape` and `type` that differs, if any does."""
    values: str = "same"
    """`same`; `zeros`, in a zero's sign alone; `rounding`, within the tolerance; or `apart`."""
    text: str = ""
    """Words to follow the result's name, if it is wrong."""
    worst: tuple[tuple[str, str, str], ...] = ()
    """A place, TVM's value there, and the reference's."""

    @property
    def wrong(self) -> bool:
        return bool(self.form) or self.values == "apart"

    @property
    def kind(self) -> str:
        """What is wrong: `count`, `shape`, `type`, `values`, or nothing."""
        return self.form or ("values" if self.wrong else "")


def coarser(*dtypes: str) -> str:
    """Of these types, the one whose tolerance holds between them."""
    return max(dtypes, key=lambda name: _TOLERANCES.get(name, _EXACT))


def close(got: float, wanted: float, dtype: str = "float32", slack: float = 0.0) -> bool:
    """Whether they are equal but for rounding. `slack` is how far else they are known to be off."""
    if not (math.isfinite(got) and math.isfinite(wanted)):
        return got == wanted or (math.isnan(got) and math.isnan(wanted))
    rtol, atol = Tolerance().bounds(dtype, abs(wanted) or USUAL_OF_ZEROS)
    return abs(got - wanted) <= atol + slack + rtol * abs(wanted)
