"""A failure over RPC is RPC's only if the same case passes without it."""

from __future__ import annotations

from contextlib import suppress

from tvmrepro.errors import TvmreproError
from tvmrepro.execute.case import RunOptions
from tvmrepro.execute.devices import parse_device
from tvmrepro.execute.runner import run_subject
from tvmrepro.records import runs
from tvmrepro.records.runs import Requester
from tvmrepro.report.evidence import Evidence, local_kind
from tvmrepro.report.gathering import gather
from tvmrepro.report.printed_script import recorded_install
from tvmrepro.settings import Context
from tvmrepro.units import format_size


def with_local_run(evidence: Evidence, context: Context) -> Evidence:
    """Run the same subject and install on this machine's own device, unless that is stored."""
    if not evidence.over_rpc or evidence.without_rpc is not None:
        return evidence
    run = evidence.stored_run
    options = RunOptions(
        repeat=max(run.runs, 1),
        timeout=run.timeout or None,
        memory=format_size(run.memory) if run.memory else None,
        port=run.port,
        origin=Requester.REPORT,
    )
    # With no such run, the draft says that it was not tried.
    with suppress(TvmreproError, OSError):
        install = recorded_install(evidence, context)
        context.notify("Running it without RPC")
        device = parse_device(local_kind(run))
        run_subject(runs.subject_as_run(run), install, device, context, options)
    return gather(run, context.settings, comment=evidence.comment, reply=evidence.reply)
