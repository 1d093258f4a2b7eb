"""The rule for `metadata = tvm.ir.load_json(...)`, which TVM's printer puts above a module.

Only the TVM that wrote such JSON is sure to read it. Another may refuse it, or load constants with
no type, which then looks like a bug. So the constants that the module uses are spelled out.
"""

from __future__ import annotations

import ast
import base64
import json
import math
import struct
from typing import Any

from tvmrepro.port.plan import EditPlan
from tvmrepro.source.script import Script

_LOADERS = ("tvm.ir.load_json", "tvm.ir.base.load_json")
_CONSTANTS = "relax.expr.Constant"
# By DLPack's type code and number of bits. A bool was once an unsigned integer of one bit.
_DTYPES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (1, 1): "bool",
    (6, 8): "bool",
}
# Magic number, reserved word, device; then rank, type code, bits and lanes.
_TENSOR_HEADER = struct.Struct("<24xiBBH")


def port_metadata(plan: EditPlan) -> None:
    script = plan.script
    bindings = script.bindings("metadata", script.tree)
    call = bindings[0].value if len(bindings) == 1 and bindings[0].whole else None
    if not isinstance(call, ast.Call) or call in plan.guarded or len(call.args) != 1:
        return
    loader, text, keys = script.reference(call.func), call.args[0], _keys_used(script)
    if loader is None or loader.path not in _LOADERS or not isinstance(text, ast.Constant):
        return
    # With no module beside it, loading the JSON may be what the script is about.
    if keys is None or not plan.uses("tvm.script"):
        return
    try:
        graph = json.loads(str(text.value))
        if (graph.get("metadata") or graph["attrs"])["tvm_version"] == plan.dialect.version:
            return
        entries = [f"{json.dumps(key)}: [{', '.join(_constants(graph, key))}]" for key in keys]
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        return
    for module in ("numpy", "tvm.relax") if entries else ():
        plan.require(module, call, loader.source)
    new = "its constants, as relax.const(...)" if entries else "{}"
    old = f"{ast.unparse(call.func)}(...)"
    plan.edit(call, "replace", f"{{{', '.join(entries)}}}", old=old, new=new)


def _keys_used(script: Script) -> list[str] | None:
    """None when `metadata` is used in any other way than `metadata["key"]`."""
    keys = []
    for name in script.all(ast.Name):
        if name.id == "metadata" and isinstance(name.ctx, ast.Load):
            use = script.parent[name]
            if not (isinstance(use, ast.Subscript) and isinstance(use.slice, ast.Constant)):
                return None
            keys.append(str(use.slice.value))
    return list(dict.fromkeys(keys))


def _constants(graph: dict[str, Any], key: str) -> list[str]:
    """Raises unless all under `key` are tensors that NumPy can hold, on no particular device."""
    nodes = graph["nodes"]
    kinds = [node.get("type") or node["type_key"] for node in nodes]
    if key != _CONSTANTS or any("VDevice" in kind or "DTensor" in kind for kind in kinds):
        raise ValueError(key)
    if "root" in graph:
        root = nodes[graph["root"]]
        items = nodes[root["data"][root["keys"].index(key)]]["data"]
        blobs = [graph["b64ndarrays"][int(nodes[item]["attrs"]["data"])] for item in items]
    else:
        pairs = nodes[graph["root_index"]]["data"]
        arrays = {nodes[k]["data"]: v for k, v in zip(pairs[::2], pairs[1::2], strict=True)}
        items = nodes[arrays[key]]["data"]
        blobs = [nodes[nodes[item]["data"]["data"]]["data"] for item in items]
    return [_constant(base64.b64decode(blob, validate=True)) for blob in blobs]


def _constant(saved: bytes) -> str:
    rank, code, bits, lanes = _TENSOR_HEADER.unpack_from(saved)
    layout = struct.Struct(f"<{rank}qq")
    *shape, size = layout.unpack_from(saved, _TENSOR_HEADER.size)
    data, dtype = saved[_TENSOR_HEADER.size + layout.size :], _DTYPES[code, bits]
    if lanes != 1 or not len(data) == size == math.prod(shape) * max(bits // 8, 1):
        raise ValueError("not a whole tensor")
    array = f'numpy.frombuffer(bytes.fromhex("{data.hex()}"), "{dtype}").reshape({shape})'
    return f'tvm.relax.const({array}, "{dtype}")'
