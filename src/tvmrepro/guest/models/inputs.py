"""A model's inputs: what the flags give, and for the rest seeded values that suit their use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, Callable, NamedTuple

import numpy as np

from tvmrepro.guest.compare import is_float, is_standard
from tvmrepro.guest.models import samples
from tvmrepro.guest.models.network import Answer, Arrays, Network
from tvmrepro.guest.models.reply import Reporter, Sizes, Stop
from tvmrepro.guest.models.request import Options
from tvmrepro.guest.models.size_plans import UNBOUNDED, Plan, Planner
from tvmrepro.guest.models.sizes import value_of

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

    @property
    def shape(self) -> tuple[int | str, ...]:
        """With a name for every dynamic size."""
        sizes = enumerate(self.sizes or ())
        return tuple(f"{self.name}[{axis}]" if size == "" else size for axis, size in sizes)

    @property
    def axes(self) -> dict[str, str]:
        """Each dynamic size, by its place as in `x[0]`."""
        return {f"{self.name}[{a}]": s for a, s in enumerate(self.shape) if isinstance(s, str)}

    def knows(self, name: str) -> bool:
        return name in (self.name, *self.axes, *self.axes.values())

    def takes(self, shape: Sequence[int]) -> bool:
        if self.sizes is None:
            return True
        fits = (isinstance(size, str) or size == given for size, given in zip(self.sizes, shape))
        return len(self.sizes) == len(shape) and all(fits)

    def __str__(self) -> str:
        sizes = ", ".join(str(size) if size != "" else "?" for size in self.sizes or ())
        return f"{self.name} ({self.dtype}[{'...' if self.sizes is None else sizes}])"


class _Attempt(NamedTuple):
    plan: Plan
    network: Network


def choose(
    wanted: Sequence[Declared],
    options: Options,
    network_for: Callable[[Arrays], Network],
    reporter: Reporter,
    limits: Mapping[str, tuple[int, int]] | None = None,
) -> Iterator[Network]:
    """With the first inputs for which the reference's results are finite, or else are any.

    Then the same at a second size, if its sizes are symbolic and the reference takes one.
    `limits` are those of a program's sizes, by name.
    """
    given = _given(wanted, options.inputs)
    shapes = {each.name: each.shape for each in wanted if each.sizes is not None}
    planner = Planner(shapes, limits or {})
    fixed, known = _fixed_shapes(wanted, given, options.shapes, planner.names)
    held = (zip(e.shape, e.value.shape) for e in wanted if e.value is not None)
    examples = {text: size for pairs in held for text, size in pairs if isinstance(text, str)}
    plans = list(planner.first(known, examples))
    if limits is not None or not options.fixed_shapes:
        _check_sizes(planner, plans[0], known, limits, _listing(wanted))
    seen: set[object] = set()

    def attempts(plan: Plan, fixed: Mapping[str, tuple[int, ...]]) -> Iterator[_Attempt]:
        for inputs in _inputs(wanted, given, fixed, plan):
            key = tuple((a.shape, hash(a.tobytes())) for a in inputs.values())
            if key not in seen:
                seen.add(key)
                reporter.enter("reference")
                yield _Attempt(plan, network_for(inputs))

    first = _best(each for plan in plans for each in attempts(plan, fixed))
    assert first is not None
    if not (first.network.answer() or first.network.refuses_any_input):
        guesses = planner.guesses(plans[0], known)
        guessed = (each for plan in guesses for each in islice(attempts(plan, fixed), 1))
        first = next((each for each in guessed if each.network.answer()), first)
    if set(planner.names) - set(planner.solved({**examples, **known}, {})):
        how = "Dynamic sizes were fixed at" if options.fixed_shapes else "Its inputs had the sizes"
        reporter.warn(f"{how} {_listed(first.plan)}; --shape gives others.")
    yield first.network

    answer = first.network.answer()
    rankless = {name: shape for name, shape in fixed.items() if name not in shapes}
    for plan in planner.second(first.plan) if answer and not options.fixed_shapes else ():
        with suppress(Stop):  # It would be too large.
            other = _best(takewhile(lambda e: e.network.answer(), attempts(plan, rankless)))
            if other and _as_sound(other.network.answer(), answer):
                break
    else:
        return
    assert other is not None
    reporter.warn(f"Its second size was {_listed(other.plan)}.")
    yield other.network


def _best(attempts: Iterator[_Attempt]) -> _Attempt | None:
    best = None
    for each in attempts:
        answer = each.network.answer()
        finite = answer and _finite(answer)
        if best is None or finite or (answer and not best.network.answer()):
            best = each
        if finite or each.network.refuses_any_input:
            break
    return best


def _arrays(answer: Answer) -> list[Any]:
    return [each for each in answer.results if isinstance(each, np.ndarray)]


def _finite(answer: Answer) -> bool:
    return all(np.isfinite(a.astype("complex64")).all() for a in _arrays(answer) if is_float(a))


def _as_sound(second: Answer | None, first: Answer | None) -> bool:
    if not (second and first and second.reference == first.reference):
        return False
    emptied = any(old.size and not new.size for old, new in zip(_arrays(first), _arrays(second)))
    return not emptied and _finite(second) >= _finite(first)


def _listed(plan: Plan) -> str:
    return ", ".join(f"{name}={size}" for name, size in plan.values.items())


def treatment(wanted: Sequence[Declared], fixed: bool) -> Sizes:
    if not any(isinstance(size, str) for each in wanted for size in each.sizes or ()):
        return "static"
    return "fixed" if fixed else "symbolic"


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
    wanted: Sequence[Declared], given: Arrays, shapes: Mapping[str, Sequence[int]], names: list[str]
) -> tuple[dict[str, tuple[int, ...]], dict[str, int]]:
    """The inputs whose shapes the flags decide, and the named sizes that follow from them."""
    by_name = {each.name: each for each in wanted}
    places = {place: size for each in wanted for place, size in each.axes.items()}
    size_names = {*names, *places, *places.values()}
    fixed = {}
    named: dict[str, int] = {}
    for name, sizes in shapes.items():
        if name in by_name:
            fixed[name] = tuple(sizes)
        elif name in size_names and len(sizes) == 1:
            if named.setdefault(places.get(name, name), sizes[0]) != sizes[0]:
                raise _bad(f"--shape gives {places.get(name, name)} two sizes", "give it one")
        else:
            raise _bad(f"--shape {name} is not an input or a size of the model", _listing(wanted))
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
    for size, chosen in zip(each.shape, shape):
        if isinstance(size, str) and named.setdefault(size, chosen) != chosen:
            reason = f"{flag} {each.name} makes {size} {chosen}, and elsewhere it is {named[size]}"
            raise _bad(reason, "give it one size")


def _check_sizes(
    planner: Planner,
    plan: Plan,
    known: Mapping[str, int],
    limits: Mapping[str, tuple[int, int]] | None,
    listing: str,
) -> None:
    """TVM holds a module's inputs to what the model declares, and is right to."""
    for text, size in known.items():
        if value_of(text, plan.values) != size:
            reason = f"The flags make {text} {size}, which does not agree with {_listed(plan)}"
            other = ", or pass --fixed-shapes" if limits is None else ""
            raise _bad(reason, f"give sizes that agree{other}; {listing}")
    name = planner.outside(plan.values)
    if name and limits:
        least, most = limits[name]
        allowed = f"{least} to {most}" if most < UNBOUNDED else f"{least} or more"
        reason = f"The flags make {name} {plan.values[name]}, and it was exported for {allowed}"
        raise _bad(reason, f"give a size in that range, or export it for a wider one; {listing}")


