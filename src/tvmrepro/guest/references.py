"""Set what TVM's VM returns beside what onnxruntime or torch returned for the same inputs.

Only calls that the script makes itself are seen. Nothing is run for it.
"""

from __future__ import annotations

import functools
import hashlib
import sys
from contextlib import suppress
from typing import Any, Callable

from tvmrepro.guest import journal
from tvmrepro.guest.equality import Difference, Tolerance
from tvmrepro.guest.imports import after_import
from tvmrepro.guest.patching import Call, Layer, patch

_MOST_CALLS = 200
_MOST_BYTES = 256 * 2**20
_TVM = "TVM"
_WORDS = ("none", "rounding", "zeros", "dtypes", "ranks", "values", "shapes")
"""For a difference, from the least to the worst."""
_Through = Callable[[Any, Callable[[], Any]], Any]


class _Call:
    def __init__(self, runtime: str, inputs: frozenset[bytes], outputs: list[Any]) -> None:
        self.runtime = runtime
        self.inputs = inputs
        self.outputs = outputs
        self.compared: dict[_Call, dict[str, str]] = {}

    def same_inputs(self, other: _Call) -> bool:
        """TVM may be given the weights too."""
        return bool(self.inputs >= other.inputs and other.inputs) or self.inputs == other.inputs


_calls: list[_Call] = []
_inside: list[None] = []
"""Not empty while a watched call runs: a model's layers are not results."""


def watch() -> None:
    after_import("onnxruntime", _watch_onnxruntime)
    after_import("onnx.reference", _watch_onnx_reference)
    after_import("torch", _watch_torch)


def _watch_onnxruntime() -> None:
    _watch_session(sys.modules["onnxruntime"].InferenceSession, "onnxruntime")


def _watch_onnx_reference() -> None:
    _watch_session(sys.modules["onnx.reference"].ReferenceEvaluator, "onnx.reference")


def _watch_session(kind: Any, runtime: str) -> None:
    run = kind.run

    @functools.wraps(run)
    def watched(*arguments: Any, **named: Any) -> Any:
        feeds = [each for each in (*arguments, *named.values()) if isinstance(each, dict)]
        return _through(runtime, feeds[:1], lambda: run(*arguments, **named))

    kind.run = watched
    _watch_tvm()


def _watch_torch() -> None:
    torch: Any = sys.modules["torch"]
    call = torch.nn.Module.__call__

    def watched(module: Any, *arguments: Any, **named: Any) -> Any:
        return _through("torch", [arguments, named], lambda: call(module, *arguments, **named))

    def unwatched(tracer: Any) -> Any:
        @functools.wraps(tracer)
        def tracing(*arguments: Any, **named: Any) -> Any:
            before, torch.nn.Module.__call__ = torch.nn.Module.__call__, call
            try:
                return tracer(*arguments, **named)
            finally:
                torch.nn.Module.__call__ = before

        return tracing

    def ending_watch(compiler: Any) -> Any:
        @functools.wraps(compiler)
        def compiling(*arguments: Any, **named: Any) -> Any:
            torch.nn.Module.__call__ = call
            return compiler(*arguments, **named)

        return compiling

    torch.nn.Module.__call__ = watched
    # A tracer must see the model as it is. Dynamo traces later, when the model is called.
    for owner, name in (("export", "export"), ("jit", "trace"), ("onnx", "export")):
        with suppress(AttributeError):
            module = vars(torch).get(owner)
            setattr(module, name, unwatched(getattr(module, name)))
    if hasattr(torch, "compile"):
        torch.compile = ending_watch(torch.compile)
    _watch_tvm()


def _watch_tvm() -> None:
    after_import("tvm.relax", lambda: watch_vm(Layer.COMPARE, lambda _, *r: _through(_TVM, *r)))


class _Function:
    def __init__(self, function: Any, through: _Through) -> None:
        self._function = function
        self._through = through

    def __call__(self, *arguments: Any) -> Any:
        return self._through(arguments, lambda: self._function(*arguments))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def watch_vm(layer: Layer, through: Callable[[Any, Any, Callable[[], Any]], Any]) -> None:
    """`through` is given the VM and the arguments of each call of its functions, and makes it."""

    def function(original: Any, call: Call) -> Any:
        return _Function(original(*call.args), functools.partial(through, call.args[0]))

    def set_input(original: Any, call: Call) -> Any:
        vars(call.args[0])["_tvmrepro_inputs"] = [call.args[2:], call.kwargs]
        return original(*call.args, **call.kwargs)

    def get_outputs(original: Any, call: Call) -> Any:
        vm = call.args[0]
        return through(vm, vars(vm).get("_tvmrepro_inputs"), lambda: original(*call.args))

    patch(layer, "tvm.relax.VirtualMachine.__getitem__", function)
    patch(layer, "tvm.relax.VirtualMachine.set_input", set_input)
    patch(layer, "tvm.relax.VirtualMachine.get_outputs", get_outputs)


