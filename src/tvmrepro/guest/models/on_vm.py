"""Importing, compiling and running a network. `device_setup.py` moves it to the device."""

from __future__ import annotations

import inspect
import re
import traceback
from typing import Any

import numpy as np

from tvmrepro.guest.models.code import Code, joined
from tvmrepro.guest.models.network import Network, Results, Untyped
from tvmrepro.guest.models.reply import Reporter, Stop, gist

_LISTED = re.compile(r"not supported for frontend \w+: (.*)|Unsupported function types \[(.*)\]")
_UNIMPLEMENTED = ("NotImplementedError", "OpNotImplemented", "OpAttributeUnImplemented")
_TVM = ("import tvm", "from tvm import relax")
_BUILDS_OWN = ("", "default", "default_build")
"""`relax.build` applies this pipeline, and cannot take a module that has been through it."""
_RUN = Code(['result = relax.VirtualMachine(executable, tvm.cpu())["main"](*arguments)'], _TVM)


def code(network: Network) -> Code:
    """From `module` and `inputs` to `result`."""
    return joined(_build(network), call(network))


def call(network: Network) -> Code:
    """From `executable` and `inputs` to `result`."""
    return joined(_arguments(network), _RUN)


def _build(network: Network) -> Code:
    detach = ["module, weights = relax.frontend.detach_params(module)"] * network.takes_weights
    name = network.pipeline
    first = [f'module = relax.get_pipeline("{name}")(module)'] * (name not in _BUILDS_OWN)
    return Code([*detach, *first, 'executable = relax.build(module, "llvm")'], _TVM)


def require_pipeline(name: str) -> None:
    if name in _BUILDS_OWN:
        return
    from tvm.relax import pipeline

    def takes_nothing(make: Any) -> bool:
        every = inspect.signature(make).parameters.values()
        return all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in every)

    usable = [known for known, make in pipeline.PIPELINE_MAP.items() if takes_nothing(make)]
    if name not in usable:
        why = "needs arguments" if name in pipeline.PIPELINE_MAP else "is not one of this TVM's"
        raise Stop("bad-input", f"The pipeline {name} {why}", f"use one of {', '.join(usable)}")


def _arguments(network: Network) -> Code:
    import tvm

    tensor = "tvm.runtime.tensor" if hasattr(tvm.runtime, "tensor") else "tvm.nd.array"
    weights = ' + weights.get("main", [])' * network.takes_weights
    return Code([f"arguments = [{tensor}(array) for array in inputs.values()]{weights}"], _TVM)


def import_module(network: Network, reporter: Reporter) -> Any:
    reporter.enter("import")
    try:
        return network.imported() if network.module is None else network.module
    except Stop:
        raise
    except Exception as error:
        index = _node_at(error, network)
        listed = _LISTED.search(str(error))
        if listed:
            names = ", ".join(sorted(re.findall(r"[\w.]+", listed[1] or listed[2])))
            raise Stop("unsupported", f"TVM's frontend does not support {names}") from error
        if any(kind.__name__ in _UNIMPLEMENTED for kind in type(error).__mro__):
            what = "this model" if index is None else f"this use of {network.nodes[index].type}"
            reason = f"TVM's frontend does not support {what}: {gist(error)}"
            raise Stop("unsupported", reason) from error
        reporter.reply.raised_at = index
        raise


def run_on_tvm(
    network: Network, reporter: Reporter, built: dict[str, Any] | None = None
) -> Results:
    """`built` keeps what is compiled, for a later call with other inputs of the same model."""
    built = {} if built is None else built
    if not built:
        module = import_module(network, reporter)
        reporter.enter("compile")
        built.update(_build(network).run(module=module))
    try:
        names = _arguments(network).run(**built, inputs=network.inputs)
    except Exception as error:
        types = " or ".join(sorted({str(array.dtype) for array in network.arguments()}))
        reason = f"TVM cannot take an input of the type {types}: {gist(error)}"
        raise Stop("unsupported", reason) from error
    reporter.enter("run")
    result = _arrays(_RUN.run(**names)["result"])
    return list(result) if isinstance(result, list) and network.returns_tuple else [result]


def _node_at(error: BaseException, network: Network) -> int | None:
    """Both frontends call the node that they are converting `node`."""
    made_by = network.producers()
    for frame, _ in traceback.walk_tb(error.__traceback__):
        node = frame.f_locals.get("node")
        for name in (*getattr(node, "output", ()), getattr(node, "name", None)):
            if name in made_by:
                return made_by[name]
    return None


def _arrays(value: Any) -> Any:
    if hasattr(value, "numpy"):
        try:
            return np.asarray(value.numpy())
        except (TypeError, ValueError) as error:
            reason = f"TVM cannot give back a tensor of the type {value.dtype}: {gist(error)}"
            raise Stop("unsupported", reason) from error
    if "Shape" in type(value).__name__:
        return np.array(list(value), "int64").view(Untyped)
    if isinstance(value, (int, float)):
        return np.array(value).view(Untyped)
    return [] if value is None else [_arrays(each) for each in value]
