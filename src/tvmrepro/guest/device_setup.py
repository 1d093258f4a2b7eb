"""Reaching a device other than the local CPU, and sending a script's work there."""

from __future__ import annotations

import os
from contextlib import suppress

from tvmrepro.guest import cuda_builds, gpu_loading
from tvmrepro.guest.device_use import DeviceUse, decode
from tvmrepro.guest.moved_builds import MovedBuilds
from tvmrepro.guest.moved_runs import MovedRuns
from tvmrepro.guest.placement import Placement, Unavailable
from tvmrepro.guest.rpc_link import Link


def set_up(placement: Placement) -> dict[str, str]:
    """Returns the device's facts. With `watch`, the script reaches it by itself."""
    request, watch = placement.request, placement.request.get("watch")
    try:
        facts = reach(placement)
    except Unavailable as lack:
        if placement.kind != "cuda" or placement.link or not cuda_builds.keeps_source():
            raise
        if cuda_builds.has_card():
            raise  # There is one, and it is not the one that was asked for.
        # Its builds can still be checked.
        facts = {"target": str(placement.target()), "no_card": lack.args[0]}
        facts["no_card_advice"] = lack.args[1]
    if watch:
        own_server = bool(watch["link"])
        asked = (-1 if own_server else 0, watch["kind"], watch["index"])
        if watch["link"] in ("rpc", "tracker"):
            Link(request, placement.started).guard_scripts_sessions()
    else:
        own_server = request.get("link") == "loopback" and bool(request.get("own_server"))
        asked = decode(placement.device())
    placement.use = use = DeviceUse(facts, asked, own_server)
    runs = MovedRuns(placement, use, bool(request.get("move_runs")))
    MovedBuilds(placement, use, runs, bool(request.get("move_builds")), os.getpid()).install()
    runs.install()
    return facts


def reach(placement: Placement) -> dict[str, str]:
    """Connect, and check that the device exists. Returns its facts."""
    import tvm

    link = placement.request.get("link")
    if link is not None:
        placement.link = Link(placement.request, placement.started)
        placement.link.open()
        placement.session = placement.link.session
        name = getattr(getattr(placement.target(), "kind", None), "name", "llvm")
        placement.kind = {"llvm": "cpu", "c": "cpu", "nvptx": "cuda"}.get(name, name)
    kind = placement.kind
    if link is None and not tvm.runtime.enabled(kind):
        cause = gpu_loading.loader_error(kind)
        if cause:
            raise Unavailable(
                f"TVM's {kind} library does not load ({cause})",
                "install the driver or library that it names, or use another --device.",
            )
        raise Unavailable(
            f"This TVM was built without a {kind} runtime",
            "use another --device, or a TVM that has one.",
        )
    if kind != "cpu" and not placement.device().exist:
        cause = gpu_loading.cuda_driver_error() if kind == "cuda" and not link else ""
        raise Unavailable(
            f"TVM finds no {kind} device {placement.index}{cause and f' ({cause})'}",
            "check the driver, or use another --device.",
        )
    return _facts(placement)


def _facts(placement: Placement) -> dict[str, str]:
    facts = {"target": str(placement.target()), "device_kind": placement.kind}
    if placement.link is not None:
        facts.update(placement.link.describe())
    if placement.kind == "cuda" and placement.index:
        facts["arch"] = placement.cuda_arch()
    if placement.kind != "cpu":
        for name in ("device_name", "compute_version", "driver_version", "api_version"):
            with suppress(Exception):
                value = getattr(placement.device(), name)
                if value is not None:
                    facts[name] = str(value)
    return facts
