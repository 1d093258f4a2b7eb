"""A subject on one install and device, within limits: resolved once, then passed on."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.execute.devices import CPU, Device, parse_device
from tvmrepro.execute.nvrtc import Nvrtc, is_compiled_by_server
from tvmrepro.execute.strangers import context_for
from tvmrepro.install.model import Identity, Install, Needs
from tvmrepro.install.revision import Patch
from tvmrepro.install.spec import NO_TVM, find_install, resolve
from tvmrepro.port import port_for
from tvmrepro.process.launcher import Launcher
from tvmrepro.process.limits import Limits, machine_memory
from tvmrepro.process.supervisor import supervise
from tvmrepro.progress import silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.recipe.tests import chosen_test, only_tests
from tvmrepro.records.runs import Requester
from tvmrepro.settings import Context, Settings
from tvmrepro.store.ids import new_id
from tvmrepro.units import parse_size
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict, got_past

if TYPE_CHECKING:
    from tvmrepro.execute.visible_files import VisibleFiles

_FEATURES = {"relay": "Relay", "relax": "Relax", "llvm": "LLVM", "rpc": "RPC"}


class NotApplicable(TvmreproError):
    """This TVM or machine can be seen to lack something, without running anything."""

    def __init__(self, judgement: Judgement, recipe: str) -> None:
        super().__init__(judgement.reason, f"get `tvmrepro run` to reproduce {recipe} first")
        self.judgement = judgement


@dataclass(frozen=True)
class RunOptions:
    """What flags can say about a run. None leaves it to the recipe, then to the settings."""

    repeat: int | None = None
    timeout: float | None = None
    memory: str | None = None
    port: bool = True
    reference: Failure | None = None
    """The failure to look for in a script that has no signature."""
    until_reproduced: bool = False
    among_others: bool = False
    """Whether other subjects run too, so that a bad model is a verdict and stops nothing."""
    forked: bool = False
    """For the record of executions that the caller made in forks."""
    may_fork: bool = False
    """Whether a small model among many may pass in a fork."""
    origin: Requester = Requester.RUN
    batch: str = field(default_factory=new_id)
    patches: tuple[Patch, ...] = ()
    """For the TVM that `--tvm` names."""

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError(
                f"--timeout {self.timeout:g} is not a time limit.", "give seconds above 0"
            )
        if self.repeat is not None and self.repeat < 1:
            raise UsageError(f"--repeat {self.repeat} would run nothing.", "give 1 or more")
        if self.memory:
            parse_size(self.memory)


@dataclass(frozen=True)
class Case:
    """All that an execution needs. `replace` gives a variant, such as one with another text."""

    subject: Subject
    source: str
    """The text to execute: the recipe's, as this install spells it."""
    install: Install
    limits: Limits
    device: Device = CPU
    placement: Mapping[str, Any] = field(default_factory=dict)
    """What the guest needs in order to open the device."""
    rewrites: tuple[str, ...] = ()
    launcher: Launcher = supervise
    visible_files: VisibleFiles | None = None
    """The user's files that it gets in a sandbox. None unless it is confined."""
    shared: tuple[Path, ...] = ()
    unedited: str | None = None
    """The text that the user asked to run. With any other `source`, this is an edited copy."""
    writable: tuple[Path, ...] = ()
    unguarded: bool = False
    """Whether an edited copy may run on a system that has no guard."""
    hidden: tuple[Path, ...] = ()
    """Files of the user's that it is not to find."""
    on_worker: bool = False
    """Whether it runs on a cluster's worker, where no path can be made writable."""
    nvrtc: Nvrtc | None = field(default=None, compare=False)
    """None where a server is sent the kernels' source."""
    known_failure: Failure | None = None
    """How it fails unedited, where that has been seen."""

    @property
    def is_edited(self) -> bool:
        return self.source != self.unedited

    @property
    def writes_through(self) -> tuple[Path, ...]:
        return () if self.is_edited else self.writable

    @property
    def confined(self) -> bool:
        return self.visible_files is not None

    def sharing(self, folder: Path) -> Case:
        """With a `scratch_folder` of the caller's, in which the guard lets it write.

        Read what it leaves there with `read_left`, and write there only before it first runs.
        """
        return replace(self, shared=(*self.shared, folder))

    @property
    def recipe(self) -> Recipe:
        return self.subject.recipe

    def judge(self, outcome: Outcome, reference: Failure | None = None) -> Judgement:
        header = self.recipe.header
        judgement = judge(outcome, header.signature, header.healthy, reference, header.result)
        if got_past(judgement.rule, self.known_failure):
            from tvmrepro.verdict.kernels import past_the_bug

            judgement = past_the_bug(judgement)
        # It is run all the same, since the CPU that divides may be this one or a server's.
        shown = judgement.verdict in (Verdict.REPRODUCED, Verdict.ERROR)
        if header.needs_trap and outcome.device.get("traps") == "no" and not shown:
            return Judgement.not_applicable(
                f"{self.recipe.name} needs a CPU that traps an integer division by zero, "
                "and this one does not",
                "run it on x86.",
            )
        if patches := self.install.identity.patches:
            from tvmrepro.verdict.patch_fit import with_unsuited_patch

            looked_for = bool(header.signature or reference)
            judgement = with_unsuited_patch(judgement, [each.diff for each in patches], looked_for)
        if self.device == CPU:
            return judgement
        from tvmrepro.execute.moving import account_for

        return account_for(judgement, outcome, self.device)

    def with_variables(self, variables: Mapping[str, str]) -> Case:
        install = replace(self.install, variables=self.install.variables | dict(variables))
        return replace(self, install=install)


