"""Is it fixed on main? The question that is asked before a bug is called open."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import msgspec

from tvmrepro.bisect import state
from tvmrepro.bisect.resume import request_after
from tvmrepro.bisect.session import bisect_subject
from tvmrepro.errors import StoreError, UsageError
from tvmrepro.install.commits import Commits
from tvmrepro.recipe.subject import Subject
from tvmrepro.records import clues, findings, reuse, runs
from tvmrepro.records.runs import Run
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.settings import Context
from tvmrepro.verdict.model import Verdict


def ask_main(
    run: Run, context: Context, subject: Subject | None = None, *, since: str = ""
) -> Unreleased | None:
    """Try main's Python commits on the wheel of a run that failed. Its `likely` names the fix.

    None with no repository, or if the run is not a release's failure. Nothing is built, and the
    answer is stored for drafts. It is reused until main moves, unless it is from before `since`.
    """
    if not (context.settings.repo and run.tvm.release and run.verdict is Verdict.REPRODUCED):
        return None
    settings = msgspec.structs.replace(context.settings, build_cmd=None, cluster=None)
    context = context.with_settings(settings)
    tip, stored = Commits(context).repository.main_branch(), stored_answer(run)
    if stored and stored.topic and stored.new == tip and reuse.unchanged(stored.topic.files_read):
        newest = max(step.run_id or "" for step in (*stored.steps, *stored.trials))
        if newest >= max(since, state.reuse_since(run.script_hash)):
            return stored
    context.notify("Trying main's Python commits")
    timeout, memory = run.timeout or None, f"{run.memory}B" if run.memory else None
    request = replace(request_after(run), old=run.tvm.release, new=tip, one_wheel=True)
    request = replace(request, port=run.port, judge=run.judge, timeout=timeout, memory=memory)
    found = bisect_subject(subject or runs.subject_as_run(run), request, context)
    if not (isinstance(found, Unreleased) and found.fails):
        raise UsageError(
            f"It did not fail again on TVM {run.tvm.release}, so no commit could be tried there.",
            "run it again",
        )
    return found


def stored_answer(run: Run) -> Unreleased | None:
    """For this failure on this release. Main may have moved since."""
    with suppress(StoreError):
        found = findings.load(run.script_hash, Unreleased)
        if found and found.fails and found.old == run.tvm.release:
            return found if clues.explains(found, run) else None
    return None
