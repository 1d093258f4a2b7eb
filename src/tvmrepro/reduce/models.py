"""Reducing a model: the fewest nodes, then small shapes, then values that are not the user's."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tvmrepro.errors import TvmreproError
from tvmrepro.execute import execution
from tvmrepro.execute.baseline import Baseline
from tvmrepro.guest.models.request import Check, File, Shrink, Write
from tvmrepro.parallel import parallel_map
from tvmrepro.process.scratch import read_left
from tvmrepro.progress import Notify, Progress
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.model_script import MOST_BYTES
from tvmrepro.records.findings import Reduction
from tvmrepro.reduce.control import Control
from tvmrepro.source.telemetry import without_telemetry
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verdict.refusals import missing_feature

_NAMED = 6
# Its author's own lines read better than ours, and are hardly more.
_SHORT_SCRIPT = 40


@dataclass(frozen=True)
class SmallModel:
    reduction: Reduction
    onnx: bytes
    """Empty for a torch program."""
    failure: Failure
    trial: Trial
    """Its own check."""


class Candidates(SubgraphTrials):
    """Smaller models, each of which must also pass on the `control`."""

    def __init__(
        self, baseline: Baseline, notify: Notify, control: Control | None, *, fresh: bool = True
    ) -> None:
        """Without `fresh`, the caller runs the last one's script in a fresh process itself."""
        super().__init__(baseline, notify)
        self.control, self.fresh = control, fresh
        self._unsupported = baseline.judgement.verdict is Verdict.NOT_APPLICABLE

    def fails_alike(self, trial: Trial) -> bool:
        if not (trial.kind == "unsupported" if self._unsupported else super().fails_alike(trial)):
            return False
        if self.control is None or isinstance(trial.model, File):
            return True
        # Not as a script, which would spell out all of its weights.
        there, case = self.control.case, self.case(Check(trial.model))
        case = replace(
            case, install=there.install, launcher=there.launcher, visible_files=there.visible_files
        )
        case = case.sharing(self.baseline.forks.shared) if case.confined else case
        return case.judge(self.control.forks.execute(case)).verdict is Verdict.PASSED

    def failure_as_script(self, pasted: Trial) -> Failure | None:
        failure = pasted.judgement.failure
        if self._unsupported:
            return failure if failure and missing_feature(failure) else None
        return failure if super().fails_alike(pasted) else None


def reduce_model(trials: Candidates, deadline: float, *, required: bool) -> SmallModel | None:
    """None for a script that is better reduced line by line, unless a model is `required`."""
    subject = trials.baseline.case.subject
    required = required or subject.model is not None
    # Only ONNX is written as a file, and a traced module not even as a script.
    whole = trials.whole(["from_onnx", *["from_exported_program"] * (not required)])
    if whole is None or not trials.fails_alike(whole):
        if required:
            why = whole.judgement.reason if whole else "it gives TVM none"
            raise TvmreproError(
                f"{subject.recipe.name} has no ONNX model that fails by itself: {why.rstrip('.')}.",
                "reduce the script instead: give -o a name in .py",
            )
        return None
    code = [line for line in subject.recipe.source.splitlines() if line.strip()[:1] not in "#"]
    is_small = not whole.reply.nodes[1:] and len(code) <= _SHORT_SCRIPT
    if is_small and not (required or trials.baseline.outcome.files_read):
        return None
    return reduce_trial(trials, whole, deadline, required=required)


