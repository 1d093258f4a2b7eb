"""One recipe on one install and device: prepare it, execute it, judge it and record it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from tvmrepro.errors import InstallError, StoreError, from_os_error
from tvmrepro.execute import machine
from tvmrepro.execute.devices import CPU, Device, parse_device
from tvmrepro.execute.execution import Job, execute
from tvmrepro.install.model import Identity, Install
from tvmrepro.port import port_for
from tvmrepro.process.limits import Limits, machine_memory
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model import Recipe
from tvmrepro.records import runs
from tvmrepro.records.runs import Run
from tvmrepro.settings import Settings
from tvmrepro.store.ids import new_id
from tvmrepro.units import parse_size
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Failure, Judgement, Outcome, Verdict

_FEATURES = {"relay": "Relay", "relax": "Relax", "llvm": "LLVM", "rpc": "RPC"}
# Of several executions, the verdict is the first of these that any got.
_PRECEDENCE = (
    Verdict.REPRODUCED,
    Verdict.OTHER_FAILURE,
    Verdict.ERROR,
    Verdict.NOT_APPLICABLE,
    Verdict.PASSED,
)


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
    origin: str = "run"
    batch: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Result:
    run: Run
    log: str = ""
    unsaved: StoreError | None = None
    """Why there is no record of it."""
    outcome: Outcome | None = None
    """The execution that decided the verdict."""


@dataclass(frozen=True)
class Prepared:
    job: Job
    rewrites: tuple[str, ...]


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


def why_not_applicable(recipe: Recipe, tvm: Identity, device: Device) -> str | None:
    """What can be seen to be missing without running anything."""
    header = recipe.header
    for feature in header.needs:
        if tvm.facts.features.get(feature) is False:
            known = f"try --tvm {header.affected[0]}" if header.affected else "try another --tvm"
            removed = " (removed in 0.20)" if feature == "relay" else ""
            return (
                f"TVM {tvm.label} has no {_FEATURES[feature]}, which {recipe.name} needs"
                f"{removed}; {known}."
            )
    if recipe.picks_own_device and device != CPU:
        return (
            f"{recipe.name} picks its own device, so --device {device.name} would not reach it; "
            "leave the flag out, or have the script use tvmrepro's guest API."
        )
    if header.devices and not device.classes & set(header.devices):
        example = header.device or header.devices[0].replace("gpu", "cuda")
        return (
            f"{recipe.name} needs a device of the kind {' or '.join(header.devices)}, "
            f"not {device.name}; try --device {example}."
        )
    return None


def prepare(
    recipe: Recipe,
    install: Install,
    device: Device,
    settings: Settings,
    options: RunOptions,
    notify: Notify = silent,
) -> Prepared:
    """Add the recipe's packages and port its text."""
    source, rewrites = recipe.source, tuple[str, ...]()
    if options.port and install.identity.kind != "none":
        ported = port_for(source, install)
        source = ported.text
        rewrites = tuple(
            f"line {r.line}: {r.old or '(nothing)'} -> {r.new or '(nothing)'}"
            for r in ported.rewrites
        )
    if recipe.dependencies:
        from tvmrepro.install.packages import with_packages

        install = with_packages(install, recipe, settings, notify)
    limits = limits_for(recipe, settings, options)
    return Prepared(Job(source, install, limits, recipe.path, device.request(settings)), rewrites)


def judge_recipe(recipe: Recipe, outcome: Outcome, reference: Failure | None = None) -> Judgement:
    return judge(outcome, recipe.header.signature, recipe.header.healthy, reference)


def run_recipe(
    recipe: Recipe,
    install: Install,
    device: Device,
    settings: Settings,
    options: RunOptions,
    notify: Notify = silent,
) -> Result:
    tvm = install.identity
    if reason := why_not_applicable(recipe, tvm, device):
        return not_run(recipe, tvm, device, options, Judgement(Verdict.NOT_APPLICABLE, reason))
    try:
        prepared = prepare(recipe, install, device, settings, options, notify)
        judgement, outcome, verdicts, seconds = _repeat(recipe, prepared.job, options)
    except (InstallError, StoreError, OSError) as error:
        return not_run(recipe, tvm, device, options, failed_setup(error))
    environment = machine.describe_machine() | outcome.device
    if device.kind == "cuda":
        environment |= machine.describe_cuda()
    if recipe.picks_own_device:
        environment.pop("target", None)
    job = prepared.job
    run = replace(
        _new_run(recipe, job.install.identity, device, options, judgement),
        runs=len(verdicts),
        reproduced_runs=verdicts.count(Verdict.REPRODUCED),
        seconds=round(seconds, 3),
        timeout=job.limits.seconds or 0.0,
        memory=job.limits.memory or 0,
        rewrites=prepared.rewrites,
        environment=environment,
        python=install.python,
    )
    return replace(_record(run, recipe.source, job.source, outcome.log), outcome=outcome)


def failed_setup(error: InstallError | StoreError | OSError) -> Judgement:
    error = from_os_error(error) if isinstance(error, OSError) else error
    return Judgement(Verdict.ERROR, f"{error.message}\nhint: {error.hint}")


def not_run(
    recipe: Recipe, tvm: Identity, device: Device, options: RunOptions, judgement: Judgement
) -> Result:
    """Record a verdict that was reached before the script could start."""
    return _record(
        _new_run(recipe, tvm, device, options, judgement), recipe.source, recipe.source, ""
    )


def _repeat(
    recipe: Recipe, job: Job, options: RunOptions
) -> tuple[Judgement, Outcome, list[Verdict], float]:
    """The deciding judgement and its outcome, every verdict, and the total time."""
    firsts: dict[Verdict, tuple[Judgement, Outcome]] = {}
    verdicts, seconds = [], 0.0
    for _ in range(options.repeat or recipe.header.repeat):
        outcome = execute(job)
        judgement = judge_recipe(recipe, outcome, options.reference)
        firsts.setdefault(judgement.verdict, (judgement, outcome))
        verdicts.append(judgement.verdict)
        seconds += outcome.seconds
        if judgement.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR) or (
            options.until_reproduced and judgement.verdict is Verdict.REPRODUCED
        ):
            break
    return *firsts[min(firsts, key=_PRECEDENCE.index)], verdicts, seconds


def _new_run(
    recipe: Recipe, tvm: Identity, device: Device, options: RunOptions, judgement: Judgement
) -> Run:
    return Run(
        id=new_id(),
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        recipe=recipe.name,
        script_hash=recipe.hash,
        tvm=tvm,
        device=device.name,
        verdict=judgement.verdict,
        reason=judgement.reason,
        failure=judgement.failure,
        path=str(recipe.path) if recipe.path else None,
        own_device=recipe.picks_own_device,
        origin=options.origin,
        batch=options.batch,
    )


def _record(run: Run, script: str, executed: str, log: str) -> Result:
    try:
        runs.save(run, script=script, executed=executed, log=log)
    except StoreError as error:
        return Result(run, log, error)
    return Result(run, log)
