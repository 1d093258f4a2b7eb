"""Choose the script that a report prints, by running that very text on the recorded install."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import msgspec

from tvmrepro.errors import InstallError, TvmreproError, explained
from tvmrepro.execute.case import Case, guarded
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.execution import execute
from tvmrepro.execute.moving import equipped
from tvmrepro.install.model import Install
from tvmrepro.install.packages import with_packages
from tvmrepro.install.spec import resolve, spec_of
from tvmrepro.markdown.redact import Redactor
from tvmrepro.port import port_for, recorded_dialect
from tvmrepro.port.dialect import Dialect
from tvmrepro.process.limits import Limits
from tvmrepro.progress import silent
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.reuse import is_self_contained
from tvmrepro.records.runs import Run
from tvmrepro.repeats import Policy, Tally
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.plain_calls import GuestValues
from tvmrepro.report.standalone import Standalone, standalone, without_header
from tvmrepro.settings import Context, Settings
from tvmrepro.verdict.failure import CONNECTION_LOST
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Judgement, Verdict

ScriptStatus = Literal["confirmed", "needs-files", "differs", "not-run"]

_POLICY = Policy(doubt=0.11, most_runs=30)
"""Lenient, since a text that passes by luck is only marked as not confirmed."""
_HERE = GuestValues(CPU)


@dataclass(frozen=True)
class PrintedScript:
    script: Standalone
    status: ScriptStatus
    """`confirmed` when this text did what the recorded run did; `needs-files` if not alone."""
    reason: str = ""
    tries: int = 0
    reduced: bool = False
    own_server: bool = False
    """Whether a loopback server stands in for the run's remote one."""
    unconfirmed_reduction: str = ""
    place: GuestValues = _HERE
    """Where this text puts its work."""
    shows_as_much: bool = True
    """False if its only sign of a wrong result is what it prints, and that is not the run's."""
    failure: Failure | None = None
    log: str = ""
    """With `failure`, what this text gave when it was confirmed."""

    @property
    def is_confirmed(self) -> bool:
        return self.status in ("confirmed", "needs-files")


def unconfirmed_script(
    evidence: Evidence, redactor: Redactor, context: Context, *, may_probe: bool
) -> PrintedScript:
    """The run's own text, made plain. Only if it `may_probe` is the install looked for."""
    find = partial(recorded_install, evidence, context) if may_probe else None
    place = _setting(evidence.run, recorded_dialect(evidence.run.tvm, find), context.settings)
    reduced = _reduced_script(evidence)
    return PrintedScript(
        _pasted(evidence.script, place, redactor),
        "not-run",
        "the check was turned off",
        reduced=evidence.whole is not None,
        unconfirmed_reduction=reduced and _pasted(reduced, place, redactor).text,
        place=place,
    )


def choose_script(
    evidence: Evidence, redactor: Redactor, context: Context, *, verify: bool
) -> PrintedScript:
    """The smallest, most self-contained text that is confirmed; else the one closest to the run.

    A reduced model is the only choice, confirmed or not, since the whole one is private.
    """
    own = unconfirmed_script(evidence, redactor, context, may_probe=verify)
    if not verify:
        return own
    reduced = _reduced_script(evidence)
    if evidence.reply and not reduced and _ran_as_pasted(evidence, own.script.text):
        return PrintedScript(own.script, "confirmed")

    def tries(source: str) -> Iterator[PrintedScript]:
        for place in _places(own.place, evidence.script):
            pasted = _pasted(source, place, redactor)
            tried = _try(pasted, place, evidence, install, context.settings)
            yield (
                replace(tried, own_server=place != own.place, place=place)
                if tried.is_confirmed
                else tried
            )

    try:
        install = equipped_install(evidence, evidence.alone, context)
        stock = install.unpatched or install
        context.notify("Running the script as it will be pasted")
        for tried in tries(port_for(reduced, stock).text) if reduced else ():
            if tried.is_confirmed and tried.shows_as_much:
                return replace(tried, reduced=True)
        for tried in tries(
            port_for(evidence.script, stock).text if own.reduced else evidence.script
        ):
            if tried.is_confirmed:
                break
    except (TvmreproError, OSError) as error:
        return replace(own, reason=explained(error).message)
    return replace(tried, reduced=own.reduced, unconfirmed_reduction=own.unconfirmed_reduction)


