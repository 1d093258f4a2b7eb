"""Making a cause worth reporting: reduce, run afresh, diagnose and draft, as the commands do."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from tvmrepro.check.news import Status
from tvmrepro.check.pairs import run_pairs
from tvmrepro.check.parts import WHOLE
from tvmrepro.diagnose.diagnosis import diagnose_baseline
from tvmrepro.errors import TvmreproError
from tvmrepro.execute.case import Case, RunOptions, resolve_case
from tvmrepro.execute.devices import CPU
from tvmrepro.execute.plain import execute_plainly
from tvmrepro.execute.runner import run_case
from tvmrepro.guest.models.request import File
from tvmrepro.hunt.causes import Cause
from tvmrepro.hunt.endings import HEALTHY, ending_of
from tvmrepro.hunt.isolation import Isolated, candidates
from tvmrepro.hunt.servers import Server
from tvmrepro.hunt.state import CaseId, Proof
from tvmrepro.install.spec import spec_of
from tvmrepro.matrix import planned
from tvmrepro.recipe.model import header_lines, parse_recipe
from tvmrepro.recipe.model_script import model_recipe
from tvmrepro.recipe.subject import Extras, Subject, subject_of
from tvmrepro.records import findings
from tvmrepro.records.runs import Run
from tvmrepro.reduce.models import SmallModel, reduce_trial
from tvmrepro.repeats import STATUS_POLICY, Tally
from tvmrepro.report.draft import draft_report
from tvmrepro.report.topics import brief_message
from tvmrepro.settings import Context
from tvmrepro.subgraphs.trials import Trial
from tvmrepro.triage.folder import OutputFolder, OwnFolder

MODEL, SCRIPT, DRAFT = "model.onnx", "script.py", "draft.md"
_NAMES = {"wrong-result": "wrong", "exception": "error"}
_SECONDS_TO_REDUCE = 30
_MOST_LINES = 40


@dataclass(frozen=True)
class Prover:
    servers: Sequence[Server]
    """The oldest TVM's first. The bugs are the last one's."""
    context: Context
    options: RunOptions
    out: OutputFolder
    _naming: threading.Lock = field(default_factory=threading.Lock)

    def prove(self, case_id: CaseId, found: Isolated) -> Proof:
        """Fills a folder, or raises and leaves none."""
        trials = candidates(found.trial, self.servers[-1], found.healthy)
        patience = time.monotonic() + _SECONDS_TO_REDUCE
        small = reduce_trial(trials, found.trial, patience, required=True)
        assert small is not None
        name = f"{found.cause.operator}-{_NAMES.get(found.cause.kind, 'crash')}"
        with self._naming:
            folder = self.out.case(case_id.identity, name)
        try:
            return self._draft(case_id, found.cause, small, folder)
        except BaseException:
            self.discard(case_id)
            raise

    def discard(self, case_id: CaseId) -> None:
        self.out.remove(case_id.identity)

    def _draft(self, case_id: CaseId, cause: Cause, small: SmallModel, folder: OwnFolder) -> Proof:
        *older, newest = self.servers
        model = folder.path / folder.write({MODEL: small.onnx})[MODEL]
        recipe = replace(model_recipe(model), name=folder.path.name)
        subject = subject_of(recipe, Extras(arch=newest.case.subject.extras.arch))
        # Only an error is sure to owe nothing to what a fork has in its memory.
        case, run, trial = self._run(subject, newest, forked=cause.kind == "exception")
        if trial.failure is None:
            raise TvmreproError(f"Its model did not fail again: {run.reason}", "")
        # Its reduction ran it twice, as a model and as a script.
        baseline = replace(newest.baseline(trial, case), tally=Tally(failures=3))
        diagnose_baseline(baseline, self.context)
        topic = findings.topic_of(
            subject, case.device.name, trial.failure, trial.outcome.files_read
        )
        findings.save(recipe.hash, small.reduction, topic)
        passing = [x for x in older if ending_of(self._run(subject, x, forked=True)[2]) in HEALTHY]
        regressed = bool(passing) and self._is_regression(subject, passing[-1])
        settings = self.context.settings
        if run.tvm.release:  # Asking main takes longer than all the rest. `report` does that.
            settings = msgspec.structs.replace(settings, repo=None)
        draft = draft_report(run.id, settings=settings)
        if draft.script_status != "confirmed":
            raise TvmreproError("Its script did not fail under plain Python.", "")
        script = "\n".join([*_header(small.reduction.script), draft.script])
        if case.device == CPU and len(script.splitlines()) > _MOST_LINES:
            raise TvmreproError(f"Its script has over {_MOST_LINES} lines.", "")
        if trial.reply.difference != small.trial.reply.difference:
            _require_steady(case, script)
        folder.write({MODEL: small.onnx, SCRIPT: script.encode(), DRAFT: draft.text.encode()})
        return Proof(
            case_id,
            cause,
            "regressed" if regressed else "undecided" if passing else "fails",
            brief_message(trial.failure),
            tuple(bug.name for bug in draft.known if not bug.only_possible),
        )

    def _run(self, subject: Subject, server: Server, *, forked: bool) -> tuple[Case, Run, Trial]:
        """Stored, for the draft to count."""
        there = server.case
        case = resolve_case(subject, server.install, there.device, self.context, self.options)
        done = server.forks.execute(case) if forked and not case.confined else None
        result = run_case(case, replace(self.options, forked=bool(done and done.forked)), done=done)
        if result.unsaved:
            raise result.unsaved
        assert result.outcome is not None
        return case, result.run, Trial(File(str(subject.model)), result.outcome, result.judgement)

    def _is_regression(self, subject: Subject, old: Server) -> bool:
        specs = [spec_of(each.install.identity) for each in (old, self.servers[-1])]
        devices, options = [old.case.device.name], replace(self.options, may_fork=True)
        with planned([subject], specs, devices, self.context, options) as (executor, tasks):
            (pair,) = run_pairs(executor, tasks)
        return pair.checked()[WHOLE].status is Status.REGRESSED


def _header(script: str) -> list[str]:
    """It names the packages, for `tvmrepro run` and for uv."""
    return [script.split("\n")[number] for number in header_lines(script)]


def _require_steady(case: Case, script: str) -> None:
    """For a result that differs from one run to the next, and so may be right by luck."""
    pasted = replace(case, subject=Subject(parse_recipe(script, SCRIPT)), source=script)
    if not all(execute_plainly(pasted).returncode for _ in range(STATUS_POLICY.runs_before_forks)):
        raise TvmreproError("Its script fails only sometimes.", "")