def _inputs(
    wanted: Sequence[Declared], given: Arrays, fixed: Mapping[str, tuple[int, ...]], plan: Plan
) -> Iterator[Arrays]:
    """At these sizes, with values from one range after another."""
    shapes = {each.name: fixed.get(each.name, _shape(each, plan)) for each in wanted}
    for turn, whole_range in enumerate(_WHOLE_RANGES):
        inputs = {}
        for seed, each in enumerate(wanted):
            array, shape = given.get(each.name, each.value), shapes[each.name]
            if array is None or array.shape != shape:
                array = _seeded(seed, each, shape, turn, whole_range)
            inputs[each.name] = array
        yield inputs


def _shape(each: Declared, plan: Plan) -> tuple[int, ...]:
    if each.sizes is None:
        return tuple(np.shape(each.value))
    sizes = (value_of(s, plan.values) if isinstance(s, str) else s for s in each.shape)
    return tuple(max(size or 0, 0) for size in sizes)


def _seeded(
    seed: int, each: Declared, shape: tuple[int, ...], turn: int, whole_range: tuple[int, int]
) -> Any:
    if is_float(np.zeros((), each.dtype)):
        low, high = each.bounds or samples.RANGES[turn % len(samples.RANGES)]
        return samples.uniform(seed, low, high, shape, each.dtype)
    low, stop = each.bounds or ((0, 2) if each.dtype == bool and not turn else whole_range)
    return samples.whole(seed, int(low), int(stop), shape, each.dtype)