def _reduced_script(evidence: Evidence) -> str:
    """One that could take the place of the run's own. A reduced model's has done so already."""
    reduction = evidence.reduction
    return reduction.script if reduction and evidence.run.failure and not evidence.whole else ""


def _pasted(source: str, place: GuestValues, redactor: Redactor) -> Standalone:
    plain = standalone(source, place)
    return replace(plain, text=redactor.script(plain.text))


def as_tried(evidence: Evidence, printed: PrintedScript) -> Evidence:
    """A reduced model's failure and log are those of the text that is printed, if it was run."""
    if evidence.whole is None or printed.failure is None:
        return evidence
    return replace(evidence, run=replace(evidence.run, failure=printed.failure), log=printed.log)


def _ran_as_pasted(evidence: Evidence, text: str) -> bool:
    """Whether the recorded run was itself of this text, with nothing beside it."""
    run = evidence.run
    alone = is_self_contained(evidence.alone) and not (run.files_read or evidence.files)
    return alone and run.device == "cpu" and text == without_header(runs.executed_script(run))


def _setting(run: Run, dialect: Dialect, settings: Settings) -> GuestValues:
    device, facts = parse_device(run.device), run.environment
    local = GuestValues(
        device,
        dialect,
        arch=facts.get("arch"),
        moved_builds="moved_builds" in facts,
        moved_runs="moved_runs" in facts,
        scheduled="scheduled" in facts,
    )
    if not device.remote:
        return local
    settings.require_trust("remote-cc", "remote-cc-options")
    return replace(
        local,
        target=facts.get("target"),
        kind=facts.get("device_kind", "cpu"),
        cc=settings.remote_cc,
        cc_options=settings.remote_cc_options,
        seconds=math.ceil(run.timeout) + 2 if run.timeout else 0,
    )


def _places(setting: GuestValues, source: str) -> Iterator[GuestValues]:
    """A reader has no access to the user's server, so one that the script starts is tried first."""
    if setting.device.remote and setting.kind == "cpu":
        own = GuestValues(parse_device("rpc"), setting.dialect, moved_runs=setting.moved_runs)
        # A script that connects by itself would still reach the user's server, and unguarded.
        if standalone(source, own) != standalone(source, setting):
            yield own
    yield setting


def recorded_install(evidence: Evidence, context: Context) -> Install:
    run, tvm = evidence.run, evidence.run.tvm
    install: Install | None
    elsewhere = InstallError("it was run on another machine", "run the script on this one")
    if run.worker and parse_device(run.device).kind != "cpu":
        raise elsewhere  # Its failing here, for want of that GPU, would say nothing.
    if tvm.kind == "commit":
        from tvmrepro.install.commits import Commits
        from tvmrepro.install.patched import cached_with_patches

        if tvm.built_with is not None:
            as_built = msgspec.structs.replace(
                context.settings, **vars(tvm.built_with), withheld=()
            )
            context = context.with_settings(as_built)
        commits = Commits(context.with_notify(silent))
        if tvm.patches:
            install = cached_with_patches(commits, tvm, context)
        else:
            install = commits.cached_install(tvm.commit or tvm.spec)
    elif tvm.kind in ("wheel", "environment", "checkout") and not os.path.exists(tvm.spec):
        install = None
    else:
        if run.python and os.path.exists(run.python):
            context = context.override(python=run.python)
        install = resolve(spec_of(tvm), context)
    if install is None or install.identity.key != tvm.key:
        if run.worker:
            raise elsewhere
        state = "was not found" if install is None else "has changed since the run"
        raise InstallError(f"the recorded install {state}", "run the script again")
    return install


