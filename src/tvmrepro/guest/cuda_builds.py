"""Builds for CUDA where there is no card, taken as far as a machine with one would take them.

TVM then assumes `sm_50`, and keeps each kernel as source that it never compiles.
"""

from __future__ import annotations

import json
import os
import re
import sys
import traceback
import warnings
from contextlib import suppress
from typing import Any

from tvmrepro.guest import journal
from tvmrepro.guest.device_use import decode
from tvmrepro.guest.patching import Call, Layer, patch

_BUILD = "tvm.tirx.build"
_OF_EVERY_CARD = {"max_shared_memory_per_block": 48 * 1024, "max_threads_per_block": 1024}
_CONTROL = 'extern "C" __global__ void control(float* x) { x[0] = 1; }'
_OF_A_KERNEL = re.compile(r"tvm_kernels\.cu\(\d+\): error")
_NO_HEADER = "could not open source file"


def keeps_source() -> bool:
    """Whether this TVM can build for CUDA with no runtime, and at a place that we know."""
    return hasattr(sys.modules.get(_BUILD), "codegen_build")


def has_card() -> bool:
    return _has_runtime() and bool(sys.modules["tvm"].cuda().exist)


def _has_runtime() -> bool:
    return bool(sys.modules["tvm"].runtime.enabled("cuda"))


def _uses_nvcc() -> bool:
    return os.environ.get("TVM_CUDA_COMPILE_MODE", "").lower() == "nvcc"


class CudaBuilds:
    """Adds `kernels` to the journal. With a card, or with no build for CUDA, it does nothing."""

    def __init__(self, request: dict[str, Any], script: str) -> None:
        self._request, self._script = request, script
        self._owner = os.getpid()

    def install(self) -> None:
        if keeps_source():
            if self._request["may_choose"] and not _has_runtime():
                self._note(compiled=0)
            patch(Layer.NO_CARD, "tvm.target.Target.__init__", self._target)
            patch(Layer.NO_CARD, "tvm.target.detect_target.detect_target_from_device", self._detect)
            patch(Layer.NO_CARD, f"{_BUILD}.split_host_device_mods", self._split)
            patch(Layer.NO_CARD, f"{_BUILD}.codegen_build", self._generate)

    def _target(self, original: Any, call: Call) -> None:
        """The architecture decides how kernels are scheduled and lowered, too."""
        name = list(call.signature.parameters)[1]
        given = _as_options(call.arguments.get(name))
        if given.get("kind") == "cuda" and "arch" not in given and not has_card():
            call.arguments[name] = {**given, "arch": self._request["arch"]}
            self._note(arch=self._request["arch"])
        original(*call.args, **call.kwargs)
        made = call.args[0]
        # To ask for a card would wake it, which a target with its own architecture does not.
        if _is_cuda(made) and "arch" not in _kernels() and not _has_runtime():
            self._note(arch=_arch(made))

    def _detect(self, original: Any, call: Call) -> Any:
        import tvm

        device = call.args[0]
        kind = device.partition(":")[0] if isinstance(device, str) else decode(device)[:2]
        if kind not in ("cuda", (0, "cuda")) or has_card():
            return original(*call.args, **call.kwargs)
        return tvm.target.Target({"kind": "cuda", **_OF_EVERY_CARD})

    def _split(self, original: Any, call: Call) -> Any:
        host, kernels = split = original(*call.args, **call.kwargs)
        for target, module in kernels.items():
            if _is_cuda(target) and not has_card():
                from tvmrepro.guest.cuda_launches import launches_in

                where = {"arch": _arch(target), "line": self._line()}
                new = [{**each, **where} for each in launches_in(host, module)]
                known = _kernels().get("launches", [])
                self._note(launches=list({str(each): each for each in known + new}.values()))
        return split

    def _generate(self, original: Any, call: Call) -> Any:
        module, target = call.args[:2]
        if not _is_cuda(target) or has_card():
            return original(*call.args, **call.kwargs)
        # With a runtime and no card, TVM would ask the card what to compile for.
        os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
        built = original(*call.args, **call.kwargs)
        self._compile(built.inspect_source(), _arch(target))
        self._note(compiled=_kernels().get("compiled", 0) + len(module.functions))
        return built

    def _line(self) -> int:
        frames = traceback.walk_stack(sys._getframe())
        return next((line for each, line in frames if each.f_code.co_filename == self._script), 0)

    def _compile(self, source: str, arch: str) -> None:
        """Raises what TVM does with a card, unless it is the compiler that is at fault."""
        equipped = self._equip()
        self._note(arch=arch)
        arch = _known_to_nvrtc(arch)
        self._note(compiled_for=arch)
        try:
            _compile_as_tvm(source, arch)
        except Exception as error:
            lack = str(error) if _NO_HEADER in str(error) else ""
            if not (lack or _OF_A_KERNEL.search(str(error))):
                lack = _why_nothing_compiles(arch)
            if not lack:
                self._note(compiler=_compiler())
                raise
            if not equipped:
                self._ask_for_nvrtc()
            lines = lack.strip().splitlines()
            self._note(lack=next((x for x in lines if "error" in x), lines[0]).strip()[:300])
        else:
            self._note(compiler=_compiler())

    def _equip(self) -> bool:
        """Whether there is no more to be had."""
        nvrtc = self._request["nvrtc"]
        if _uses_nvcc():
            return True
        if not (nvrtc and os.path.isdir(nvrtc["root"])):
            return False
        if nvrtc["site"] not in sys.path:
            sys.path.append(nvrtc["site"])
            if not self._request["has_own_toolkit"]:
                os.environ["CUDA_PATH"] = nvrtc["root"]
        return True

    def _ask_for_nvrtc(self) -> None:
        """The run starts again when it is there. A forked child can ask too, but not end it."""
        if self._request["wish"]:
            with open(self._request["wish"], "w") as file:
                file.write("nvrtc")
            if os.getpid() == self._owner:
                os._exit(1)

    def _note(self, **facts: Any) -> None:
        if not facts.items() <= _kernels().items():
            journal.add(kernels={**_kernels(), **facts})


