"""The target, device and RPC session of this run."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from contextlib import suppress
from typing import Any

CONNECT_SECONDS = 30


class Unavailable(Exception):
    """This TVM or machine does not have the device."""


class Placement:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._kind: str = request.get("kind", "cpu")
        self._server: Any = None
        self._crash_reporter: Any = None
        self._uploads = 0
        self.session: Any = None

    def open(self) -> dict[str, str]:
        """Connect, check that the device exists, and describe it."""
        link = self._request.get("link")
        if link is None and self._kind == "cpu":
            return {"target": "llvm"}
        import tvm

        if link is not None:
            self._require_compiler()
            self._connect(link)
            name = getattr(getattr(self.target(), "kind", None), "name", "llvm")
            self._kind = {"llvm": "cpu", "c": "cpu", "nvptx": "cuda"}.get(name, name)
        elif not tvm.runtime.enabled(self._kind):
            raise Unavailable(
                f"This TVM has no working {self._kind} runtime (it was built without one, or the "
                "driver is missing); use another --device, or a TVM and machine that have it."
            )
        if self._kind != "cpu" and not self.device().exist:
            raise Unavailable(
                f"TVM finds no {self._kind} device {self._request.get('index', 0)}; "
                "check the driver, or use another --device."
            )
        return self._describe(link)

    def close(self) -> None:
        if self._server is not None:
            with suppress(Exception):
                self._server.terminate()

    def target(self) -> Any:
        import tvm

        spec = self._request.get("target") or ("llvm" if self._kind == "cpu" else self._kind)
        if hasattr(tvm.target, "create") and not hasattr(tvm.target, "TargetKind"):
            return tvm.target.create(spec)  # 2020: Target cannot be constructed.
        if isinstance(spec, str) and " -" in spec:
            with suppress(Exception):
                return tvm.target.Target(spec)
            spec = _target_options(spec)  # Since 0.25 a string cannot carry options.
        return tvm.target.Target(spec)

    def device(self) -> Any:
        import tvm

        owner = self.session or tvm
        make = getattr(owner, "device", None) or owner.context
        return make(self._kind, self._request.get("index", 0))

    def load(self, executable: Any) -> Any:
        if self.session is None:
            return executable
        module = executable if hasattr(executable, "export_library") else executable.mod
        options: dict[str, Any] = {}
        if self._request.get("cc"):
            options["cc"] = self._request["cc"]
        if self._request.get("cc_options"):
            options["options"] = list(self._request["cc_options"])
        self._uploads += 1
        name = f"recipe{self._uploads}.so"
        with tempfile.TemporaryDirectory() as folder:
            module.export_library(os.path.join(folder, name), **options)
            self.session.upload(os.path.join(folder, name))
        return self.session.load_module(name)

    def _require_compiler(self) -> None:
        own = self._request.get("cc") or os.environ.get("CXX") or os.environ.get("CC")
        names = [own] if own else ["g++", "gcc", "clang++", "clang", "c++", "cc"]
        if not any(shutil.which(name) or shutil.which(name.split()[0]) for name in names):
            raise Unavailable(
                f"RPC uploads a linked library, and there is no {own or 'C++ compiler'} to link "
                "it; install one, or set remote-cc for a remote device."
            )

    def _connect(self, link: str) -> None:
        from tvm import rpc

        host, port = self._request.get("host"), self._request.get("port")
        # A busy server or an empty tracker queue would otherwise wait for ever.
        signal.alarm(CONNECT_SECONDS)
        if link == "loopback":
            # rpc.Server listens on every interface unless it is given a host, and refuses port 0.
            first = 20000 + os.getpid() % 1000 * 10
            try:
                self._server = rpc.Server(host="127.0.0.1", port=first, port_end=first + 200)
            except ImportError as error:
                raise Unavailable(
                    f"TVM's RPC server needs a package ({error}); install `apache-tvm[rpc]`."
                ) from error
            self.session = rpc.connect("127.0.0.1", self._server.port)
        elif link == "rpc":
            self.session = rpc.connect(host, port)
        else:
            self.session = self._request_from(rpc.connect_tracker(host, port))
        signal.alarm(0)
        if link != "loopback":
            from tvmrepro.guest import crash_reporter

            self._crash_reporter = crash_reporter.install(
                self.session, self._request.get("cc"), self._request.get("cc_options", [])
            )

    def _request_from(self, tracker: Any) -> Any:
        key = self._request["key"]
        keys = sorted(tracker.summary()["queue_info"])
        if key not in keys:
            raise Unavailable(
                f"The tracker has no server with the key {key!r} (it has: "
                f"{', '.join(keys) or 'none'}); start one, or correct the key."
            )
        return tracker.request(key)

    def _describe(self, link: str | None) -> dict[str, str]:
        facts = {"target": str(self.target()), "device_kind": self._kind}
        if link is not None:
            facts["rpc"] = link
        if self._kind != "cpu":
            names = ("device_name", "compute_version", "driver_version", "api_version")
            for name in names:
                with suppress(Exception):
                    value = getattr(self.device(), name)
                    if value is not None:
                        facts[name] = str(value)
        return facts


def _target_options(text: str) -> dict[str, Any]:
    """`llvm -mcpu=x -mattr=+a,+b` as the table that newer TVMs take."""
    kind, *words = text.split()
    options: dict[str, Any] = {"kind": kind}
    for word in words:
        key, _, value = word.lstrip("-").partition("=")
        if key in ("mattr", "keys", "libs"):
            options[key] = value.split(",")
        else:
            options[key] = int(value) if value.isdigit() else value or True
    return options


current = Placement({})
