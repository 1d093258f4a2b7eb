"""The file system that a confined command sees: nothing, but for what is listed here."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

# Not all of /etc and /opt: they hold passwords and keys, which root could read.
_SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /etc/ld.so.* "
    "/etc/alternatives /etc/localtime /etc/os-release /etc/debian_version /etc/fonts "
    "/etc/python3* /etc/matplotlibrc /etc/OpenCL /etc/vulkan /opt/rocm* /opt/amdgpu* /opt/cuda* "
    "/opt/intel /opt/rh /sys/devices/system /sys/kernel/mm"
)
_GPU_FILES = "/dev/nvidia* /dev/kfd /dev/dri/renderD* /dev/dxg /dev/mali*"
_GPU_FACTS = "/sys/bus /sys/class /sys/dev /sys/devices /sys/module"
_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_PARTS_OF_CONDA = ("share", "etc/OpenCL", "*-linux-gnu", "nvvm", "targets")
_DROP_FOLDERS = ("Desktop", "Documents", "Downloads", ".local", ".cache", ".config")
_MOST_LINKS = 40


def _matching(patterns: str) -> list[Path]:
    return [Path(name) for pattern in patterns.split() for name in sorted(glob.glob(pattern))]


def gpu_files() -> list[Path]:
    return _matching(_GPU_FILES)


@cache
def system_paths() -> tuple[Path, ...]:
    paths = _matching(_SYSTEM) + (_matching(_GPU_FACTS) if gpu_files() else [])
    for listing in _matching("/etc/OpenCL/vendors/*.icd"):
        with suppress(OSError, ValueError):
            driver = Path(listing.read_text().strip())
            paths += [driver.parent] if driver.is_absolute() else []
    return tuple(paths)


def is_common_ground(folder: Path) -> bool:
    """Whether all sorts of things lie in this folder, as in the home folder or /tmp."""
    home = Path(os.path.expanduser("~"))
    common = [home, *map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp", "/etc", "/run"))]
    common += [home / name for name in _DROP_FOLDERS]
    real = os.path.realpath(folder)
    return any(Path(os.path.realpath(each)).is_relative_to(real) for each in common)


def installation_of(program: str) -> list[Path]:
    """What a program needs of the folders that it was installed into, wherever those are."""
    found = shutil.which(program)
    if found is None:
        return []
    paths = [Path(os.path.abspath(found))]
    homes = [paths[0].parent, Path(os.path.realpath(found)).parent]
    with suppress(OSError, ValueError):
        for line in (homes[0].parent / "pyvenv.cfg").read_text().splitlines():
            key, _, value = line.partition("=")
            homes += [Path(value.strip())] if key.strip() == "home" else []
    for prefix in dict.fromkeys(home.parent for home in homes if home.name == "bin"):
        # Not the prefix itself, which may be a project's folder, or ~/.local.
        paths += [prefix / part for part in _PARTS_OF_A_PREFIX]
        if (prefix / "conda-meta").is_dir() or (prefix / "nvvm").is_dir():
            paths += [path for part in _PARTS_OF_CONDA for path in prefix.glob(part)]
    return paths


def mount_options(
    readable: Iterable[Path], writable: Iterable[Path], stand_ins: Mapping[Path, Path]
) -> list[str]:
    """bubblewrap's options. `stand_ins` gives, for a path inside, what is to be seen there.

    A readable path works as it is spelled, and as its links resolve.
    """
    links: dict[Path, list[str]] = {}
    mounts = {place: ["--bind", str(source)] for place, source in stand_ins.items()}
    for path in dict.fromkeys(readable):
        if os.path.exists(path):
            links |= {link: ["--symlink", target] for link, target in _links_towards(path)}
            real = os.path.realpath(path)
            mounts.setdefault(Path(real), ["--ro-bind", real])
    mounts |= {folder: ["--bind", str(folder)] for folder in writable}
    options = []
    for place, how in sorted((links | mounts).items()):
        above = next((parent for parent in place.parents if parent in mounts), None)
        if (
            above is None
            or above in stand_ins
            or place in stand_ins
            or how[0] == "--bind" != mounts[above][0]
        ):
            options += [*how, str(place)]
    return options


def _links_towards(path: Path) -> Iterator[tuple[Path, str]]:
    here, ahead, left = Path("/"), list(path.absolute().parts[1:]), _MOST_LINKS
    while ahead and left:
        step = Path(os.path.normpath(here / ahead.pop(0)))
        if os.path.islink(step):
            target, left = os.readlink(step), left - 1
            yield step, target
            ahead[:0] = Path(target).parts
        else:
            here = step
