"""Importing an ONNX model a node at a time through the frontend's own converters.

Each node becomes a function of its own, and is given what the frontend made of its inputs: a
constant, a shape, or a tensor of which much or little is known. So shape arithmetic fails here as
it does in the whole model, and equal functions are compiled once.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Dict, NamedTuple

import numpy as np
from tvm import relax

from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import on_vm
from tvmrepro.guest.models import relax_values as rx
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.request import Suspect, Trail, sources_in
from tvmrepro.guest.models.ruling import Judge
from tvmrepro.guest.models.steps import Steps, silent, suspect_of, wrong
from tvmrepro.guest.models.tensors import SMALL, Tensors, varies

_LONGEST_TRAIL = 32


class _Held(NamedTuple):
    """What the frontend has for a tensor."""

    value: Any
    symbols: tuple[Any, ...] = ()
    trail: Trail = ()
    plain: bool = True
    """Whether a part that is given the reference's value has the same."""
    pinned: bool = False
    """Whether it is a constant only because it was computed from a stand-in for a size."""
    aliases: tuple[tuple[int, int], ...] = ()
    """The key of each dim that stands for a size which had a plainer name, and each maker."""


_Table = Dict[str, _Held]


class _Function(Network):
    """One node, for `on_vm`."""

    returns_tuple = True

    def __init__(self, whole: OnnxNetwork, index: int, importer: Any, given: _Table) -> None:
        self.nodes, self.pipeline = [whole.nodes[index]], whole.pipeline
        self._graph = SimpleNamespace(node=[whole.model.graph.node[index]])
        self._importer, self._given = importer, given
        self.made: dict[str, Any] = {}
        variables = [each for held in given.values() for each in rx.variables_in(held.value)]
        defined = {hash(dim) for each in variables for dim in rx.dims_of(each) or ()}
        symbols = {hash(each): each for held in given.values() for each in held.symbols}
        self.symbols = [each for key, each in symbols.items() if key not in defined]
        """Each is defined by a parameter of that length."""
        self._parameters = [*(rx.tensor([each], "int8") for each in self.symbols), *variables]

    @property
    def loses_shape(self) -> bool:
        made = [self.made[name] for name in self.made if not rx.is_folded(self.made[name])]
        return any(rx.is_tensor(each) and rx.dims_of(each) is None for each in made)

    def imported(self) -> Any:
        importer, node = self._importer, self.nodes[0]
        importer._check_for_unsupported_ops(self._graph)
        importer.bb = builder = relax.BlockBuilder()
        importer._nodes = {name: held.value for name, held in self._given.items()}
        with builder.function("main", self._parameters):
            with ExitStack() as stack:
                if not node.holds_graphs:
                    stack.enter_context(builder.dataflow())
                importer._construct_nodes(self._graph)
                made = {name: importer._nodes[name] for name in node.outputs}
                self.outputs = [name for name in made if not rx.is_folded(made[name])]
                made.update((name, builder.normalize(made[name])) for name in self.outputs)
                self.made = {name: rx.detached(value) for name, value in made.items()}
                result = relax.Tuple([made[name] for name in self.outputs])
                result = result if node.holds_graphs else builder.emit_output(result)
            builder.emit_func_output(result)
        return builder.get() if self.outputs else None