def _through(runtime: str, inputs: Any, call: Callable[[], Any]) -> Any:
    if _inside:
        return call()
    digests = None
    with suppress(Exception):  # Before the call, which may change them.
        digests = frozenset(hashlib.sha1(each.tobytes()).digest() for each in arrays_in(inputs))
    _inside.append(None)
    try:
        result = call()
    finally:
        _inside.pop()
    if journal.get("comparisons", None) is None:
        _calls.clear()  # A new test has begun.
    outputs = []
    with suppress(Exception):
        outputs = arrays_in(result)
    held = sum(each.nbytes for known in _calls for each in known.outputs)
    if digests is not None and outputs and len(_calls) < _MOST_CALLS and held < _MOST_BYTES:
        _calls.append(_Call(runtime, digests, outputs))
        with suppress(Exception):
            journal.add(comparisons=_comparisons())
    elif runtime == _TVM:
        journal.add(unread_results=True)
    return result


def arrays_in(value: Any) -> list[Any]:
    """Copies, as NumPy arrays, of every tensor in `value`."""
    import numpy

    if isinstance(value, dict):
        value = list(value.values())
    if hasattr(value, "detach"):
        return [numpy.array(value.detach().cpu().numpy())]
    if hasattr(value, "numpy"):
        return [numpy.array(value.numpy())]
    if isinstance(value, (numpy.ndarray, numpy.generic, int, float)):
        return [numpy.array(value)]
    if "Shape" in type(value).__name__:
        return [numpy.array(list(value), "int64")]
    if value is None or isinstance(value, (str, bytes)):
        return []
    return [array for item in value for array in arrays_in(item)]


def _comparisons() -> list[dict[str, str]]:
    """One for each call of TVM's and each reference that has a partner for it."""
    ours = [call for call in _calls if call.runtime == _TVM]
    found = []
    for call in ours:
        peers = [each for each in ours if each.inputs == call.inputs]
        own = []
        for runtime in {each.runtime for each in _calls} - {_TVM}:
            theirs = [c for c in _calls if c.runtime == runtime and call.same_inputs(c)]
            # Several models may share an input. Only equal numbers of calls say which is which.
            if len(theirs) == len(peers):
                own.append(_compared(call, theirs[peers.index(call)]))
            elif len(theirs) == 1 and len({_layout(each) for each in peers}) == 1:
                own.append(_compared(call, theirs[0]))
        # Where references disagree with each other, neither shows that TVM is wrong.
        if len({each["difference"] in ("values", "shapes") for each in own}) != 1:
            own = [{"difference": "unknown"}]
        found.append(own[0])
    return found


def _layout(call: _Call) -> tuple[Any, ...]:
    return tuple(each.shape for each in call.outputs)


def _compared(call: _Call, reference: _Call) -> dict[str, str]:
    from tvmrepro.guest import compare  # The script must be the first to import NumPy.

    if reference not in call.compared:
        pairs = [
            (got, wanted, Tolerance(), compare.unmeasured_slack(wanted))
            for got, wanted in zip(call.outputs, reference.outputs)
        ]
        words = [_word(compare.difference(*pair)) for pair in pairs]
        worst = max(words, key=_WORDS.index)
        got, wanted, *_ = pair = pairs[words.index(worst)]
        first = int(compare.apart(*pair).argmax()) if worst == "values" else 0
        call.compared[reference] = {
            "difference": worst if len(call.outputs) == len(reference.outputs) else "unknown",
            "reference": reference.runtime,
            "got": _shown(got, first),
            "wanted": _shown(wanted, first),
        }
    return call.compared[reference]


def _word(found: Difference) -> str:
    """As a recipe's signature names it."""
    if found.values == "apart":
        return "shapes" if found.form == "shape" else "values"
    return {"shape": "ranks", "type": "dtypes"}.get(found.form) or (
        "none" if found.values == "same" else found.values
    )


def _shown(array: Any, first: int) -> str:
    """A few values, which include the one at `first`."""
    start = first if first >= 6 else 0
    values = [str(each) for each in array.ravel()[start : start + 6]]
    values = ["..."] * (start > 0) + values + ["..."] * (array.size > start + 6)
    return f"[{', '.join(values)}] ({array.dtype}, shape {array.shape})"
