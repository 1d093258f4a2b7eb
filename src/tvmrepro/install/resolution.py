"""Choosing and installing a script's packages, with no download of gigabytes unannounced."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tvmrepro import tomlfile
from tvmrepro.install.index_settings import index_settings
from tvmrepro.install.model import SUPPLIED
from tvmrepro.install.uv import Uv, UvFailed
from tvmrepro.progress import LargeDownload
from tvmrepro.settings import Context, Settings
from tvmrepro.units import format_size

_TORCH = ("torch", "torchvision", "torchaudio")
_LARGE = 2**30
# Each is hundreds of megabytes, and some indexes give no sizes.
_HEAVY = re.compile(r"nvidia-(cudnn|cublas)|tensorflow(-cpu)?$")

_Package = dict[str, Any]


def install_into(
    folder: Path,
    python: str,
    wanted: Sequence[Requirement],
    pins: Sequence[str],
    bounds: Sequence[str],
    context: Context,
    *,
    gpu: bool,
) -> None:
    """Into `folder/site`. Where the requirements cannot be met, `pins` give way, then `bounds`."""
    uv, label = Uv(context.settings), ", ".join(map(str, wanted))
    context.notify(f"Installing {label}")
    named = {canonicalize_name(each.name) for each in wanted if each.specifier or each.url}
    unnamed = [line for line in bounds if canonicalize_name(Requirement(line).name) not in named]
    limits: list[tuple[str, ...]] = []
    for held in dict.fromkeys(map("\n".join, ([*pins, *bounds], bounds, unnamed, ()))):
        path = folder / f"constraints-{len(limits)}.txt"
        path.write_text(held)
        limits.append(("-c", path.as_uri()) if held else ())
    (folder / "supplied.txt").write_text("\n".join(SUPPLIED))
    excludes: tuple[str, ...] = ("--excludes", (folder / "supplied.txt").as_uri())
    if context.settings.sandbox:  # Even to resolve, uv would run an sdist's setup.py.
        excludes += ("--only-binary", ":all:")
    lock = folder / "pylock.toml"

    def resolve(lines: Sequence[str], *flags: str) -> list[_Package]:
        (folder / "wanted.txt").write_text("\n".join(lines))
        lock.unlink(missing_ok=True)
        uv.pip("compile", python, *excludes, *flags, "-o", str(lock), str(folder / "wanted.txt"))
        return list(tomlfile.parse(lock.read_text(), lock.name).get("packages", ()))

    def choices() -> Iterator[tuple[list[str], tuple[str, ...]]]:
        # A report's +cu124 or +cpu names its author's machine, and only PyTorch's index has it.
        lines = [re.sub(r"\+\w+", "", str(r)) if _is_torch(r) else str(r) for r in wanted]
        torch = [line for line, each in zip(lines, wanted, strict=True) if _is_torch(each)]
        if torch and not gpu:
            for only_files in ((), ("--no-index",)):
                with suppress(UvFailed):
                    found = resolve(torch, "--no-deps", *only_files)
                    builds = [f"{p['name']}=={p['version'].partition('+')[0]}+cpu" for p in found]
                    yield [*lines, *builds], ()
            if not _names_own_index(context.settings):
                yield lines, ("--torch-backend=cpu",)
        yield lines, ()

    problem = None
    for (lines, flags), pinned in product(choices(), limits):
        try:
            packages = resolve(lines, *flags, *pinned)
        except UvFailed as error:
            if not (error.unsatisfiable or flags):
                raise
            problem = error
            continue
        if size := _large_size(packages):
            context.notify(LargeDownload(size, label))
        # Without bytecode: a script imports a small part of torch, and Python compiles that.
        target = ("--target", str(folder / "site"))
        uv.pip("install", python, *target, *excludes, *flags, *pinned, "--", *lines)
        return
    assert problem is not None
    raise problem


def _names_own_index(settings: Settings) -> bool:
    """Someone who has chosen where packages come from is not sent to PyTorch's index."""
    variables, flags = index_settings(settings.index)
    names = (name for name in (*variables, *os.environ) if name.startswith("UV_"))
    return bool(flags) or any("INDEX" in name or "FIND_LINKS" in name for name in names)


def _is_torch(requirement: Requirement) -> bool:
    return canonicalize_name(requirement.name) in _TORCH and not requirement.url


def _large_size(packages: Sequence[_Package]) -> str | None:
    sizes = [max((w.get("size", 0) for w in p.get("wheels", ())), default=0) for p in packages]
    if sum(sizes) >= _LARGE:
        return f"about {format_size(sum(sizes))}"
    unsized = (p["name"] for p, size in zip(packages, sizes, strict=True) if not size)
    return "a gigabyte or more" if any(map(_HEAVY.match, unsized)) else None