class OnnxSteps(Steps):
    keeps_context = True

    def __init__(
        self, tensors: Tensors, tolerance: Tolerance, importer: Any, cut: Iterable[int]
    ) -> None:
        super().__init__(tensors, tolerance, on_vm.run_on_tvm, cut)
        network = tensors.network
        assert isinstance(network, OnnxNetwork)
        self._network, self._importer = network, importer
        self._made_by = network.producers()
        self._used = {name for node in network.nodes for name in node.inputs}.union(network.outputs)
        self._symbols = rx.Symbols(len(tensors.runs))
        self._built: dict[int, dict[str, Any] | Suspect] = {}
        self._held: _Table = {}
        own = {name: self._importer._nodes[name] for name in network.inputs}
        for name, value in own.items():
            self._symbols.learn(rx.dims_of(value) or (), tensors.sizes(name))
        for name, value in own.items():
            held = _Held(value, tuple(rx.symbols_in(value)))
            known = all(map(self._symbols.knows, held.symbols))
            self._held[name] = held if known else self._stand_in(name)
        self._symbolic = any(held.symbols for held in self._held.values())

    def take(self, index: int, runs: bool) -> list[Suspect]:
        given = self._given(self._network.nodes[index].inputs)
        try:
            return self._take(index, given, runs)
        except Exception as error:
            # The frontend made something unforeseen. A trial of the node will say if that matters.
            self._step_past(index, {})
            return [Suspect(index, "exception", type(error).__name__, (index,))]

    def _take(self, index: int, given: _Table, runs: bool) -> list[Suspect]:
        found = []
        suspect = None if index in self.cut else self._attempt(index, given, runs)
        if suspect and sources_in(suspect.trail):
            mended = self._all_mended(given)
            own = self._attempt(index, mended, runs)
            if not (own and own.cause == suspect.cause):
                found.append(suspect)
            suspect = own and replace(own, trail=_without_sources(own.trail))
        found += [suspect] if suspect else []
        self.cut.update(place for each in found for place in each.cut)
        if index in self.cut:
            self._step_past(index, self._given(given))
        return found

    def _given(self, names: Iterable[str]) -> _Table:
        """A sequence has no stand-in, and so may be missing."""
        given = {}
        for name in names:
            if name in self._held:
                held = self._held[name]
                blamed = self.cut.intersection(sources_in(held.trail))
                given[name] = self._held[name] = self._mended(name, held, blamed)
            elif name in self.constants:
                given[name] = _Held(rx.constant(self.constants[name]))
        return given

    def _mended(self, name: str, held: _Held, needed: object) -> _Held:
        """As it would be if nothing had been lost. A shape stays one."""
        if not needed or name not in self.tensors.runs[0]:
            return held
        array = self.tensors.runs[0][name]
        if rx.is_tensor(held.value) or array.dtype.kind != "i" or self.tensors.is_input(name):
            return self._stand_in(name)
        sizes = self.tensors.numbers(name)
        if any(varies(size) and min(size) < 0 for size in sizes):
            return self._stand_in(name)
        value = rx.numbers_like(held.value, self._symbols.dims_for(sizes, ()))
        return _Held(value, tuple(rx.symbols_in(value)), _without_sources(held.trail), plain=False)

    def _all_mended(self, given: _Table) -> _Table:
        return {n: self._mended(n, held, sources_in(held.trail)) for n, held in given.items()}

    def _stand_in(self, name: str, near: Collection[_Held] = ()) -> _Held:
        array = self.tensors.runs[0][name]
        if not self.tensors.is_input(name):
            pinned = self._symbolic and self.tensors.changes(name)
            return _Held(rx.constant(array), pinned=pinned)
        shapes = (rx.dims_of(held.value) or () for held in near)
        dims = self._symbols.dims_for(self.tensors.sizes(name), shapes)
        value = rx.tensor(dims, array.dtype.name)
        symbols = tuple(rx.symbols_in(value))
        # It must not mend what was lost before it, which would hide that blocker.
        aliases = _among([*symbols, *dims], _aliases(near))
        trail = _shortened((maker, "size") for _, maker in aliases)
        return _Held(value, symbols, trail, aliases=aliases)

    def _step_past(self, index: int, given: _Table) -> None:
        for name in self._network.nodes[index].outputs:
            self._held.pop(name, None)
            if name in self.tensors.runs[0]:
                self._held[name] = self._stand_in(name, given.values())

    def _attempt(self, index: int, given: _Table, runs: bool) -> Suspect | None:
        """Unless it fails, the node's outputs are held afterwards."""
        complete = set(given) == set(self._network.nodes[index].inputs)
        # Beside a size that has become a constant, symbolic ones would fail through our doing.
        pinned = any(held.pinned for held in given.values())
        fed = {name: self._fixed(name, held) for name, held in given.items()} if pinned else given
        function, reporter = _Function(self._network, index, self._importer, fed), silent()
        try:
            function.module = on_vm.import_module(function, reporter)
        except Exception as error:
            suspect = suspect_of(index, error, reporter)
            if complete or (suspect and suspect.kind == "unsupported"):
                return suspect and self._in_context(suspect, given)
            self._step_past(index, given)
            return None
        causes = given if self._loses_by_them(index, function, given) else self._all_mended(given)
        for name, value in function.made.items():
            self._hold(index, name, value, causes)
        suspect = self._misdeclared(index, function, pinned)
        if not suspect and runs and function.outputs:
            suspect = self._run(index, function, fed, pinned)
        if pinned:
            self._step_past(index, given)
        return suspect and self._in_context(suspect, given)

    def _loses_by_them(self, index: int, function: _Function, given: _Table) -> bool:
        """False if its inputs have lost a size, and it would lose its shape even without that."""
        lost = {what for held in given.values() for _, what in held.trail}
        if "shape" in lost or "size" not in lost or not function.loses_shape:
            return True
        mended = _Function(self._network, index, self._importer, self._all_mended(given))
        with suppress(Exception):
            mended.imported()
        return not mended.loses_shape

    def _fixed(self, name: str, held: _Held) -> _Held:
        array = self.tensors.runs[0].get(name)
        if array is None or rx.is_folded(held.value) or not rx.is_tensor(held.value):
            return held
        return _Held(rx.tensor(array.shape, array.dtype.name))

    def _hold(self, index: int, name: str, value: Any, given: _Table) -> None:
        tensors, dims = self.tensors, rx.dims_of(value)
        is_tensor, symbols = rx.is_tensor(value), tuple(rx.symbols_in(value))
        numbers = rx.numbers_of(value)
        known = _aliases(given.values())
        if name in tensors.runs[0]:
            sizes = tensors.numbers(name) if numbers else tensors.sizes(name)
            new = self._symbols.learn(numbers or dims or (), sizes, name in tensors.of_values)
            known |= {(key, index) for key in set(rx.keys_of(new)).difference(dict(known))}
            # What is made of an invented size would fit no other, through our doing.
            invented = self._symbols.any_invented(
                s for held in given.values() for s in held.symbols
            )
            vague = is_tensor and invented and not rx.is_folded(value)
            if vague or not all(map(self._symbols.knows, symbols)):
                self._held[name] = self._stand_in(name, given.values())
                return
        aliases = _among([*symbols, *(numbers or dims or ())], known)
        trail = [(maker, "size") for _, maker in aliases]
        before = [step for held in given.values() for step in held.trail]
        shapeless = not rx.is_folded(value) and dims is None and name in tensors.runs[0]
        if shapeless:
            trail += [step for step in before if step[1] != "tensor"]
            trail += [(index, "shape")] * (is_tensor and all(w != "shape" for _, w in trail))
        if not is_tensor and name in tensors.runs[0]:
            trail += [step for step in before if step[1] == "tensor"][:1] or [(index, "tensor")]
        plain = is_tensor and not trail and rx.is_folded(value) != tensors.is_input(name)
        self._held[name] = _Held(value, symbols, _shortened(trail), plain, aliases=aliases)

    def _in_context(self, suspect: Suspect, given: _Table) -> Suspect:
        part, pending = {suspect.node}, [name for name, held in given.items() if not held.plain]
        while pending:
            maker = self._made_by.get(pending.pop())
            if maker is not None and maker not in part:
                part.add(maker)
                inputs = self._network.nodes[maker].inputs
                pending += [n for n in inputs if n in self._held and not self._held[n].plain]
        trail = _shortened(step for held in given.values() for step in held.trail)
        return replace(suspect, part=tuple(sorted(part)), trail=trail)

    def _compared(self, function: _Function) -> list[str]:
        return [
            name for name in function.made if name in self._used and name in self.tensors.runs[0]
        ]

    def _misdeclared(self, index: int, function: _Function, pinned: bool) -> Suspect | None:
        """What is wrong without being run, which would mislead the import of later nodes."""
        for run, values in enumerate(self.tensors.runs[: 1 if pinned else None]):
            got = {}
            for name in self._compared(function):
                value, wanted = function.made[name], values[name]
                if rx.is_folded(value):
                    got[name] = self._symbols.evaluate(value, run)
                    continue
                sizes = [self._symbols.size_of(dim) for dim in rx.dims_of(value) or ()]
                known = rx.dims_of(value) is not None and None not in sizes
                if known and tuple(size[run] for size in sizes if size) != wanted.shape:
                    return Suspect(index, "wrong-result", "shape", (index,), run=run)
                if rx.is_tensor(value) and rx.dtype_of(value) not in ("", wanted.dtype.name):
                    return Suspect(index, "wrong-result", "type", (index,), run=run)
            suspect = self._judged(index, {n: a for n, a in got.items() if a is not None}, run)
            if suspect:
                return suspect
        return None

    def _run(self, index: int, function: _Function, given: _Table, pinned: bool) -> Suspect | None:
        fed = [name for name, held in given.items() if rx.variables_in(held.value)]
        if not all(rx.is_tensor(given[n].value) and n in self.tensors.runs[0] for n in fed):
            return None
        constants = (rx.constant_of(held.value) for held in given.values())
        weighted = any(each is not None and np.prod(each.shape) > SMALL for each in constants)

        def attempt() -> Suspect | None:
            key = 0 if weighted else rx.kernel_key(function.module)
            built = {} if weighted else self._built.setdefault(key, {})
            if isinstance(built, Suspect):
                return replace(built, node=index, part=(index,))
            for run, values in enumerate(self.tensors.runs[: 1 if pinned else None]):
                sizes = filter(None, map(self._symbols.size_of, function.symbols))
                arrays = [*(np.zeros(size[run], "int8") for size in sizes), *map(values.get, fed)]
                function.inputs, reporter = (
                    dict(zip(map(str, range(len(arrays))), arrays)),
                    silent(),
                )
                try:
                    got = dict(zip(function.outputs, on_vm.run_on_tvm(function, reporter, built)))
                except Exception as error:
                    suspect = suspect_of(index, error, reporter, run)
                    if suspect and not (built or weighted):
                        self._built[key] = suspect
                    return suspect
                compared = {name: got[name] for name in self._compared(function) if name in got}
                suspect = self._judged(index, compared, run)
                if suspect:
                    return suspect
            return None

        repeats = weighted and all(held.plain for held in given.values())
        return self.once(index, attempt) if repeats else attempt()

    def _judged(self, index: int, got: Mapping[str, Any], run: int) -> Suspect | None:
        values, node = self.tensors.runs[run], self._network.nodes[index]
        fed = {name: values[name] for name in node.inputs if name in values}
        if all(self.agrees(got[name], values[name], fed) for name in got):
            return None
        inputs = {name: array for name, array in fed.items() if self.tensors.is_input(name)}
        constants = {name: array for name, array in fed.items() if name not in inputs}
        alone = self.tensors.networks[run].rebuilt([index], inputs, constants, list(got))
        try:
            finding, _ = Judge(self.tolerance, lambda *_: list(got.values()), silent()).check(alone)
        except Exception:
            return None
        return wrong(index, finding, run) if finding.kind == "wrong" else None


def _aliases(given: Iterable[_Held]) -> set[tuple[int, int]]:
    return {alias for held in given for alias in held.aliases}


def _among(dims: list[Any], aliases: set[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    keys = rx.keys_of(dims if aliases else ())
    return tuple(sorted(alias for alias in aliases if alias[0] in keys)[:_LONGEST_TRAIL])


def _without_sources(trail: Trail) -> Trail:
    return tuple(step for step in trail if step[1] == "tensor")


def _shortened(trail: Iterable[tuple[int, str]]) -> Trail:
    return tuple(sorted(set(trail))[:_LONGEST_TRAIL])
