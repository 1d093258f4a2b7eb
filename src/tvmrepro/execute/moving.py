"""Putting a script on the device that was asked for, and saying truly whether it got there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tvmrepro.execute.devices import CPU, Device
from tvmrepro.install.model import Install
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.runs import Run
from tvmrepro.settings import Context
from tvmrepro.source.script import Script, parse
from tvmrepro.verdict.error_blame import lacks_a_device
from tvmrepro.verdict.failure import CONNECTION_LOST
from tvmrepro.verdict.model import NEEDS_CARD, Judgement, Outcome, Verdict

GUEST_FUNCTIONS = ("target", "device", "load", "session")

_DEVICE_FUNCTIONS = {"cuda": ("cuda", "gpu"), "opencl": ("opencl", "cl")}
_IN_PLACE = re.compile(r"call_tir_inplace|call_inplace_packed|DataflowUseInplaceCalls")
# NumPy's and torch's words for a tensor that is not on the CPU.
_NO_DLPACK = re.compile(r"Unsupported device in DLTensor|Unsupported device_type: \d+")
_TARGET_PREFIXES = {"cuda": "cuda|nvptx|nvidia/.*"}


def place(
    subject: Subject, install: Install, device: Device, context: Context
) -> tuple[Install, dict[str, Any]]:
    """The install with what the device needs, and the guest's request for that device."""
    request = device.request(context.settings) | plan_move(subject.recipe.source, device)
    request["connection_lost"] = CONNECTION_LOST.pattern
    return equipped(install, device, subject, context), request


def equipped(install: Install, device: Device, subject: Subject, context: Context) -> Install:
    """A remote GPU needs nothing here: its server compiles the kernels."""
    if device.kind != "cuda":
        return install
    from tvmrepro.install.cuda import with_cuda

    return with_cuda(install, subject.extras.variables, context)


def plan_move(source: str, device: Device) -> dict[str, bool]:
    """Which of the script's builds and runs to move.

    One that already reaches the device keeps its CPU parts, which are usually its reference.
    """
    script = parse(source)
    used = {function for _, function in guest_uses(script)} if script else set()
    paths = {reference.path for _, reference in script.references()} if script else set()
    if device.link:
        own = any(re.match(r"tvm\.rpc\.(\w+\.)?(Server|connect)", path) for path in paths)
        placed = "device" in used and not used.isdisjoint({"load", "session"})
    else:
        own = script is not None and not used and _names_gpu(script, paths, device.kind)
        placed = {"target", "device"} <= used
    return {
        "move_builds": not own and "target" not in used,
        "move_runs": not own and not placed,
        "own_server": any(re.match(r"tvm\.rpc\.(server\.)?Server", path) for path in paths),
    }


def guest_uses(script: Script) -> Iterator[tuple[ast.expr, str]]:
    """Each expression that reaches into tvmrepro, and its name relative to the guest API."""
    starred = "tvmrepro.guest.*" in script.imported_names()
    for name in script.all(ast.Name):
        bindings = script.bindings(name.id, name)
        path = next((b.path for b in bindings if b.path and is_ours(b.path)), None)
        if starred and not bindings and name.id in GUEST_FUNCTIONS:
            path = f"tvmrepro.guest.{name.id}"
        if path is None:
            continue
        node: ast.expr = name
        while path.count(".") < 2 and isinstance(parent := script.parent[node], ast.Attribute):
            node, path = parent, f"{path}.{parent.attr}"
        # A name that is also assigned, as in `target = target()`, has no single meaning.
        rebound = any(binding.path is None for binding in bindings)
        yield node, "" if rebound else path.removeprefix("tvmrepro.guest.")


def is_ours(path: str) -> bool:
    return path.partition(".")[0] == "tvmrepro"


