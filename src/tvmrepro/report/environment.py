"""The environment as a run recorded it, and the commands that make its TVM again."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from packaging.utils import canonicalize_name

from tvmrepro.execute.devices import parse_device
from tvmrepro.install.model import FFI, PACKAGE, Identity
from tvmrepro.install.packages import own_requirements
from tvmrepro.install.revision import Patch
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.runs import Run

UNKNOWN = "not recorded"

_INSTALLED = {
    "release": "the apache-tvm wheel, from the package index",
    "wheel": "a wheel file",
    "environment": "an existing Python environment",
    "checkout": "built from source",
    "commit": "built from source",
}
_GPU_FACTS = {
    "compute_version": "GPU compute version",
    "api_version": "GPU API version",
}


def describe(run: Run, recipe: Recipe) -> dict[str, str]:
    """Labels and values. Nothing here is asked of the present machine."""
    tvm, facts, machine = run.tvm, run.tvm.facts, run.environment
    rows: dict[str, str | None] = {}
    if tvm.kind != "none":
        # The probe takes these from the library, never from the wheels' hard-coded `libinfo()`.
        options = facts.build_options
        enabled = [key for key, value in options.items() if key.startswith("USE_") and _on(value)]
        llvm = options.get("LLVM_VERSION", "")
        rows |= {
            "TVM": tvm.label if _is_other_package(tvm) else tvm.version or UNKNOWN,
            "Commit": _commit(tvm),
            "Installed as": _installed_as(tvm),
            "Patched": ", ".join(f"{patch.name} {patch.how}" for patch in tvm.patches),
            "Built with": ", ".join(sorted(enabled)),
            "tvm-ffi": facts.packages.get(FFI),
            "LLVM": llvm if _on(llvm) else facts.llvm or _no_llvm(tvm),
        }
    rows |= {"Python": facts.python, "NumPy": facts.packages.get("numpy")}
    for requirement in own_requirements(Subject(recipe, run.extras)):
        if (name := canonicalize_name(requirement.name)) != "numpy":
            rows[name] = facts.packages.get(name)
    rows |= {
        "OS": machine.get("os"),
        "libc": machine.get("libc"),
        "CPU": ", ".join(machine[key] for key in ("cpu", "machine") if key in machine),
    }
    if tvm.kind != "none":
        own = run.own_device or "own_target" in machine
        rows["Target"] = "chosen by the script" if own else machine.get("target")
    rows |= _device(run)
    return {label: value for label, value in rows.items() if value}


def _is_other_package(tvm: Identity) -> bool:
    """Whether it was installed from something that is neither a release nor a source tree."""
    return not (tvm.kind == "none" or tvm.base_release or tvm.is_from_source)


def _commit(tvm: Identity) -> str:
    claimed = ", by the package's own account" if tvm.commit and _is_other_package(tvm) else ""
    return (tvm.commit or UNKNOWN) + claimed + (", with local changes" if tvm.modified else "")


def _installed_as(tvm: Identity) -> str:
    found, said = tvm.distribution, _INSTALLED[tvm.kind]
    if tvm.kind == "environment" and found and not found.is_release:
        said += f", with {'a wheel file' if found.file else found.name}"
    if tvm.kind == "wheel" or (found and not found.is_release):
        said += f" (not a release of {PACKAGE})"
    return said


def _wheel_file(tvm: Identity) -> str | None:
    if tvm.kind == "wheel":
        return Path(tvm.spec).name
    return tvm.distribution.file if tvm.distribution else None


def what_to_say_of_source(tvm: Identity) -> str:
    """What only the user can add for a reader to get this TVM. Empty if the rest says it."""
    if _wheel_file(tvm):
        return "say where this wheel can be had."
    if tvm.kind == "none" or tvm.base_release or (tvm.is_from_source and tvm.commit):
        return ""
    return "say how to get this TVM."


def unknown_of_server(run: Run) -> str:
    """What the user must add about a remote server. Empty for any other device."""
    if not parse_device(run.device).remote:
        return ""
    facts = {"server_tvm": "TVM version", "server_os": "OS"}
    missing = ", ".join(label for key, label in facts.items() if key not in run.environment)
    return f"{missing} and hardware" if missing else "hardware"


def release_line(run: Run, script: str) -> str:
    """The command that installs this run's release in place of another."""
    ffi = run.tvm.facts.packages.get(FFI)
    wanted = [f"apache-tvm{_extra(run, script)}=={run.tvm.release}", ffi and f"{FFI}=={ffi}"]
    return shlex.join(["pip", "install", *filter(None, wanted)])