def reduce_trial(
    trials: Candidates, whole: Trial, deadline: float, *, required: bool
) -> SmallModel | None:
    """From a model that is known to fail alike."""
    subject = trials.baseline.case.subject
    if whole.reply.cut_from:  # Each trial would load the whole file to cut the part out.
        whole = replace(whole, model=trials.perform(Check(whole.model), patient=True).model)
    failing, finished = list[Trial](), True
    for trial in _smaller(trials, whole):
        failing += filter(None, [trial])
        if failing and time.monotonic() > deadline:
            finished = False
            break
    problem = "no part of it fails in the same way when it is cut out"
    problem += f", and passes on TVM {trials.control.label}" if trials.control else ""
    spread = failing[-1:] + failing[len(failing) // 2 :][:1] + failing[:1]
    for trial in {each.model: each for each in spread}.values():
        trials.notify("Confirming the result in a fresh process")
        written = trials.perform(Write(trial.model, is_wrong=bool(trial.reply.wrong)))
        script = without_telemetry(written.reply.script)
        failure = _confirmed(trials, written, script, as_recipe=not required)
        if isinstance(failure, str):
            problem = failure
            continue
        reduction = Reduction(
            tvm=trials.baseline.case.install.identity.label,
            script=script,
            original_lines=len((whole.reply.script or subject.recipe.source).splitlines()),
            control=trials.control.label if trials.control else None,
            warnings=(*trials.baseline.notes, *_warnings(written.reply.borrowed)),
            finished=finished,
            original_nodes=whole.reply.cut_from or len(whole.reply.nodes),
            operators=tuple(node.type for node in trial.reply.nodes),
            kept_values=written.reply.borrowed,
            failure=failure,
        )
        model = read_left(Path(written.model.path), MOST_BYTES)
        return SmallModel(reduction, model, failure, trial)
    if not required:
        return None
    raise TvmreproError(
        f"{subject.recipe.name} could not be reduced: {problem.rstrip('.')}.",
        "report it as it is, and attach the model in a zip file",
    )


def _confirmed(
    trials: Candidates, written: Trial, script: str, *, as_recipe: bool
) -> Failure | str:
    """How its script fails in a fresh process, or else why that script will not do."""
    # Its verdict would not do: writing uses no device, which on one is `not-applicable`.
    if not (written.reply.conclusion and written.reply.conclusion.kind == "right"):
        return f"it cannot be written as a script ({written.judgement.reason})"
    original = trials.baseline.case
    recipe = parse_recipe(script, original.recipe.name)
    # A recipe's signature must know the smaller script's failure too.
    recipe = replace(recipe, header=original.recipe.header) if as_recipe else recipe
    case = replace(trials.alone(recipe), limits=original.limits)
    outcome = execution.execute(case) if trials.fresh else trials.baseline.execute(case)
    pasted = Trial(written.model, outcome, case.judge(outcome))
    failure, control = trials.failure_as_script(pasted), trials.control
    if failure and control and control.judge(script, fresh=False).verdict is not Verdict.PASSED:
        return f"no smaller model passes on TVM {control.label}"
    return failure or f"as a script, it gives: {pasted.judgement.reason}"


def _warnings(borrowed: tuple[str, ...]) -> tuple[str, ...]:
    if not borrowed:
        return ()
    named = ", ".join(borrowed[:_NAMED]) + (", and more" if borrowed[_NAMED:] else "")
    return (
        f"Values from the model or its inputs remain, as the failure needs them: {named}. "
        "Read them before you share it.",
    )


def _smaller(trials: SubgraphTrials, whole: Trial) -> Iterator[Trial | None]:
    """Each smaller subgraph, and None after work that found none."""
    best = None
    for _, best in trials.narrowed(whole):
        yield best
    tried: set[str] = set()
    while best is not None:
        count = len(best.reply.nodes)
        doing = f"Reducing: {count} node{'s' * (count != 1)}"
        trials.notify(Progress(doing, f"{trials.count} candidates tested"))
        start, jobs = best, trials.baseline.jobs
        batch = parallel_map(partial(_next, trials, start, tried), range(jobs), jobs)
        if not batch[0].reply.step:
            return
        for trial in batch:
            tried.update(trial.reply.invalid_steps)
            alike = trial.reply.step and trials.fails_alike(trial)
            if alike and _symptom(trial) == _symptom(start):
                best = trial if best is start else best
            else:
                tried.add(trial.reply.step)
        tried.add(best.reply.step)
        yield None if best is start else best


def _symptom(trial: Trial) -> object:
    return trial.fingerprint.mismatch if trial.failure else trial.judgement.headline


def _next(trials: SubgraphTrials, start: Trial, tried: set[str], skip: int) -> Trial:
    return trials.perform(Shrink(start.model, list(tried), skip, not start.reply.wrong))
