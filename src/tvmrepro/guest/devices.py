"""The local devices that this TVM can use on this machine, and those that it should but cannot."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tvmrepro.guest import gpu_loading
from tvmrepro.guest.device_setup import reach
from tvmrepro.guest.placement import Placement, Unavailable


def main(_: object) -> dict[str, Any]:
    import tvm

    usable, broken = ["cpu"], {}
    for kind in ("cuda", "rocm", "opencl", "vulkan", "metal"):
        with suppress(Exception):
            try:
                name = reach(Placement({"kind": kind})).get("device_name")
                usable.append(f"{kind} ({name})" if name else kind)
            except Unavailable as error:
                if tvm.runtime.enabled(kind) or gpu_loading.loader_error(kind):
                    broken[kind] = str(error)
    return {"usable": usable, "broken": broken}