def _kernels() -> Any:
    return journal.get("kernels", {})


def _is_cuda(target: Any) -> bool:
    return target is not None and bool(target.kind.name == "cuda")


def _arch(target: Any) -> str:
    return str(target.attrs["arch"])


def _as_options(target: Any) -> dict[str, Any]:
    if isinstance(target, str):
        with suppress(ValueError):
            target = json.loads(target) if target.startswith("{") else {"kind": str(target)}
    return target if isinstance(target, dict) else {}


def _compile_as_tvm(source: str, arch: str) -> None:
    import tvm

    with tvm.target.Target({"kind": "cuda", "arch": arch}):
        tvm.get_global_func("tvm_callback_cuda_compile")(source)


def _why_nothing_compiles(arch: str) -> str:
    try:
        _compile_as_tvm(_CONTROL, arch)
    except Exception as error:
        return str(error).replace(_CONTROL, "") or type(error).__name__
    return ""


def _known_to_nvrtc(arch: str) -> str:
    """Each CUDA drops the oldest cards. Its own oldest is the nearest to them."""
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Those of its loader are not the script's.
        from cuda.bindings import nvrtc

        oldest = min(nvrtc.nvrtcGetSupportedArchs()[1])
        if int(arch[3:].rstrip("af")) < oldest:
            return f"sm_{oldest}"
    return arch


def _compiler() -> str:
    if _uses_nvcc():
        return "nvcc"
    with suppress(Exception):
        return "NVRTC {}.{}".format(*sys.modules["cuda.bindings.nvrtc"].nvrtcVersion()[1:])
    return "the script's own compiler"
