"""Which node of a model is guilty, and whether the frontend or a later pass made it so."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace

from tvmrepro.diagnose.culprit import PassBlame, investigate
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.stage import Stage
from tvmrepro.guest.models.reply import Reply
from tvmrepro.guest.models.request import Check, Explain, Subgraph
from tvmrepro.progress import Notify
from tvmrepro.records.findings import Fault, NodeFacts, Operator
from tvmrepro.repeats import NONE, Tally
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial

_STAGES: dict[str, Stage] = {"import": "parse", "compile": "compile"}
_NAMED = 5


@dataclass
class OperatorBlame:
    operator: Operator | None = None
    node: NodeFacts | None = None
    stage: Stage = "run"
    passes: PassBlame = field(default_factory=PassBlame)
    warnings: list[str] = field(default_factory=list)
    tally: Tally = NONE
    """The runs of the subgraph in which a pass was sought."""


def find_operator(baseline: Baseline, notify: Notify) -> OperatorBlame:
    trials = SubgraphTrials(baseline, notify)
    whole = trials.whole()
    if whole is None:
        return OperatorBlame()
    if not trials.fails_alike(whole):
        alone = whole.judgement.headline
        return OperatorBlame(warnings=[f"Its ONNX model alone does not fail so: {alone}"])
    nameless = OperatorBlame(warnings=["No part of the model fails so when it is cut out."])
    found = deque(trials.narrowed(whole), maxlen=1)
    if not found:
        return nameless
    trial = found[0][1]
    index = len(trial.reply.nodes) - 1 if trial.reply.suspect is None else trial.reply.suspect
    explained = trials.perform(Explain(trial.model, index))
    if not trials.fails_alike(explained):
        return nameless
    company = [Operator(node.type, node.name) for node in explained.reply.nodes]
    victim = None
    if not explained.reply.wrong and (wrong := _wrong_feeder(trials, trial, index)):
        victim, (index, explained) = company[index], wrong
    reply, guilty = explained.reply, company.pop(index)
    # A subgraph also holds the makers of what is no tensor, and names need not differ.
    places = [
        n for n, node in enumerate(whole.reply.nodes) if Operator(node.type, node.name) == guilty
    ]
    place = max(places, key=lambda n: (n in found[0][0], n))
    stage = _STAGES.get(reply.stage, "run")
    frontend = stage == "parse" or reply.explanation.fault == "frontend"
    part = None if frontend else _as_baseline(trials, explained)
    passes = investigate(part, notify) if part else PassBlame()
    fault, why = _fault(stage, reply, passes)
    passes.evidence[:0] = [_finding(guilty, company, victim, reply), why]
    node = NodeFacts(
        place=place,
        fault=fault,
        attributes=reply.explanation.attributes,
        inputs=reply.explanation.inputs,
        together_with=tuple(company),
        reference=reply.wrong.reference if reply.wrong else "",
        difference=reply.difference.kind,
        worst=reply.difference.worst,
        relax=reply.explanation.relax,
        errors=whole.reply.errors,
    )
    warnings = list(dict.fromkeys((*whole.reply.warnings, *reply.warnings)))
    if part and part.flaky:
        warnings.append(f"When it is cut out, it fails only sometimes ({part.how_often}).")
    return OperatorBlame(guilty, node, stage, passes, warnings, part.tally if part else NONE)


def _wrong_feeder(trials: SubgraphTrials, trial: Trial, failing: int) -> tuple[int, Trial] | None:
    """A node may raise only because one before it has the wrong shape or type."""
    for index in range(failing)[:_NAMED]:
        alone = trials.perform(Explain(Subgraph(trial.model, (index,)), 0))
        if alone.failure and alone.reply.wrong and len(alone.reply.nodes) == 1:
            return index, alone
    return None


def _as_baseline(trials: SubgraphTrials, trial: Trial) -> Baseline:
    """A script's steady runs speak for its subgraph. Any other subgraph is sampled by itself."""
    assert trial.failure is not None
    return replace(
        trials.baseline,
        case=trials.case(Check(trial.model)),
        judgement=trial.judgement,
        failure=trial.failure,
        outcome=trial.outcome,
        tally=Tally(failures=1) if trials.baseline.flaky else trials.baseline.tally,
    ).sampled()


def _finding(
    guilty: Operator, company: list[Operator], victim: Operator | None, reply: Reply
) -> str:
    if victim:
        return f"{guilty} gives a wrong result on correct inputs, and {victim} then fails."
    does = "gives a wrong result" if reply.wrong else "fails"
    if not company:
        return f"{guilty} also {does} when it is run alone, on correct inputs."
    others = ", ".join(map(str, company[:_NAMED]))
    more = f" and {len(company) - _NAMED} more" if company[_NAMED:] else ""
    return f"{guilty} {does} only together with {others}{more}."


def _fault(stage: Stage, reply: Reply, passes: PassBlame) -> tuple[Fault, str]:
    if stage == "parse":
        return "frontend", "The frontend is at fault: no pass has run by then."
    if reply.explanation.fault == "frontend":
        return "frontend", f"The frontend is at fault. {reply.explanation.proof}."
    if reply.explanation.fault == "later":
        return "later", f"The frontend is not at fault. {reply.explanation.proof}."
    if passes.culprit or passes.suspects:
        return "later", "The fault comes after the frontend."
    return "undecided", "The fault is in the frontend's Relax or in the code made for it."
