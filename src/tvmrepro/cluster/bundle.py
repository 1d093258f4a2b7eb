"""A subject with its files, as plain data, and the same subject again on another machine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.cluster.records import write_files
from tvmrepro.errors import UsageError
from tvmrepro.execute.visible_files import visible_to
from tvmrepro.process.mounts import is_common_ground, system_paths
from tvmrepro.process.scratch import scratch_folder
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, Subject, subject_of, variables_seen
from tvmrepro.store.files import fingerprint_file
from tvmrepro.units import format_size

MOST_BYTES = 256 * 2**20
_OF_THE_MACHINE = re.compile(r"PATH|HOME|USER|PWD|TMPDIR|\w+_(VISIBLE_DEVICES|HOME|PATH|VERSION)")


@dataclass(frozen=True)
class Bundle:
    name: str
    source: str
    path: Path | None
    extras: Extras
    start: Path | None
    files: dict[str, bytes]
    """By their paths on the user's machine, less the first slash."""
    folders: tuple[Path, ...]
    executable: tuple[str, ...]


@dataclass(frozen=True)
class Packed:
    """What the sender keeps."""

    subject: Subject
    bundle: Bundle
    fingerprints: dict[str, str]
    warnings: tuple[str, ...]


def pack(subject: Subject, *, confined: bool) -> Packed:
    recipe, (paths, folders) = subject.recipe, _wanted(subject, confined)
    near = tuple(filter(Path.is_file, dict.fromkeys(paths)))
    paths = [path for path in near if not _is_system_path(path, subject)]
    require_small(recipe.name, paths)
    fingerprints = {str(path): fingerprint_file(path) for path in paths}
    bundle = Bundle(
        recipe.name,
        recipe.source,
        None if recipe.path is None else subject.model or subject.place,
        subject.extras,
        next(iter(subject.homes), None),
        {str(path)[1:]: path.read_bytes() for path in paths},
        tuple(folders),
        tuple(str(path)[1:] for path in paths if os.access(path, os.X_OK)),
    )
    return Packed(
        subject, bundle, fingerprints, tuple(_warnings_of_unsent(subject, near, confined))
    )


def _wanted(subject: Subject, confined: bool) -> tuple[list[Path], list[Path]]:
    """Files and folders: what a sandbox would show it, and unless confined, all that it names."""
    named, shown = subject.named, visible_to(subject)
    tops = [path for path in shown.mounted if not _is_system_path(path, subject)]
    # In a sandbox, a link that leads out of a mounted folder leads nowhere.
    within = ((p, top) for top in tops for p in (top, *top.rglob("*")) if _is_visible(p, top))
    mounted = (p for p, top in within if not confined or p.resolve().is_relative_to(top.resolve()))
    paths, folders = [*shown.copied, *shown.linked, *mounted], [*subject.homes, *shown.folders]
    if not confined:
        wanted = (*named.files, *named.absolute, *named.listed(subject.homes))
        paths += [p for p in wanted if any(_is_visible(p, home) for home in subject.homes)]
        folders += named.folders
    return paths, [*folders, *filter(Path.is_dir, tops)]


def require_small(name: str, paths: list[Path]) -> None:
    sizes = {path: path.stat().st_size for path in paths}
    if (total := sum(sizes.values())) > MOST_BYTES:
        raise UsageError(
            f"{name} has {format_size(total)} of files, such as {max(sizes, key=sizes.__getitem__)}"
            f", and at most {format_size(MOST_BYTES)} can go to a worker.",
            "give it a folder of its own, reduce it first, or pass `--cluster none`",
        )


def _is_visible(path: Path, near: Path) -> bool:
    """Hidden files are where secrets are kept, so to name one is not to ask that it be sent."""
    ways = (os.path.relpath(path, near), os.path.relpath(path.resolve(), near.resolve()))
    parts = (part for way in ways for part in Path(way).parts if part != "..")
    return str(path).isprintable() and not any(part.startswith(".") for part in parts)


def _is_system_path(path: Path, subject: Subject) -> bool:
    """A worker has its own."""
    if any(map(path.resolve().is_relative_to, ("/proc", "/sys"))):
        return True  # A link to one of these would send our environment.
    own = path in subject.given or any(home in path.parents[:-1] for home in subject.homes)
    return not own and any(map(path.is_relative_to, (Path("/etc"), *system_paths())))


def _warnings_of_unsent(subject: Subject, sent: tuple[Path, ...], confined: bool) -> Iterator[str]:
    named = {*subject.named.files, *subject.named.absolute} - {*sent, subject.place}
    if not confined and (kept := sorted(named)):
        yield f"{kept[0]} is hidden, so it was not sent to the worker; --args or --env can name it."
    whole = (
        Path(re.split(r"[^/]*[*?]", word)[0]) for word in subject.named.words if word[:1] == "/"
    )
    absent = (
        folder
        for folder in sorted(whole)
        if os.path.isdir(folder)
        and not (is_common_ground(folder) or _is_system_path(folder, subject))
        and not any(folder in path.parents for path in sent)
    )
    if not confined and (folder := next(absent, None)):
        yield f"The worker did not get the folder {folder}; --args or --env can name it."
    seen = variables_seen(subject.named.words).keys() - subject.extras.variables.keys()
    if names := sorted(name for name in seen if not _OF_THE_MACHINE.fullmatch(name)):
        yield f"The worker did not get {', '.join(names)} from your environment; --env sends one."


@contextmanager
def unpacked(bundle: Bundle) -> Iterator[tuple[Subject, Path]]:
    """The subject, and the folder below which its files have the paths that they had."""
    with scratch_folder() as scratch:
        root = scratch / "work"
        move = _relocation(bundle, root)
        write_files({name: _moved(name, data, move) for name, data in bundle.files.items()}, root)
        for name in bundle.executable:
            (root / name).chmod(0o700)
        path, start = (p and root / p.relative_to("/") for p in (bundle.path, bundle.start))
        for folder in bundle.folders:
            (root / folder.relative_to("/")).mkdir(parents=True, exist_ok=True)
        source, extras = move.text(bundle.source), bundle.extras
        if path and not path.exists():
            write_files({str(path.relative_to(root)): source.encode()}, root)
        extras = replace(
            extras,
            arguments=tuple(map(move.value, extras.arguments)),
            variables={name: move.value(value) for name, value in extras.variables.items()},
        )
        yield subject_of(parse_recipe(source, bundle.name, path), extras, start or root), root


@dataclass(frozen=True)
class _Relocation:
    """Makes the absolute paths of what was sent lead to the copies."""

    places: Mapping[str, str]

    def text(self, source: str) -> str:
        return self._among(r"""(?<=["'])/[^"'\n]+(?=["'])""", source)

    def value(self, word: str) -> str:
        return self._among(r"(?<![^=:])/[^:]+", word)

    def _among(self, pattern: str, text: str) -> str:
        def moved(found: re.Match[str]) -> str:
            root = self.places.get(os.path.normpath(found[0]), "")
            return root + found[0]

        return re.sub(pattern, moved, text)


def _relocation(bundle: Bundle, root: Path) -> _Relocation:
    paths = [f"/{name}" for name in bundle.files]
    paths += [str(folder) for folder in bundle.folders if len(folder.parts) > 2]
    # A model's script spells its inputs' paths in ASCII.
    return _Relocation(dict.fromkeys((*paths, *(ascii(path)[1:-1] for path in paths)), str(root)))


def _moved(name: str, data: bytes, move: _Relocation) -> bytes:
    if not name.endswith(".py"):
        return data
    return move.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
