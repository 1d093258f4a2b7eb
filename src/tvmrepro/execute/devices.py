"""`--device` values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tvmrepro.errors import UsageError
from tvmrepro.settings import Settings
from tvmrepro.store.files import digest

GPUS = ("cuda", "rocm", "opencl", "vulkan", "metal")
_LOCAL = re.compile(rf"({'|'.join(GPUS)})(?::(\d+))?", re.IGNORECASE)
_REMOTE = re.compile(r"(rpc|tracker)://([^\s/:]+):(\d{1,5})(?:/(\S*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Device:
    name: str
    kind: str = "cpu"
    index: int = 0
    link: Literal["loopback", "rpc", "tracker"] | None = None
    host: str = ""
    port: int = 0
    key: str = ""

    @property
    def classes(self) -> set[str]:
        """The words in a recipe's `devices` that admit this device."""
        if self.link is not None:
            return {"rpc"}
        return {self.kind, "gpu"} if self.kind in GPUS else {self.kind}

    @property
    def remote(self) -> bool:
        return self.link in ("rpc", "tracker")

    def request(self, settings: Settings) -> dict[str, Any]:
        """What the guest needs in order to open it."""
        request = dict(vars(self))
        if self.remote:
            settings.require_trust("remote-cc", "remote-cc-options")
            request["target"] = settings.remote_target
            request["cc"] = settings.remote_cc
            request["cc_options"] = settings.remote_cc_options
        return request


CPU = Device("cpu")


def parse_device(text: str) -> Device:
    name = text.strip().lower()
    if name == "cpu":
        return CPU
    if name == "rpc":
        return Device(name, link="loopback")
    if local := _LOCAL.fullmatch(name):
        return Device(name, local[1], int(local[2] or 0))
    if (remote := _REMOTE.fullmatch(text.strip())) and 0 < int(remote[3]) < 65536:
        tracker = remote[1].lower() == "tracker"
        if remote[4] or not tracker:
            link: Literal["rpc", "tracker"] = "tracker" if tracker else "rpc"
            return Device(remote[0], "cpu", 0, link, remote[2], int(remote[3]), remote[4] or "")
    raise UsageError(
        f"{text!r} is not a device.",
        f"use cpu, {', '.join(GPUS)} (with :N for another card), rpc, rpc://HOST:PORT[/KEY] "
        "or tracker://HOST:PORT/KEY",
    )


def device_label(name: str) -> str:
    """A device's name without its address."""
    return "remote RPC" if "://" in name else name


def placement_key(request: Mapping[str, Any]) -> str:
    """Differs when a remote device's target or compiler does, which its name does not show."""
    return digest([request.get(name) for name in ("target", "cc", "cc_options")])