def _extra(run: Run, script: str) -> str:
    packages = run.tvm.facts.packages
    needs = ["rpc"] if re.search(r"\b(rpc|popen_pool|meta_schedule)\b", script) else []
    on_cuda = "cuda-bindings" in packages and run.device.startswith("cuda")
    needs += ["cuda"] if on_cuda or run.kernels else []
    return f"[{','.join(needs)}]" if needs else ""


def install_line(run: Run, recipe: Recipe, script: str) -> str:
    """For a TVM from source, it installs only what goes with it. Empty if that is nothing."""
    tvm, packages = run.tvm, run.tvm.facts.packages
    extra = _extra(run, script)
    wanted = []
    if tvm.base_release:
        wanted.append(f"{PACKAGE}{extra}=={tvm.base_release}")
    elif file := _wheel_file(tvm):
        wanted.append(f"./{file}{extra}")
    elif (found := tvm.distribution) and found.name != PACKAGE and found.file is None:
        wanted.append(f"{found.name}=={found.version}")
    # A wheel's own bounds admit later tvm-ffi releases, some of which it cannot load.
    names = [FFI, "numpy"] if tvm.kind != "none" else []
    names += ["pytest"] if re.search(r"tvm\.testing|tvm import .*\btesting\b", script) else []
    names += map(canonicalize_name, re.findall(r"(?m)^\s*(?:from|import) +(\w+)", script))
    own = {
        canonicalize_name(each.name): each for each in own_requirements(Subject(recipe, run.extras))
    }
    for name in dict.fromkeys([*names, *own]):
        requirement = own.get(canonicalize_name(name))
        if requirement and (requirement.url or name not in packages):
            wanted.append(str(requirement))
        elif name in packages and name not in ("tvm", "tvmrepro", "topi"):
            extras = sorted(requirement.extras) if requirement else []
            # The index has no local versions, such as PyTorch's `+cpu`.
            version = packages[name].partition("+")[0]
            wanted.append(f"{name}{'[' + ','.join(extras) + ']' if extras else ''}=={version}")
    return shlex.join(["pip", "install", *wanted]) if wanted else ""


def patch_line(tvm: Identity, patch: Patch, file: str) -> str:
    """The command that puts a patch, saved as `file`, on the TVM that the install line gives."""
    back = " -R" if patch.how == "reverted" else ""
    if tvm.kind in ("commit", "checkout"):
        return f"git apply{back} {file}"
    site = "python -c 'import pathlib, tvm; print(pathlib.Path(tvm.__file__).parents[1])'"
    return f'patch{back} -p2 -d "$({site})" < {file}'


def _on(value: str) -> bool:
    return value.upper() not in ("", "OFF", "0", "NONE", "FALSE", "NOT-FOUND")


def _no_llvm(tvm: Identity) -> str:
    return "none" if tvm.facts.features.get("llvm") is False else UNKNOWN


def _device(run: Run) -> dict[str, str | None]:
    device, machine = parse_device(run.device), run.environment
    kind = machine.get("device_kind", device.kind)
    rows: dict[str, str | None] = {}
    if device.remote:
        through = " through a tracker" if device.link == "tracker" else ""
        rows["RPC server"] = (
            f"started separately and reached{through or ' directly'}, on its {kind}"
        )
    elif device.link:
        rows["RPC server"] = "the same install on the same machine, over loopback"
    if commit := machine.get("server_commit"):
        rows["RPC server's TVM"] = f"{machine.get('server_tvm', UNKNOWN)}, commit {commit}"
    else:
        rows["RPC server's TVM"] = machine.get("server_tvm")
    rows["RPC server's OS"] = machine.get("server_os")
    rows["Ran on"] = machine.get("ran_on")
    if arch := machine.get("cuda_arch"):
        rows["GPU"] = f"none; CUDA was built for {arch}"
        rows["CUDA compiler"] = machine.get("cuda_compiler")
    elif "no_card" in machine:
        rows["GPU"] = "none"
    elif kind != "cpu":
        rows["GPU"] = f"{machine.get('device_name', UNKNOWN)} ({kind}:{device.index})"
        rows["GPU driver"] = machine.get("cuda_driver") or machine.get("driver_version", UNKNOWN)
        if device.kind == "cuda":
            nvrtc = run.tvm.facts.packages.get("nvidia-cuda-nvrtc")
            rows["CUDA toolkit"] = machine.get("cuda_toolkit", "none found" if nvrtc else UNKNOWN)
            if nvrtc:
                rows["NVRTC"] = f"{nvrtc}, with the runtime and headers, from NVIDIA's wheels"
        rows |= {label: machine.get(key) for key, label in _GPU_FACTS.items()}
    return rows
