"""The local devices that this TVM can use on this machine."""

from __future__ import annotations

from contextlib import suppress

from tvmrepro.guest.placement import Placement


def main(_: object) -> list[str]:
    found = ["cpu"]
    for kind in ("cuda", "rocm", "opencl", "vulkan", "metal"):
        with suppress(Exception):
            name = Placement({"kind": kind}).open().get("device_name")
            found.append(f"{kind} ({name})" if name else kind)
    return found
