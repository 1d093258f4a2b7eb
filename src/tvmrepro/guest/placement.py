"""The target, device and RPC session of this run."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import suppress
from typing import Any


class Unavailable(Exception):
    """This TVM or machine does not have the device."""


class Placement:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._started = time.monotonic()
        self.link: Any = None
        self._uploads = 0
        self._seen: Any = None
        self._runs: Any = None
        self.kind: str = request.get("kind", "cpu")
        self.index: int = request.get("index", 0)
        self.session: Any = None
        self.gave_target = False

    @property
    def has_own_target(self) -> bool:
        """Whether a build for the local CPU will not do."""
        return self.kind != "cpu" or bool(self._request.get("target"))

    def open(self) -> dict[str, str]:
        """Reach the device, send the script's work there, and describe it.

        With `watch`, the script is to reach that device by itself, and is only observed.
        """
        request, watch = self._request, self._request.get("watch")
        if request.get("link") is None and self.kind == "cpu" and not watch:
            return {"target": "llvm"}
        from tvmrepro.guest import patching
        from tvmrepro.guest.link import Link
        from tvmrepro.guest.moved_builds import MovedBuilds
        from tvmrepro.guest.moved_runs import MovedRuns
        from tvmrepro.guest.whereabouts import Whereabouts, decode

        facts = self.reach()
        if watch:
            own_server = bool(watch["link"])
            asked = (-1 if own_server else 0, watch["kind"], watch["index"])
            if watch["link"] in ("rpc", "tracker"):
                connect = Link(request, self._started).connect_guarded
                patching.stand_in_for_function("tvm.rpc.connect", connect)
        else:
            own_server = request.get("link") == "loopback" and bool(request.get("own_server"))
            asked = decode(self.device())
        self._seen = seen = Whereabouts(facts, asked, own_server)
        self._runs = runs = MovedRuns(self, seen, bool(request.get("move_runs")))
        MovedBuilds(self, seen, runs, bool(request.get("move_builds")), os.getpid()).install()
        runs.install()
        return facts

    def reach(self) -> dict[str, str]:
        """Connect, and check that the device exists."""
        import tvm

        from tvmrepro.guest import gpu_loading
        from tvmrepro.guest.link import Link

        link = self._request.get("link")
        if link is not None:
            self.link = Link(self._request, self._started)
            self.link.open()
            self.session = self.link.session
            name = getattr(getattr(self.target(), "kind", None), "name", "llvm")
            self.kind = {"llvm": "cpu", "c": "cpu", "nvptx": "cuda"}.get(name, name)
        elif not tvm.runtime.enabled(self.kind):
            cause = gpu_loading.loader_error(self.kind)
            raise Unavailable(
                f"TVM's {self.kind} library does not load ({cause}); "
                "install the driver or library that it names, or use another --device."
                if cause
                else f"This TVM was built without a {self.kind} runtime; "
                "use another --device, or a TVM that has one."
            )
        if self.kind != "cpu" and not self.device().exist:
            cause = gpu_loading.cuda_driver_error() if self.kind == "cuda" and not link else ""
            raise Unavailable(
                f"TVM finds no {self.kind} device {self.index}{cause and f' ({cause})'}; "
                "check the driver, or use another --device."
            )
        return self._describe()

    def hand_out(self, value: Any) -> Any:
        """The device or the session, on its way to a script that asked for it."""
        if self._seen is not None and value is not None:
            self._seen.handed_out()
        return value

    def hand_out_target(self) -> Any:
        self.gave_target = True
        if self._seen is not None and self.has_own_target:
            self._seen.gave_target()
        return self.target()

    def check_server(self) -> None:
        if self.link is not None:
            self.link.check_server()

    def close(self) -> None:
        if self.link is not None:
            self.link.close()

    def target(self) -> Any:
        import tvm

        spec = self._request.get("target") or ("llvm" if self.kind == "cpu" else self.kind)
        if spec == "cuda" and self.index:
            spec = f"cuda -arch={self._cuda_arch()}"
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
        return make(self.kind, self.index)

    def load(self, executable: Any) -> Any:
        if self.session is None:
            return executable
        module = executable if hasattr(executable, "export_library") else executable.mod
        options: dict[str, Any] = {}
        if self._request.get("cc"):
            options["cc"] = self._request["cc"]
        if self._request.get("cc_options"):
            options["options"] = list(self._request["cc_options"])
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, f"recipe{self._uploads + 1}.so")
            module.export_library(path, **options)
            return self.upload(path)

    def upload(self, path: str) -> Any:
        # A server's loader would answer a name that it has seen with the earlier library.
        self._uploads += 1
        name = f"recipe{self._uploads}{os.path.splitext(path)[1]}"
        self._seen.ran_on(self.device())
        self.session.upload(path, name)
        return self.session.load_module(name)

    def _cuda_arch(self) -> str:
        """Left to itself, TVM takes the architecture of card 0."""
        import tvm

        number = self.device().compute_version.replace(".", "")
        # As TVM does for card 0, since it has `tirx`.
        suffix = "a" if int(number) >= 90 and hasattr(tvm, "tirx") else ""
        return f"sm_{number}{suffix}"

    def _describe(self) -> dict[str, str]:
        facts = {"target": str(self.target()), "device_kind": self.kind}
        if self.link is not None:
            facts.update(self.link.describe())
        if self.kind == "cuda" and self.index:
            facts["arch"] = self._cuda_arch()
        if self.kind != "cpu":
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
