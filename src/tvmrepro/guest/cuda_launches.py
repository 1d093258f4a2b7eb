"""The sizes with which a build's host code launches its kernels."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, Callable

from tvmrepro.guest.patching import find

_SHARED = "use_dyn_shared_memory"


def launches_in(host: Any, device: Any) -> list[dict[str, Any]]:
    """As `Launch` has them. A size that only a run could tell is None."""
    axes = {name: tags for name, tags in map(_axes, device.functions.values()) if tags}
    found: list[dict[str, Any]] = []

    def visit(node: Any) -> None:
        arguments = list(node.args) if type(node).__name__ == "Call" else []
        name = getattr(arguments[0], "value", None) if arguments else None
        if isinstance(name, str) and name in axes:
            sizes = map(_constant, arguments[-len(axes[name]) :])
            found.append({"kernel": str(name), "sizes": dict(zip(axes[name], sizes))})

    for function in host.functions.values():
        with suppress(Exception):  # Its kernels' sizes are then unknown, and the build goes on.
            _walk(function.body, visit)
    unseen = axes.keys() - {each["kernel"] for each in found}
    return found + [{"kernel": name, "sizes": dict.fromkeys(axes[name])} for name in sorted(unseen)]


def _walk(body: Any, visit: Callable[[Any], None]) -> None:
    walk = find("tvm.tirx.stmt_functor.post_order_visit")
    if walk:
        walk(body, visit)
    else:
        sys.modules["tvm_ffi"].structural_walk(body, (find("tvm.ir.Call"), visit))


def _axes(kernel: Any) -> tuple[str, list[str]]:
    """Its name, and what the last arguments of a call to it stand for."""
    attributes = {str(key).rpartition(".")[2]: value for key, value in kernel.attrs.items()}
    tags = [str(each) for each in attributes.get("kernel_launch_params", ())]
    valued = [tag for tag in tags if "Idx." in tag or tag.endswith(_SHARED)]
    return str(attributes.get("global_symbol")), [
        "shared" if tag.endswith(_SHARED) else tag for tag in valued
    ]


def _constant(size: Any) -> int | None:
    return int(size.value) if type(size).__name__ == "IntImm" else None
