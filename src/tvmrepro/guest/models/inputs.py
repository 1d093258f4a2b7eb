"""A model's inputs: what the flags give, and for the rest seeded values that suit their use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable, NamedTuple

import numpy as np

from tvmrepro.guest.compare import is_float, is_standard
from tvmrepro.guest.models import samples
from tvmrepro.guest.models.network import Arrays, Network
from tvmrepro.guest.models.reply import Reporter, Stop
from tvmrepro.guest.models.request import Options

_SIZES = (16, 64, 224)
"""For a dynamic size other than the first of several, which is 1. Each is tried in turn."""
_WHOLE_RANGES = ((0, 8), (1, 4), (0, 2), (1, 2), (0, 1))


class Declared(NamedTuple):
    """An input as the model declares it."""

    name: str
    dtype: Any
    sizes: tuple[int | str, ...] | None
    """A dynamic size is its name, or empty. None when even the rank is open."""
    bounds: tuple[float, float] | None = None
    """Where its use wants its values: from the first, and below the second."""
    value: Any = None
    """One that came with the model."""

    def takes(self, shape: Sequence[int]) -> bool:
        if self.sizes is None:
            return True
        fits = (isinstance(size, str) or size == given for size, given in zip(self.sizes, shape))
        return len(self.sizes) == len(shape) and all(fits)

    def __str__(self) -> str:
        sizes = ", ".join(str(size) if size != "" else "?" for size in self.sizes or ())
        return f"{self.name} ({self.dtype}[{'...' if self.sizes is None else sizes}])"


def choose(
    wanted: Sequence[Declared],
    options: Options,
    network_for: Callable[[Arrays], Network],
    reporter: Reporter,
) -> Network:
    """With the first inputs for which the reference's results are finite, or else are any."""
    given = _given(wanted, options.inputs)
    fixed, named = _fixed_shapes(wanted, given, options.shapes)
    best = None
    for defaults, inputs in _attempts(wanted, given, fixed, named):
        network = network_for(inputs)
        reporter.enter("reference")
        answer = network.answer()
        arrays = [r for r in answer.results if isinstance(r, np.ndarray)] if answer else []
        finite = answer and all(
            np.isfinite(a.astype("complex64")).all() for a in arrays if is_float(a)
        )
        if best is None or finite or (answer and not best[1].answer()):
            best = defaults, network
        if finite or network.refuses_any_input:
            break
    assert best is not None
    if best[0]:
        sizes = ", ".join(f"{name}={size}" for name, size in best[0].items())
        reporter.warn(f"Dynamic sizes were fixed at {sizes}; --shape gives others.")
    return best[1]


def _bad(reason: str, hint: str) -> Stop:
    return Stop("bad-input", reason, hint)


def _listing(wanted: Sequence[Declared]) -> str:
    return f"its inputs are {', '.join(map(str, wanted[:12]))}" if wanted else "it has no inputs"


def _given(wanted: Sequence[Declared], files: Mapping[str, str]) -> Arrays:
    by_name, given = {each.name: each for each in wanted}, {}
    for name, path in files.items():
        if name not in by_name:
            raise _bad(f"--input {name} is not an input of the model", _listing(wanted))
        array, dtype = samples.load_npy(name, path), np.dtype(by_name[name].dtype)
        if array.dtype.kind == "V" and array.itemsize == dtype.itemsize and not is_standard(dtype):
            array = array.view(dtype)  # As numpy.save writes bfloat16.
        if array.dtype != dtype:
            reason = f"--input {name} holds {array.dtype}, and the model takes {by_name[name]}"
            raise _bad(reason, f'save it after `.astype("{dtype}")`')
        given[name] = array
    return given


