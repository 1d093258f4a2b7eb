"""The nodes that a frontend's own stack names when it raises, or that it was given."""

from __future__ import annotations

import operator
import traceback
from typing import Any

from tvmrepro.guest.models.attempt import FrontendNode

# Other functions have a `node` too, which is an argument of the one being converted, or is stale.
_LOOPS = ("_construct_nodes", "_translate_fx_graph", "from_exported_program", "from_fx")


def converting(error: BaseException) -> FrontendNode | None:
    for function, names in _frames(error):
        node = names.get("node") if function in _LOOPS else None
        if hasattr(node, "op_type"):
            return _of_onnx(node, names["graph"])
        if node is not None and node.op.startswith("call_"):
            several = node.target is operator.getitem and function != "from_fx"
            return _of_torch(node.args[0] if several else node)
    return None


def unsupported(error: BaseException) -> list[FrontendNode]:
    found: list[FrontendNode] = []
    for function, names in _frames(error):
        if function == "_check_for_unsupported_ops":
            graph, missing = names["graph"], names["unsupported_ops"]
            found = [_of_onnx(node, graph) for node in graph.node if node.op_type in missing]
        elif function == "_check_unsupported_func_type":
            calls = (node for node in names["nodes"] if node.op == "call_function")
            missing = names["missing_func_types"]
            found = [_of_torch(node) for node in calls if node.target.__name__ in missing]
    return sorted({node.type: node for node in reversed(found)}.values(), key=lambda n: n.place)


def only_node(arguments: dict[str, Any]) -> FrontendNode | None:
    """Of the model among a frontend's arguments. The script's own converters are not TVM's."""
    if arguments.get("custom_convert_map"):
        return None
    graph = (arguments["model"] if "model" in arguments else arguments["exported_program"]).graph
    if hasattr(graph, "node"):
        nodes = [node for node in graph.node if node.op_type != "Constant"]
        return _of_onnx(nodes[0], graph) if len(nodes) == 1 else None
    nodes = [node for node in graph.nodes if node.op.startswith("call_")]
    return _of_torch(nodes[0]) if len(nodes) == 1 else None


def _frames(error: BaseException) -> list[tuple[str, dict[str, Any]]]:
    return [
        (frame.f_code.co_name, frame.f_locals)
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("tvm.relax.frontend.")
    ]


def _of_onnx(node: Any, graph: Any) -> FrontendNode:
    from tvmrepro.guest.models.onnx_network import node_of

    known = node_of(node)
    return FrontendNode(known.type, known.name, list(graph.node).index(node), known.attributes)


def _of_torch(node: Any) -> FrontendNode:
    from tvmrepro.guest.models.fx_network import operator_of

    calls = [each for each in node.graph.nodes if each.op.startswith("call_")]
    kind, source = operator_of(node), node.meta.get("torch_fn", ("", ""))[1].rpartition(".")[2]
    known = source in ("", "default", "__get__") or source.strip("_") in kind
    return FrontendNode(kind, node.name, calls.index(node), source="" if known else source)
