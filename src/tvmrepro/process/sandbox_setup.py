"""What keeps bubblewrap from working on this system, and the commands that mend it."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_SWITCHES = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
_INSTALLERS = {
    "apt-get": "apt-get update && {sudo}apt-get install -y bubblewrap",
    "dnf": "dnf install -y bubblewrap",
    "pacman": "pacman -S bubblewrap",
}
_PROFILE = "abi <abi/4.0>, profile tvmrepro-bwrap {} flags=(unconfined) {{ userns, }}"
_PROFILE_FILE = "/etc/apparmor.d/tvmrepro-bwrap"


@dataclass(frozen=True)
class System:
    bubblewrap: str | None
    installer: str | None
    sysctls: dict[str, str]
    is_root: bool = False
    is_runner: bool = False
    """One of GitHub's, which is thrown away after the job."""
    is_container: bool = False


@dataclass(frozen=True)
class Remedy:
    step: str
    commands: tuple[str, ...] = ()


def this_system() -> System:
    sysctls = {}
    for name in (_APPARMOR, *_SWITCHES):
        with suppress(OSError):
            sysctls[name] = Path("/proc/sys", *name.split(".")).read_text().strip()
    marks = ("/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io")
    return System(
        shutil.which("bwrap"),
        next(filter(shutil.which, _INSTALLERS), None),
        sysctls,
        os.geteuid() == 0,
        os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted",
        any(map(os.path.exists, marks)),
    )


def remedy_for(system: System, cause: str) -> Remedy:
    """`cause` is what bubblewrap said, if it is installed."""
    sudo = "" if system.is_root else "sudo "
    steps, commands = [], []
    if system.bubblewrap is None:
        steps.append("install it, as with `apt install bubblewrap`")
        if system.installer:
            commands.append(sudo + _INSTALLERS[system.installer].format(sudo=sudo))
    elif not any(word in cause.lower() for word in ("namespace", "uid map", "loopback", "permi")):
        return Remedy("see whether `bwrap --unshare-all --ro-bind / / true` works")
    if system.is_container and system.bubblewrap:
        steps.append(
            "start this container with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined`, so that it may make user namespaces"
        )
    elif not system.is_container:
        if system.sysctls.get(_APPARMOR) == "1" and not system.is_root:
            steps.append("have AppArmor allow it user namespaces")
            commands += _apparmor_commands(system)
        for name in (name for name in _SWITCHES if system.sysctls.get(name) == "0"):
            steps.append("turn user namespaces on")
            commands.append(f"{sudo}sysctl -w {name}={_SWITCHES[name]}")
    step = ", and ".join(dict.fromkeys(steps)) or "allow user namespaces, which something forbids"
    return Remedy(step, tuple(commands))


def _apparmor_commands(system: System) -> list[str]:
    if system.is_runner:
        return [f"sudo sysctl -w {_APPARMOR}=0"]
    profile = _PROFILE.format(os.path.realpath(system.bubblewrap or "/usr/bin/bwrap"))
    return [
        f"echo '{profile}' | sudo tee {_PROFILE_FILE}",
        f"sudo apparmor_parser -r {_PROFILE_FILE}",
    ]
