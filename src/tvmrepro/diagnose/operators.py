"""Which node of a model is guilty, and whether the frontend or a later pass made it so."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace

from tvmrepro.diagnose.culprit import Inquiry, investigate
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.stage import Stage
from tvmrepro.progress import Notify
from tvmrepro.records.findings import Fault, NodeFacts, Operator
from tvmrepro.repeats import Tally
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.model import ModelSeen

_STAGES: dict[str, Stage] = {"import": "parse", "compile": "compile"}
_NAMED = 5


@dataclass
class ModelInquiry:
    operator: Operator | None = None
    node: NodeFacts | None = None
    stage: Stage = "run"
    passes: Inquiry = field(default_factory=Inquiry)
    warnings: list[str] = field(default_factory=list)


def find_operator(baseline: Baseline, notify: Notify) -> ModelInquiry:
    trials = SubgraphTrials(baseline, notify)
    whole = trials.whole()
    if whole is None:
        return ModelInquiry()
    if not trials.fails_alike(whole):
        alone = whole.judgement.reason.partition("\n")[0]
        return ModelInquiry(warnings=[f"Its ONNX model alone does not fail so: {alone}"])
    nameless = ModelInquiry(warnings=["No part of the model fails so when it is cut out."])
    found = deque(trials.narrowed(whole), maxlen=1)
    if not found:
        return nameless
    piece = found[0][1]
    index = len(piece.seen.nodes) - 1 if piece.seen.suspect is None else piece.seen.suspect
    explained = trials.check(piece.file, explain=index + 1)
    if not trials.fails_alike(explained):
        return nameless
    company = [Operator(*node[:2]) for node in explained.seen.nodes]
    victim = None
    if explained.seen.ending != "wrong" and (wrong := _wrong_feeder(trials, piece, index)):
        victim, (index, explained) = company[index], wrong
    seen, guilty = explained.seen, company.pop(index)
    # A piece also holds the makers of what is no tensor, and names need not differ.
    places = [n for n, node in enumerate(whole.seen.nodes) if Operator(*node[:2]) == guilty]
    place = max(places, key=lambda n: (n in found[0][0], n))
    stage = _STAGES.get(seen.stage, "run")
    frontend = stage == "parse" or seen.fault == "frontend"
    passes = Inquiry() if frontend else investigate(_as_baseline(trials, explained), notify)
    fault, why = _fault(stage, seen, passes)
    passes.evidence[:0] = [_finding(guilty, company, victim, seen), why]
    node = NodeFacts(
        place=place,
        fault=fault,
        attributes=seen.attributes,
        inputs=seen.inputs,
        together_with=tuple(company),
        reference=seen.reference,
        difference=seen.difference,
        worst=seen.worst,
        relax=seen.relax,
        errors=whole.seen.errors,
    )
    return ModelInquiry(
        guilty, node, stage, passes, list(dict.fromkeys((*whole.seen.warnings, *seen.warnings)))
    )


def _wrong_feeder(trials: SubgraphTrials, piece: Trial, failing: int) -> tuple[int, Trial] | None:
    """A node may raise only because one before it has the wrong shape or type."""
    for index in range(failing)[:_NAMED]:
        alone = trials.check(piece.file, keep=(index,), explain=1)
        if alone.failure and alone.seen.ending == "wrong" and len(alone.seen.nodes) == 1:
            return index, alone
    return None


def _as_baseline(trials: SubgraphTrials, piece: Trial) -> Baseline:
    assert piece.failure is not None
    return replace(
        trials.baseline,
        case=trials.case(piece.file),
        judgement=piece.judgement,
        failure=piece.failure,
        outcome=piece.outcome,
        tally=Tally(failures=trials.baseline.tally.runs),
    )


def _finding(
    guilty: Operator, company: list[Operator], victim: Operator | None, seen: ModelSeen
) -> str:
    if victim:
        return f"{guilty} gives a wrong result on correct inputs, and {victim} then fails."
    does = "gives a wrong result" if seen.ending == "wrong" else "fails"
    if not company:
        return f"{guilty} also {does} when it is run alone, on correct inputs."
    others = ", ".join(map(str, company[:_NAMED]))
    more = f" and {len(company) - _NAMED} more" if company[_NAMED:] else ""
    return f"{guilty} {does} only together with {others}{more}."


def _fault(stage: Stage, seen: ModelSeen, passes: Inquiry) -> tuple[Fault, str]:
    if stage == "parse":
        return "frontend", "The frontend is at fault: no pass has run by then."
    if seen.fault == "frontend":
        return "frontend", f"The frontend is at fault. {seen.proof}."
    if seen.fault == "later":
        return "later", f"The frontend is not at fault. {seen.proof}."
    if passes.culprit or passes.suspects:
        return "later", "The fault comes after the frontend."
    return "undecided", "The fault is in the frontend's Relax or in the code made for it."