def _fixed_shapes(
    wanted: Sequence[Declared], given: Arrays, shapes: Mapping[str, Sequence[int]]
) -> tuple[dict[str, tuple[int, ...]], dict[str, int]]:
    """The inputs whose shapes the flags decide, and the named sizes that follow from them."""
    by_name = {each.name: each for each in wanted}
    size_names = {size for each in wanted for size in each.sizes or () if isinstance(size, str)}
    fixed, named = {}, {}
    for name, sizes in shapes.items():
        if name in by_name:
            fixed[name] = tuple(sizes)
        elif name in size_names and len(sizes) == 1:
            named[name] = sizes[0]
        else:
            raise _bad(f"--shape {name} is not an input of the model", _listing(wanted))
    for name, array in given.items():
        if fixed.setdefault(name, array.shape) != array.shape:
            reason = f"--input {name} has the shape {array.shape}, and --shape says {fixed[name]}"
            raise _bad(reason, "leave --shape out for it")
    for name, shape in fixed.items():
        _bind_sizes(by_name[name], shape, "--input" if name in given else "--shape", named)
    for each in wanted:
        if each.sizes is None and each.name not in fixed and each.value is None:
            reason = f"The model does not say what shape {each.name} has"
            raise _bad(reason, f"give one, as in --shape {each.name}=1,3,8,8")
    return fixed, named


def _bind_sizes(each: Declared, shape: tuple[int, ...], flag: str, named: dict[str, int]) -> None:
    """Add to `named` what this shape makes of the input's dynamic sizes."""
    if not each.takes(shape):
        reason = f"{flag} {each.name} has the shape {shape}, and the model takes {each}"
        raise _bad(reason, "only its dynamic sizes can be chosen")
    for size, chosen in zip(each.sizes or (), shape):
        if isinstance(size, str) and size and named.setdefault(size, chosen) != chosen:
            reason = f"{flag} {each.name} makes {size} {chosen}, and elsewhere it is {named[size]}"
            raise _bad(reason, "give it one size")


def _attempts(
    wanted: Sequence[Declared],
    given: Arrays,
    fixed: Mapping[str, tuple[int, ...]],
    named: Mapping[str, int],
) -> Iterator[tuple[dict[str, int], Arrays]]:
    """Sets of inputs, each with the dynamic sizes that it took by default. None comes twice."""
    seen = set()
    for usual in _SIZES:
        defaults: dict[str, int] = {}
        shapes = {e.name: fixed.get(e.name) for e in wanted}
        for each in wanted:
            if each.name not in fixed:
                shapes[each.name] = _shape(each, named, defaults, usual)
        for turn, whole_range in enumerate(_WHOLE_RANGES):
            inputs = {}
            for seed, each in enumerate(wanted):
                array, shape = given.get(each.name, each.value), shapes[each.name] or ()
                if array is None or array.shape != shape:
                    array = _seeded(seed, each, shape, turn, whole_range)
                inputs[each.name] = array
            key = tuple((a.shape, hash(a.tobytes())) for a in inputs.values())
            if key not in seen:
                seen.add(key)
                yield defaults, inputs


def _shape(
    each: Declared, named: Mapping[str, int], defaults: dict[str, int], usual: int
) -> tuple[int, ...]:
    sizes = each.sizes or ()
    if each.value is not None and not any(size in named for size in sizes):
        return tuple(each.value.shape)
    shape = []
    for axis, size in enumerate(sizes):
        if isinstance(size, str) and size in named:
            size = named[size]
        elif isinstance(size, str):
            default = 1 if axis == 0 and sizes[1:] else usual
            size = defaults.setdefault(size or f"{each.name}[{axis}]", default)
        shape.append(size)
    return tuple(shape)


def _seeded(
    seed: int, each: Declared, shape: tuple[int, ...], turn: int, whole_range: tuple[int, int]
) -> Any:
    if is_float(np.zeros((), each.dtype)):
        low, high = each.bounds or samples.RANGES[turn % len(samples.RANGES)]
        return samples.uniform(seed, low, high, shape, each.dtype)
    low, stop = each.bounds or ((0, 2) if each.dtype == bool and not turn else whole_range)
    return samples.whole(seed, int(low), int(stop), shape, each.dtype)
