"""A case's script and files as plain data, and the private folder that it runs in."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from tvmrepro import __version__
from tvmrepro.errors import UsageError
from tvmrepro.execute.case import RunOptions, default_device, limits_for
from tvmrepro.execute.devices import Device, parse_device
from tvmrepro.install.packages import own_requirements
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.model import Header, Recipe, header_lines
from tvmrepro.recipe.subject import Extras, Subject, subject_of
from tvmrepro.records.runs import Requester
from tvmrepro.store import cache, files
from tvmrepro.text import encode_script
from tvmrepro.triage.options import Options
from tvmrepro.verdict.judge import JUDGE


@dataclass(frozen=True)
class ToolVersion:
    """Of tvmrepro and of its judge. By default, today's."""

    version: str = __version__
    judge: int = JUDGE


@dataclass(frozen=True)
class Reproducer:
    name: str
    entry: str
    """The script or model, by its name in the private folder."""
    text: str | None = None
    """The script, where it was taken out of a report."""
    files: dict[str, str] = field(default_factory=dict)
    """All else that it may see: for each name in that folder, where the file is now."""
    packages: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Files that it reads, and was not given."""
    links: tuple[str, ...] = ()
    idle: bool = False
    """Whether it only defines things."""
    warnings: tuple[str, ...] = ()
    begun_by: ToolVersion = field(default_factory=ToolVersion)


@dataclass(frozen=True)
class Workspace:
    """A reproducer, as it runs on this machine."""

    subject: Subject
    device: Device
    run_options: RunOptions
    same_script: str
    """Leaves out the header, which holds the report's own words."""
    home: Path
    """Its private folder."""
    begun_by: ToolVersion


@contextmanager
def open_workspace(reproducer: Reproducer, options: Options) -> Iterator[Workspace]:
    """The script starts among copies of its own files, far from the user's."""
    contents = {
        ascii(name): files.fingerprint_file(path) for name, path in reproducer.files.items()
    }
    key = files.digest(ascii(reproducer.entry), ascii(reproducer.text), contents)

    def make(folder: Path) -> bool:
        home = folder / "case"
        home.mkdir()
        for name, path in reproducer.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, home / name)
        if reproducer.text is not None:
            (home / reproducer.entry).write_bytes(encode_script(reproducer.text))
        return True

    held = cache.obtain(
        cache.folder("answers", f"case-{key}"), f"case {reproducer.name}", bool, make
    )
    with held.lock:
        home = (held.folder / "case").resolve()
        subject = _enclosed(reproducer, home, options)
        _refuse_addresses(own_requirements(subject))
        recipe = subject.recipe
        span, lines = header_lines(recipe.source), recipe.source.split("\n")
        code = "\n".join(lines[: span.start] + lines[span.stop :]).strip()
        itself = ascii(reproducer.entry) if reproducer.entry.endswith(".py") else None
        inputs = sorted(mark for name, mark in contents.items() if name != itself)
        same_script = files.digest(ascii(code), inputs)
        device, how = _device(recipe, options), _run_options(recipe, options)
        yield Workspace(subject, device, how, same_script, home, reproducer.begun_by)


def _enclosed(reproducer: Reproducer, home: Path, options: Options) -> Subject:
    """Naming a file does not get it: `../x` and `/x` lead nowhere."""

    def inside(paths: Iterable[Path]) -> tuple[Path, ...]:
        return tuple(path for path in paths if path.is_relative_to(home))

    found = find_subject(home / reproducer.entry, options.settings)
    packages = () if found.recipe.dependencies else reproducer.packages
    extras = options.for_models if found.model else Extras(arch=options.for_models.arch)
    subject = subject_of(found.recipe, replace(extras, packages=packages), home)
    named = subject.named
    named = replace(named, files=inside(named.files), folders=inside(named.folders), absolute=())
    return replace(subject, named=named, warnings=found.warnings)


def _refuse_addresses(requirements: Iterable[Requirement]) -> None:
    if linked := [each.name for each in requirements if each.url]:
        raise UsageError(
            f"It asks for {linked[0]} from an address of its own, not from your package index.",
            "read the script, then give it to `tvmrepro run --no-sandbox`",
        )


def _device(recipe: Recipe, options: Options) -> Device:
    if options.device:
        return parse_device(options.device)
    device = default_device(recipe, options.settings)
    if device.remote:
        raise UsageError(
            "It would run on a remote device, outside the sandbox.",
            "if you trust the script and the server, name the server with --device",
        )
    return device


def _run_options(recipe: Recipe, options: Options) -> RunOptions:
    """A header may ask for less memory than the user allows, and not for more."""
    given = RunOptions(timeout=options.timeout, memory=options.memory, origin=Requester.TRIAGE)
    plain = replace(recipe, header=Header())
    memory = min(limits_for(each, options.settings, given).memory or 0 for each in (recipe, plain))
    return replace(given, memory=f"{memory}B")
