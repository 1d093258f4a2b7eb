"""`tvmrepro hunt`, for Python programs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.execute.case import (
    Case,
    RunOptions,
    default_device,
    require_confinable,
    resolve_case,
)
from tvmrepro.execute.devices import Device, parse_device
from tvmrepro.execute.executor import capacity
from tvmrepro.hunt import state as stored
from tvmrepro.hunt.pages import index_text
from tvmrepro.hunt.proof import Prover
from tvmrepro.hunt.result import Hunt, result_of
from tvmrepro.hunt.rounds import Rounds
from tvmrepro.hunt.servers import serving
from tvmrepro.install.model import Install, Needs
from tvmrepro.install.spec import resolve
from tvmrepro.matrix import specs_for
from tvmrepro.parallel import TimeIsUp, deadline
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.model_flags import MODEL_PACKAGES
from tvmrepro.recipe.model_script import bare_recipe
from tvmrepro.recipe.subject import Extras, Subject
from tvmrepro.records.runs import Requester
from tvmrepro.records.standing import version_order
from tvmrepro.settings import Context, Settings
from tvmrepro.triage.folder import INDEX, OutputFolder, open_output
from tvmrepro.triage.session import check_limits

TIME_LIMIT = 600.0
_TIMEOUT, _MEMORY = 20.0, "4G"
"""For one of its models, which are tiny. A hang would otherwise eat the hunt."""


def hunt(
    *,
    output: str | Path,
    tvms: Sequence[str] = (),
    device: str | None = None,
    time_limit: float = TIME_LIMIT,
    seed: int = 0,
    cases: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    arch: str | None = None,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Hunt:
    """Look for bugs in the newest of `tvms`, going on from what `output` holds."""
    context = Context.of(settings, notify)
    context = context.with_settings(msgspec.structs.replace(context.settings, cluster="none"))
    check_limits({"time-limit": time_limit, "cases": cases})
    if not 0 <= seed < 2**63:
        raise UsageError(f"--seed {seed} is out of range.", "give a whole number from 0")
    options = RunOptions(
        timeout=_TIMEOUT if timeout is None else timeout,
        memory=memory or context.settings.memory or _MEMORY,
        among_others=True,
        origin=Requester.HUNT,
    )
    extras = Extras.from_flags(None, None, MODEL_PACKAGES[".onnx"], arch=arch)
    subject = Subject(bare_recipe(), extras)
    where = parse_device(device) if device else default_device(subject.recipe, context.settings)
    require_confinable([where], context.settings)
    folder = Path(os.path.abspath(os.path.expanduser(output)))
    specs_for([subject], tvms, context, options)  # Wrong usage leaves no folder.
    with deadline(time_limit), open_output(folder, time_limit, notify) as out:
        if out.top.manifest.written and not stored.is_hunts(folder):
            raise UsageError(f"{folder} holds a triage.", "give -o another folder")
        state = stored.load(folder)
        installed = _installed(subject, tvms, where, context, options)
        labels = {install.identity.key: install.identity.label for install, _ in installed}
        stored.claim(state, labels, " ".join(filter(None, (where.name, extras.arch))), folder)
        keep = partial(_keep, state, out)
        with suppress(TimeIsUp), ExitStack() as stack:
            servers = [stack.enter_context(serving(*each)) for each in installed]
            prover = Prover(servers, context.with_notify(silent), options, out)
            jobs = capacity(where, context.settings.jobs)
            Rounds(state, prover, jobs, notify, keep).run(seed, cases)
        return keep()


def _installed(
    subject: Subject, tvms: Sequence[str], device: Device, context: Context, options: RunOptions
) -> list[tuple[Install, Case]]:
    """One for each TVM, the oldest first. Those of one version stay in the user's order."""
    needs, found = Needs.of(subject.recipe, device.kind), {}
    try:
        for spec in specs_for([subject], tvms, context, options):
            install = resolve(spec, context, needs=needs)
            case = resolve_case(subject, install, device, context, options)
            found[install.identity.key] = install, case
    except TimeIsUp:
        raise StoreError(
            "The time ran out before TVM was installed.", "raise --time-limit"
        ) from None
    if device.remote and len(found) > 1:
        raise UsageError(f"The server of {device.name} has one TVM.", "give one --tvm")
    return sorted(found.values(), key=lambda each: version_order(each[0].identity.version or ""))


def _keep(state: stored.State, out: OutputFolder) -> Hunt:
    stored.save(out.top.path, state)
    found = result_of(state, out, out.top.path / INDEX)
    name = out.top.write({INDEX: index_text(found).encode(errors="replace")})[INDEX]
    return replace(found, index=out.top.path / name)
