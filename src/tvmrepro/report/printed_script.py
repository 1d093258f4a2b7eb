"""Choose the script that a report prints, by running that very text on the recorded install."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import msgspec

from tvmrepro.errors import InstallError, TvmreproError, explained
from tvmrepro.execute.case import Case, guarded
from tvmrepro.execute.devices import CPU, parse_device
from tvmrepro.execute.execution import execute
from tvmrepro.execute.moving import equipped
from tvmrepro.execute.plain import execute_plainly
from tvmrepro.install.model import Install
from tvmrepro.install.packages import with_packages
from tvmrepro.install.spec import resolve, spec_of
from tvmrepro.markdown.redact import Redactor
from tvmrepro.port import port_for, recorded_dialect
from tvmrepro.port.dialect import Dialect
from tvmrepro.process.limits import Limits
from tvmrepro.progress import silent
from tvmrepro.recipe.marking import without_header
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import runs
from tvmrepro.records.reuse import is_self_contained
from tvmrepro.records.runs import Run
from tvmrepro.repeats import Policy, Tally
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.plain_calls import GuestValues
from tvmrepro.report.pytest_layout import raises
from tvmrepro.report.standalone import Standalone, standalone
from tvmrepro.settings import Context, Settings
from tvmrepro.source.editing import edited
from tvmrepro.source.script import parse
from tvmrepro.verdict.failure import CONNECTION_LOST, describe
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Judgement, Verdict
from tvmrepro.verdict.plain import shown_plainly
from tvmrepro.verdict.refusals import missing_feature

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
    plain: bool = False
    """Whether it was plain Python that showed the failure, and not a run that we watched."""
    shows_as_much: bool = True
    """False if only the report can tell that its output is wrong, and that is not the run's."""
    raises: bool = False
    """Whether a `raise` was added, because the script hid its error."""
    ended_well: bool = False
    """Whether it exited with status 0."""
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
    shows_bug = evidence.run.verdict is Verdict.REPRODUCED
    if evidence.reply and not (reduced or shows_bug) and _ran_as_pasted(evidence, own.script.text):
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
        whole = port_for(evidence.script, stock).text if own.reduced else evidence.script
        for tried in tries(whole):
            if tried.is_confirmed:
                break
        hidden = tried.ended_well and not tried.is_confirmed
        if hidden and (raising := _raising(whole, evidence.run.failure)):
            tried = next((replace(x, raises=True) for x in tries(raising) if x.is_confirmed), tried)
    except (TvmreproError, OSError) as error:
        return replace(own, reason=explained(error).message)
    return replace(tried, reduced=own.reduced, unconfirmed_reduction=own.unconfirmed_reduction)


def _reduced_script(evidence: Evidence) -> str:
    """One that could take the place of the run's own. A reduced model's has done so already."""
    reduction = evidence.reduction
    failure = evidence.run.failure
    # A launch is foreseen at its build, so its reduction has lost the lines that a GPU would need.
    usable = failure and not (evidence.whole or failure.foreseen)
    return reduction.script if reduction and usable else ""


def _raising(source: str, failure: Failure | None) -> str:
    """The script with its swallowed error raised again. Empty if it has no handler for that."""
    script = parse(source) if failure else None
    edits = list(raises(script, failure)) if script and failure else []
    return edited(script, edits) if script and edits else ""


def _pasted(source: str, place: GuestValues, redactor: Redactor) -> Standalone:
    plain = standalone(source, place)
    return replace(plain, text=redactor.script(plain.text))


def as_tried(evidence: Evidence, printed: PrintedScript) -> Evidence:
    """A draft tells of one failure: that of the text which it prints, if that was run."""
    if not (printed.reduced or evidence.feature) or printed.failure is None:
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
        # With no card it never got to them, and its reader will.
        moved_runs="moved_runs" in facts or {"moved_builds", "no_card"} <= facts.keys(),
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

    if not (evidence.is_model and evidence.files):
        printed = try_as(evidence.alone)
        if printed.status != "differs" or not evidence.files:
            return printed
    printed = try_as(runs.subject_as_printed(evidence.run))
    return replace(printed, status="needs-files") if printed.is_confirmed else printed


def _try_case(
    case: Case, script: Standalone, place: GuestValues, evidence: Evidence
) -> PrintedScript:
    """Only a watcher can tell that it reached its device, and keep a crash from ending a server."""
    recorded, tried = evidence.run.failure, PrintedScript(script, "confirmed")
    watched = partial(_repeated, case, evidence, script, partial(_watched, place=place))
    if recorded and recorded.without_card:
        # With no GPU, plain Python compiles no kernel, and builds for another architecture.
        plain = None if evidence.run.kernels else _repeated(case, evidence, script, _plain)
        return plain if plain and plain.is_confirmed else watched()
    if recorded is None or case.placement:
        tried = watched()
    if recorded is None or place.device.remote or not tried.is_confirmed:
        return tried
    return _repeated(case, evidence, script, _plain)


def _repeated(
    case: Case,
    evidence: Evidence,
    script: Standalone,
    once: Callable[[Case, Evidence, PrintedScript], PrintedScript],
) -> PrintedScript:
    for tries in range(1, tries_allowed(evidence) + 1):
        tried = once(case, evidence, PrintedScript(script, "differs", tries=tries))
        if tried.is_confirmed or not tried.ended_well:  # Only a pass can be bad luck.
            break
    return tried


def _watched(
    case: Case, evidence: Evidence, tried: PrintedScript, place: GuestValues
) -> PrintedScript:
    outcome = execute(case)
    failure = evidence.run.failure
    judgement = case.judge(outcome, failure if failure and failure.foreseen else None)
    if not _as_recorded(judgement, evidence):
        reason = judgement.failure.message if judgement.failure else judgement.reason
        return replace(tried, reason=reason, ended_well=judgement.verdict is Verdict.PASSED)
    if place.moved_runs and not outcome.kernels and outcome.device.get("use") != "ran":
        return replace(tried, reason="it did not reach the device")
    return replace(tried, status="confirmed", failure=judgement.failure, log=outcome.log)


def _plain(case: Case, evidence: Evidence, tried: PrintedScript) -> PrintedScript:
    recorded, outcome = evidence.run.failure, execute_plainly(case)
    assert recorded is not None
    tried = replace(tried, ended_well=not (outcome.returncode or outcome.limit), log=outcome.log)
    ended = describe(outcome)
    # A model's refusal is on record in our words, and not in TVM's.
    refused = evidence.is_model and evidence.feature and ended and missing_feature(ended)
    if failure := ended if refused else shown_plainly(outcome, recorded):
        return replace(tried, status="confirmed", plain=True, failure=failure)
    # With the report's help, a reworded error or a wrong value alone may be known.
    judgement = case.judge(outcome)
    if (failure := judgement.failure) and _as_recorded(judgement, evidence):
        as_much = not tried.ended_well or failure.message == recorded.message
        return replace(
            tried, status="confirmed", plain=True, failure=failure, shows_as_much=as_much
        )
    silent = "it exits with status 0, and what it prints does not show the failure"
    return replace(tried, reason=ended.message if ended else silent)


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