def equipped_install(evidence: Evidence, subject: Subject, context: Context) -> Install:
    """The recorded one, with all that the subject and the run's device need."""
    install, device = (recorded_install(evidence, context), parse_device(evidence.run.device))
    gpu = device.kind != "cpu" or "cuda" in evidence.script
    install = with_packages(install, subject, context, gpu=gpu)
    return equipped(install, device, subject, context)


def pasted_case(
    subject: Subject,
    text: str,
    place: GuestValues,
    evidence: Evidence,
    install: Install,
    settings: Settings,
) -> Case:
    """A text that opens its device by itself, within the run's limits."""
    limits = Limits(evidence.run.timeout or None, evidence.run.memory or None)
    case = Case(subject, text, install, limits, placement=_watch(place))
    return guarded(case, Context(settings), place.device)


def tries_allowed(evidence: Evidence) -> int:
    """How often a text may pass before it counts as not failing as the run did."""
    run = evidence.run
    if run.failure is None:
        return 1
    failures = max(run.reproduced_runs, 1)
    seen = Tally(failures, max(run.runs - failures, 0))
    declared = Tally(1, evidence.recipe.header.repeat - 1)
    return min(max(map(_POLICY.passes_for_change, (seen, declared))), _POLICY.most_runs)


def _try(
    script: Standalone, place: GuestValues, evidence: Evidence, install: Install, settings: Settings
) -> PrintedScript:
    if script.needs_tvmrepro:
        return PrintedScript(
            script, "not-run", "it still needs tvmrepro, which it uses in an unusual way"
        )

    def try_as(subject: Subject) -> PrintedScript:
        case = pasted_case(subject, script.text, place, evidence, install, settings)
        return _try_case(case.with_variables(script.variables), script, place, evidence)

    printed = try_as(evidence.alone)
    if printed.status == "differs" and evidence.files:
        printed = try_as(runs.subject_as_printed(evidence.run))
        if printed.status == "confirmed":
            return replace(printed, status="needs-files")
    return printed


def _try_case(
    case: Case, script: Standalone, place: GuestValues, evidence: Evidence
) -> PrintedScript:
    allowed, tries = tries_allowed(evidence), 0
    while True:
        tries += 1
        outcome = execute(case)
        judgement = case.judge(outcome)
        if _as_recorded(judgement, evidence):
            if place.moved_runs and outcome.device.get("use") != "ran":
                return PrintedScript(script, "differs", "it did not reach the device", tries)
            seen, recorded = judgement.failure, evidence.run.failure
            same = not (
                seen and recorded and _only_printed(seen) and seen.message != recorded.message
            )
            printed = PrintedScript(script, "confirmed", tries=tries, shows_as_much=same)
            return replace(printed, failure=seen, log=outcome.log)
        # Only a pass can be bad luck.
        if tries == allowed or judgement.verdict is not Verdict.PASSED:
            reason = judgement.failure.message if judgement.failure else judgement.reason
            return PrintedScript(script, "differs", reason, tries)


def _only_printed(failure: Failure) -> bool:
    return failure.kind == "wrong-result" and failure.exception is None


def _watch(place: GuestValues) -> dict[str, object]:
    """The text must reach the device by itself, and its crash must not end the user's server."""
    device = place.device
    if not (place.moved_runs or device.remote):
        return {}
    kind = place.kind if device.remote else device.kind
    watch = {"kind": kind, "index": device.index, "link": device.link}
    return {"watch": watch, "cc": place.cc, "cc_options": place.cc_options}


def _as_recorded(judgement: Judgement, evidence: Evidence) -> bool:
    recorded, failure = evidence.run.failure, judgement.failure
    if recorded is None or failure is None:
        return recorded is None and judgement.verdict is Verdict.PASSED
    if recorded.in_server and parse_device(evidence.run.device).remote and not failure.in_server:
        # All that a plain client sees of a distant server's crash.
        return CONNECTION_LOST.search(failure.detail) is not None
    if evidence.whole and same_failure(recorded, failure, Strictness.ONE_PLACE):
        return True
    return evidence.is_same_bug(judgement.verdict, failure, Strictness.REWRITTEN)
