"""The target, device and RPC session of this run."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import suppress
from typing import Any


class Unavailable(Exception):
    """This TVM or machine does not have the device. Its arguments are the cause and the advice."""

    def __str__(self) -> str:
        return "; ".join(self.args)


class Placement:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.started = time.monotonic()
        self.link: Any = None
        self._uploads = 0
        self.use: Any = None
        self.kind: str = request.get("kind", "cpu")
        self.index: int = request.get("index", 0)
        self.session: Any = None
        self.gave_target = False

    @property
    def has_own_target(self) -> bool:
        """Whether a build for the local CPU will not do."""
        return self.kind != "cpu" or bool(self.request.get("target"))

    @property
    def is_local_cpu(self) -> bool:
        """Whether there is nothing for `device_setup.py` to reach or to watch."""
        return self.kind == "cpu" and not (self.request.get("link") or self.request.get("watch"))

    def hand_out(self, value: Any) -> Any:
        """The device or the session, on its way to a script that asked for it."""
        if self.use is not None and value is not None:
            self.use.handed_out()
        return value

    def hand_out_target(self) -> Any:
        self.gave_target = True
        if self.use is not None and self.has_own_target:
            self.use.gave_target()
        return self.target()

    def check_server(self) -> None:
        if self.link is not None:
            self.link.check_server()

    def close(self) -> None:
        if self.link is not None:
            self.link.close()

    def target(self) -> Any:
        import tvm

        spec = self.request.get("target") or ("llvm" if self.kind == "cpu" else self.kind)
        if spec == "cuda" and self.index and self.device().exist:
            spec = f"cuda -arch={self.cuda_arch()}"
        if hasattr(tvm.target, "create") and not hasattr(tvm.target, "TargetKind"):
            return tvm.target.create(spec)  # 2020: Target cannot be constructed.
        if isinstance(spec, str) and " -" in spec:
            with suppress(Exception):
                return tvm.target.Target(spec)
            from tvmrepro.guest.targets import target_options

            spec = target_options(spec) or spec  # Since 0.25 a string cannot carry options.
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
        if self.request.get("cc"):
            options["cc"] = self.request["cc"]
        if self.request.get("cc_options"):
            options["options"] = list(self.request["cc_options"])
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, f"recipe{self._uploads + 1}.so")
            module.export_library(path, **options)
            return self.upload(path)

    def upload(self, path: str) -> Any:
        # A server's loader would answer a name that it has seen with the earlier library.
        self._uploads += 1
        name = f"recipe{self._uploads}{os.path.splitext(path)[1]}"
        self.use.ran_on(self.device())
        self.session.upload(path, name)
        return self.session.load_module(name)

    def cuda_arch(self) -> str:
        """Left to itself, TVM takes the architecture of card 0."""
        import tvm

        number = self.device().compute_version.replace(".", "")
        # As TVM does for card 0, since it has `tirx`.
        suffix = "a" if int(number) >= 90 and hasattr(tvm, "tirx") else ""
        return f"sm_{number}{suffix}"


current = Placement({})
