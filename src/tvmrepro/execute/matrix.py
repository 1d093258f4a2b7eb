"""Recipes by TVMs by devices, in parallel."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from tvmrepro.errors import InstallError, StoreError
from tvmrepro.execute.case import RunOptions, default_device, limits_for, require_confinable
from tvmrepro.execute.devices import Device, parse_device
from tvmrepro.execute.runner import Result, failed_setup, not_run, run_subject
from tvmrepro.execute.strangers import settings_for_each
from tvmrepro.install.model import Identity, Install, Needs
from tvmrepro.install.spec import (
    NO_TVM,
    Spec,
    default_spec,
    find_patches,
    parse_spec,
    resolve,
    unresolved,
)
from tvmrepro.parallel import core_count, parallel_map
from tvmrepro.progress import Notify, Progress, silent
from tvmrepro.recipe.catalogue import find_subject, runnable_recipes
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject, subject_of
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings, load_settings
from tvmrepro.verdict.model import Judgement

_Cell = tuple[Subject, Spec, Device, Settings]


@dataclass(frozen=True)
class Matrix:
    """One result for each recipe, TVM and device."""

    results: tuple[Result, ...]

    @property
    def runs(self) -> list[Run]:
        return [each.run for each in self.results]

    @property
    def unsaved(self) -> StoreError | None:
        """Why some run has no record."""
        return next((each.unsaved for each in self.results if each.unsaved), None)

    def document(self, *, log: bool = False) -> dict[str, object]:
        return {"results": [each.document(log=log) for each in self.results]}


def run_matrix(
    *recipes: str | Path,
    every: bool = False,
    tvms: Sequence[str] = (),
    devices: Sequence[str] = (),
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    rebuild: bool = False,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Matrix:
    """`tvmrepro run`. A run that cannot be stored still has its verdict here."""
    settings = settings or load_settings()
    patches = find_patches(patch, revert, settings, notify)
    options = RunOptions(repeat, timeout, memory, port, patches=patches)
    subjects = [subject_of(each, extras) for each in runnable_recipes(settings)] if every else []
    subjects += [find_subject(name, settings, extras) for name in recipes]
    subjects = list({(each.recipe.path, each.key): each for each in subjects}.values())
    results = run_cells(subjects, tvms, devices, settings, options, notify, rebuild=rebuild)
    return Matrix(tuple(results))


def run(
    *recipes: str | Path,
    tvms: Sequence[str] = (),
    devices: Sequence[str] = (),
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
) -> list[Run]:
    """One stored run for each recipe, TVM and device."""
    settings = settings or load_settings()
    patches = find_patches(patch, revert, settings, notify)
    options = RunOptions(repeat, timeout, memory, port, patches=patches)
    subjects = [find_subject(name, settings, extras) for name in recipes]
    matrix = Matrix(tuple(run_cells(subjects, tvms, devices, settings, options, notify)))
    if matrix.unsaved:
        raise matrix.unsaved
    return matrix.runs


def run_cells(
    subjects: Sequence[Subject],
    tvms: Sequence[str],
    devices: Sequence[str],
    settings: Settings,
    options: RunOptions,
    notify: Notify = silent,
    *,
    rebuild: bool = False,
) -> list[Result]:
    """One result for each cell, in order. No `tvms` or no `devices` means the default."""
    chosen = [parse_device(name) for name in dict.fromkeys(devices)]
    specs = [parse_spec(text) for text in dict.fromkeys(tvms)]
    if not specs:
        needed = any(subject.recipe.header.needs_tvm for subject in subjects)
        specs = [default_spec(settings) if needed else NO_TVM]
    specs = [replace(spec, patches=options.patches) for spec in specs]
    for subject in subjects:
        # Wrong usage is found before anything is installed.
        limits_for(subject.recipe, settings, options)
    address = settings.scheduler()
    if options.patches:
        from tvmrepro.install.strangers import settings_for_patches

        settings = settings_for_patches(options.patches, settings, notify, here=address is None)
    recipes = [subject.recipe for subject in subjects]
    each = settings_for_each(recipes, settings, notify, here=address is None)
    cells = [
        (subject, spec if subject.recipe.header.needs_tvm else NO_TVM, device, own)
        for subject, own in zip(subjects, each, strict=True)
        for spec in specs
        for device in chosen or [default_device(subject.recipe, settings)]
    ]
    if address is not None:
        from tvmrepro.execute.remote import run_cells_on

        return run_cells_on(address, cells, chosen, settings, options, notify, rebuild=rebuild)
    for _, _, device, own in cells:
        require_confinable([device], own)

    def install(order: tuple[Spec, Needs]) -> Install | tuple[Identity, Judgement]:
        spec, needs = order
        since = options.batch if rebuild else ""
        try:
            return resolve(spec, settings, notify, rebuild_since=since, needs=needs)
        except (InstallError, StoreError, OSError) as error:
            return unresolved(spec), failed_setup(error)

    jobs = settings.jobs or core_count()
    wanted = list(dict.fromkeys((spec, Needs.of(s.recipe, d.kind)) for s, spec, d, _ in cells))
    installs = dict(zip(wanted, parallel_map(install, wanted, jobs), strict=True))
    # An RPC server serves one session at a time, and waiting for it would count against the limit.
    turns = {device: threading.Lock() for device in chosen if device.remote}
    done: list[_Cell] = []

    def run_cell(cell: _Cell) -> Result:
        subject, spec, device, own = cell
        installed = installs[spec, Needs.of(subject.recipe, device.kind)]
        if not isinstance(installed, Install):
            return not_run(subject, installed[0], device, options, installed[1], own)
        with turns.get(device, nullcontext()):
            notify(Progress(f"Running {subject.recipe.name}", f"{len(done)} of {len(cells)} done"))
            result = run_subject(subject, installed, device, own, options, notify)
        done.append(cell)
        # A large matrix would otherwise hold every log in memory.
        return result if result.unsaved else replace(result, log="", outcome=None)

    return parallel_map(run_cell, cells, jobs)