def account_for(judgement: Judgement, outcome: Outcome, device: Device) -> Judgement:
    """The judgement, in the light of what the execution did with the device."""
    use, elsewhere = outcome.device.get("use"), outcome.device.get("ran_on")
    if outcome.device.get("no_card") and _came_to_nothing(judgement, outcome):
        return _for_want_of_a_card(judgement, outcome)
    if use is None or judgement.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
        return judgement
    if "moved_runs" in outcome.device and (cause := _spoilt_by_move(judgement, outcome, device)):
        return Judgement(
            Verdict.NOT_APPLICABLE, f"{cause}; leave --device out.", rule="spoilt-by-move"
        )
    if use == "ran":
        return judgement
    # Warnings reach drafts, which must not hold an address.
    name = "the RPC server" if device.link else device.name
    # A build for the device may fail after a reference has run on the CPU.
    failed_compiling = use == "compiled" and judgement.failure is not None
    if (elsewhere and not failed_compiling) or (use == "none" and judgement.failure is None):
        did = f"ran on {elsewhere}, and could not be moved to" if elsewhere else "ran nothing on"
        return Judgement.not_applicable(
            f"The script {did} {name}",
            "leave --device out, or place it with tvmrepro's guest API.",
            rule="not-on-device",
        )
    if use == "compiled" and outcome.kernels:
        return judgement
    if use == "compiled":
        warning = f"It was compiled for {name}, but nothing was seen to run there."
    else:
        warning = f"It failed before anything reached {name}, so the result is not about it."
    return replace(judgement, warnings=(*judgement.warnings, warning))


def _came_to_nothing(judgement: Judgement, outcome: Outcome) -> bool:
    """With no card, only a failure or a build for it has anything to say."""
    kernels, raised = outcome.kernels, outcome.raised
    if kernels and kernels.lack:
        return False
    if judgement.verdict is Verdict.NOT_APPLICABLE:
        return bool(outcome.gave_up_at or (raised and lacks_a_device(raised)))
    return judgement.verdict is Verdict.PASSED and not (kernels and kernels.compiled)


def _for_want_of_a_card(judgement: Judgement, outcome: Outcome) -> Judgement:
    checked = "Its CUDA kernels compile. " if outcome.kernels and outcome.kernels.compiled else ""
    cause, advice = outcome.device["no_card"], outcome.device["no_card_advice"]
    rule = NEEDS_CARD if judgement.rule == NEEDS_CARD else "no-card"
    lacks = Judgement.not_applicable(checked + cause, advice, rule)
    return replace(lacks, warnings=judgement.warnings)


def _spoilt_by_move(judgement: Judgement, outcome: Outcome, device: Device) -> str:
    if outcome.raised and _NO_DLPACK.search(outcome.raised.message):
        return "The script reads a result through DLPack, which it cannot do on this device"
    by_its_check = judgement.failure is None or judgement.failure.kind == "wrong-result"
    if by_its_check and device.link and _IN_PLACE.search(outcome.source):
        return (
            "The script has an in-place operator, and a VM behind RPC changes its own copy of an "
            "argument, so the script's check shows nothing"
        )
    return ""


def as_used(run: Run) -> Run:
    """The record, labelled with the device only if the script used it."""
    facts = run.environment
    if "use" not in facts or run.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
        return run
    if facts["use"] != "none":
        return replace(run, own_device=False)
    kept = {key: facts[key] for key in ("os", "machine", "libc", "cpu") if key in facts}
    return replace(run, device=CPU.name, environment=kept | {"asked_device": run.device})


def _names_gpu(script: Script, paths: set[str], kind: str) -> bool:
    names = _DEVICE_FUNCTIONS.get(kind, (kind,))
    if any(re.fullmatch(rf"tvm(\.runtime|\.nd|\.target)?\.({'|'.join(names)})", p) for p in paths):
        return True
    word = re.compile(rf"({_TARGET_PREFIXES.get(kind, kind)})(:\d+| -.*)?")
    return any(
        isinstance(n.value, str) and word.fullmatch(n.value) for n in script.all(ast.Constant)
    )