def find_case(
    subject: Subject, tvm: str | None, device: str | None, context: Context, options: RunOptions
) -> Case:
    """On what `--tvm` and `--device` name, or the defaults. Wrong usage costs no install."""
    recipe = subject.recipe
    limits_for(recipe, context.settings, options)
    where = parse_device(device) if device else default_device(recipe, context.settings)
    needs = Needs.of(recipe, where.kind)
    context = context_for(recipe, context, options.origin, options.patches)
    require_confinable([where], context.settings)
    if recipe.header.needs_tvm:
        install = find_install(tvm, context, needs, options.patches)
    else:
        install = resolve(NO_TVM, context, needs=needs)
    return resolve_case(subject, install, where, context, options)


def resolve_case(
    subject: Subject, install: Install, device: Device, context: Context, options: RunOptions
) -> Case:
    """Add the subject's packages and port its text. Raises `NotApplicable`."""
    recipe = subject.recipe
    if why := _why_not_applicable(recipe, install.identity, device):
        raise NotApplicable(Judgement.not_applicable(*why), recipe.name)
    quiet = context.with_notify(silent)
    settings = context_for(recipe, quiet, options.origin, options.patches).settings
    context = context.with_settings(settings)
    if settings.sandbox:
        from tvmrepro.install.confinement import confined

        install = confined(install, settings)
    source, rewrites = recipe.source, tuple[str, ...]()
    if test := chosen_test(recipe):
        source = only_tests(source, [test])
    if options.port:
        ported = port_for(source, install.unpatched or install, recipe.path)
        source = ported.text
        rewrites = tuple(
            f"line {r.line}: {r.old or '(nothing)'} -> {r.new or '(nothing)'}"
            for r in ported.rewrites
        )
    if subject.requirements:
        from tvmrepro.install.packages import with_packages

        gpu = device.kind != "cpu" or "cuda" in source
        install = with_packages(install, subject, context, gpu=gpu)
    limits = limits_for(recipe, settings, options)
    placement = device.request(settings)
    if device != CPU:
        from tvmrepro.execute.moving import place

        install, placement = place(subject, install, device, context)
    case = Case(subject, source, install, limits, device, placement, rewrites, unedited=source)
    case = replace(case, writable=writable_paths(settings), on_worker=settings.on_worker)
    return guarded(case, context)


def guarded(case: Case, context: Context, device: Device | None = None) -> Case:
    """In a sandbox, if the settings want one. `device` is one that the script opens by itself."""
    device = device or case.device
    if not (device.link or is_compiled_by_server(case.source)):
        likely = device.kind == "cuda" or "cuda" in case.source.lower()
        case = replace(case, nvrtc=Nvrtc(case.install, context, is_likely=likely))
    if not context.settings.sandbox:
        return replace(case, unguarded=context.settings.unguarded)
    from tvmrepro.execute.confinement import sandboxed

    install, launcher, visible = sandboxed(case.subject, case.install, device, context)
    return replace(case, install=install, launcher=launcher, visible_files=visible)


def writable_paths(settings: Settings) -> tuple[Path, ...]:
    """A stranger's script gets only those that a flag gives it."""
    if settings.sandbox and "writable" in settings.from_files:
        return ()
    if "" in settings.writable:
        raise UsageError("--writable was given an empty path.", "name a file or a folder")
    paths = {Path(os.path.realpath(os.path.expanduser(path))) for path in settings.writable}
    for path in paths:
        there = next(filter(os.path.lexists, path.parents), path)
        if not (os.path.isdir(there) and os.access(path if path.exists() else there, os.W_OK)):
            raise UsageError(f"You cannot write to {path}.", "give --writable another path")
    return tuple(sorted(path for path in paths if paths.isdisjoint(path.parents)))


def require_confinable(devices: Iterable[Device], settings: Settings) -> None:
    if settings.sandbox:
        from tvmrepro.execute.confinement import require_reachable

        for device in devices:
            require_reachable(device, settings)


def default_device(recipe: Recipe, settings: Settings) -> Device:
    if recipe.header.device or recipe.picks_own_device:
        return parse_device(recipe.header.device or "cpu")
    settings.require_trust("device")
    return parse_device(settings.device or "cpu")


def limits_for(recipe: Recipe, settings: Settings, options: RunOptions) -> Limits:
    memory = options.memory or recipe.header.memory or settings.memory
    return Limits(
        options.timeout or recipe.header.timeout or settings.timeout,
        parse_size(memory) if memory else machine_memory() // 2,
    )


def _why_not_applicable(recipe: Recipe, tvm: Identity, device: Device) -> tuple[str, str] | None:
    """The cause, and the advice."""
    header = recipe.header
    if recipe.requires_python and tvm.facts.python:
        from tvmrepro.install.pythons import satisfies

        if not satisfies(tvm.facts.python, recipe.requires_python):
            return (
                f"{recipe.name} requires Python {recipe.requires_python}, and TVM {tvm.label} runs "
                f"on {tvm.facts.python}",
                "try another --tvm or --python.",
            )
    for feature in header.needs:
        if tvm.facts.features.get(feature) is False:
            known = f"try --tvm {header.affected[0]}" if header.affected else "try another --tvm"
            removed = " (removed in 0.20)" if feature == "relay" else ""
            return (
                f"TVM {tvm.label} has no {_FEATURES[feature]}, which {recipe.name} needs{removed}",
                f"{known}.",
            )
    if not header.needs_tvm and recipe.picks_own_device and device != CPU:
        return f"{recipe.name} runs without TVM, so it cannot be moved", "leave --device out."
    if header.devices and not device.classes & set(header.devices):
        example = header.device or header.devices[0].replace("gpu", "cuda")
        return (
            f"{recipe.name} needs a device of the kind {' or '.join(header.devices)}, "
            f"not {device.name}",
            f"try --device {example}.",
        )
    return None
