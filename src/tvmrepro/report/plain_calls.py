"""A device's target, session and uploads, as plain TVM calls.

They are written as the newest TVM spells them, and the porter's dialect gives an older one's names.
"""

from __future__ import annotations

import ast
import json
import re
from dataclasses import dataclass
from typing import Literal

from tvmrepro.execute.devices import Device
from tvmrepro.port.dialect import NO_ANSWER, Dialect
from tvmrepro.source.script import Script

_CALL = """
def {name}(vm, name):
    # Over RPC, a direct call cannot return a tuple or an argument.
    def run(*arguments):
        moved = [{tensor}(x, {device}) if hasattr(x, "dtype") else x for x in arguments]
        vm.module["set_input"](name, *moved)
        vm.invoke_stateful(name)
        result = vm.get_outputs(name)
        return tvm.runtime.convert(result) if type(result) is tuple else result

    return run

"""
_SCHEDULE = """
def {name}(mod):
    if not isinstance(mod, tvm.IRModule):
        mod = tvm.IRModule.from_expr(mod)
    with {target}:
        mod = tvm.relax.transform.LegalizeOps()(mod)
        return {schedule}()(mod)

"""
_NEWEST = Dialect(lambda _: NO_ANSWER)


@dataclass(frozen=True)
class GuestValues:
    """What the guest API gave the run."""

    device: Device
    dialect: Dialect = _NEWEST
    target: str | None = None
    """A remote device's target, as TVM printed it."""
    kind: str = "cpu"
    """The kind of a remote device."""
    cc: str | None = None
    cc_options: tuple[str, ...] = ()
    arch: str | None = None
    """A CUDA card's architecture, where TVM would not find it by itself."""
    seconds: int = 0
    """The limit of a session on a remote server."""
    moved_builds: bool = False
    moved_runs: bool = False
    scheduled: bool = False
    """Whether the move gave a kernel TVM's default GPU schedule."""


class PlainCalls:
    """The plain spelling of each guest function, for one device and TVM."""

    def __init__(self, setting: GuestValues, script: Script) -> None:
        self.setting = setting
        self._script = script
        self._taken = set(re.findall(r"\w+", ast.unparse(script.tree)))
        self._dialect = setting.dialect
        self.remote = self._fresh("remote") if setting.device.link else None
        self.variables: dict[str, str] = {}
        self._needed: set[str] = set()

    def function(self, name: Literal["upload", "call", "scheduled"]) -> str:
        """What to call one of the functions that `set_up` will then define."""
        self._needed.add(name)
        return self._fresh(name)

    def value(self, function: str) -> str:
        device = self.setting.device
        kind = self.setting.kind if device.remote else device.kind
        if function == "session":
            return str(self.remote)
        if function == "target":
            return self._target(kind)
        owner = self.remote or "tvm"
        if kind == "cpu":
            return f"{owner}.cpu()"
        # A session's method was renamed together with the function.
        name = self._dialect.spell("tvm.device").rpartition(".")[2]
        return f"{owner}.{name}({json.dumps(kind)}, {device.index})"

    def _target(self, kind: str) -> str:
        setting = self.setting
        spec = (setting.device.remote and setting.target) or ("llvm" if kind == "cpu" else kind)
        if self._dialect.needs_target_create:
            spec = f"{kind} -arch={setting.arch}" if setting.arch else spec
            return f"tvm.target.create({json.dumps(spec)})"
        spec = json.dumps({"kind": kind, "arch": setting.arch}) if setting.arch else spec
        literal = repr(json.loads(spec)) if spec.startswith("{") else json.dumps(spec)
        return f"tvm.target.Target({literal})"

    def value_at(self, function: str, node: ast.AST) -> str:
        """Before Python 3.12, an f-string cannot hold its own kind of quote."""
        value = self.value(function)
        strings = [n for n in self._script.ancestors(node) if isinstance(n, ast.JoinedStr)]
        if not strings:
            return value
        single = self._script.text_of(strings[-1]).endswith("'")
        return value.replace("'", '"') if single else value.replace('"', "'")

    def set_up(self) -> str:
        """What must come before the calls that have been spelled so far."""
        parts = [self._rpc_set_up(uploads="upload" in self._needed)] if self.remote else []
        if "call" in self._needed:
            tensor = self._dialect.spell("tvm.runtime.tensor")
            names = {"name": self._fresh("call"), "device": self.value("device")}
            parts.append(_CALL.format(**names, tensor=tensor) + "\n")
        if "scheduled" in self._needed:
            schedule = self._dialect.spell("tvm.s_tir.transform.DefaultGPUSchedule")
            names = {"name": self._fresh("scheduled"), "target": self.value("target")}
            parts += ["import tvm.relax\n\n", _SCHEDULE.format(**names, schedule=schedule) + "\n"]
        return "".join(parts)

    def _rpc_set_up(self, *, uploads: bool) -> str:
        modules = ["os", "tempfile"] if uploads else ["os"] * self.setting.device.remote
        modules = modules if self.setting.device.remote else ["atexit", *modules]
        lines = [*(f"import {name}" for name in modules), "import tvm.rpc", "", *self._connect()]
        if uploads:
            options = f", cc={self._read('RPC_CC', self.setting.cc)}" if self.setting.cc else ""
            if self.setting.cc_options:
                options += f", options={list(self.setting.cc_options)!r}"
            lines += [
                "\n",
                f"def {self._fresh('upload')}(executable):",
                '    module = executable if hasattr(executable, "export_library") '
                "else executable.mod",
                "    with tempfile.TemporaryDirectory() as folder:",
                '        path = os.path.join(folder, os.path.basename(folder) + ".so")',
                f"        module.export_library(path{options})",
                f"        {self.remote}.upload(path)",
                f"    return {self.remote}.load_module(os.path.basename(path))",
                "",
            ]
        return "\n".join(lines) + "\n"

    def _connect(self) -> list[str]:
        device = self.setting.device
        if not device.remote:
            server = self._fresh("server")
            return [
                f'{server} = tvm.rpc.Server(host="127.0.0.1", port=9200, port_end=9400)',
                f"atexit.register({server}.terminate)  # It can outlive a script that fails.",
                f'{self.remote} = tvm.rpc.connect("127.0.0.1", {server}.port)',
            ]
        where = f"{self._read('RPC_HOST', device.host)}, int({self._read('RPC_PORT', device.port)})"
        key = self._read("RPC_KEY", device.key) if device.key else ""
        limit = f", session_timeout={self.setting.seconds}" if self.setting.seconds else ""
        if device.link == "rpc":
            return [f"{self.remote} = tvm.rpc.connect({where}{key and ', '}{key}{limit})"]
        tracker = self._fresh("tracker")
        return [
            f"{tracker} = tvm.rpc.connect_tracker({where})",
            f"{self.remote} = {tracker}.request({key}{limit})",
        ]

    def _read(self, name: str, value: object) -> str:
        self.variables[name] = str(value)
        return f'os.environ["{name}"]'

    def _fresh(self, name: str) -> str:
        return name if name not in self._taken else self._fresh(f"rpc_{name}")
