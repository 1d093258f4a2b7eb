"""Which node of a model is guilty, and whether the frontend or a later pass made it so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tvmrepro.diagnose.blockers import all_blockers, blocker_of, doubts
from tvmrepro.diagnose.culprit import PassBlame, investigate
from tvmrepro.diagnose.script_operators import failed_import, without_subgraph
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.stage import Stage
from tvmrepro.guest.models.reply import Reply
from tvmrepro.guest.models.request import Check, Explain
from tvmrepro.guest.models.search import ancestry
from tvmrepro.progress import Notify
from tvmrepro.records.blockers import Blocker
from tvmrepro.records.findings import Fault, NodeFacts, Operator
from tvmrepro.repeats import NONE, Tally
from tvmrepro.subgraphs.bench import Part
from tvmrepro.subgraphs.blockers import Proven
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial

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
    blockers: tuple[Blocker, ...] = ()
    node_count: int = 0
    working_nodes: int = 0
    whole: Trial | None = None
    parts: Sequence[Trial] = ()
    """How each blocker's smallest part failed."""
    places: Sequence[int] = ()
    """Of each one's first node."""
    explained: Reply = field(default_factory=Reply)
    """About the first."""


def find_operator(baseline: Baseline, notify: Notify) -> OperatorBlame:
    trials = SubgraphTrials(baseline, notify)
    refused = failed_import(trials)
    blame = OperatorBlame() if refused and refused.unsupported else _by_trials(trials)
    named = None if blame.blockers else without_subgraph(trials, refused)
    if named is None:
        return blame
    passes = PassBlame(evidence=[named.evidence])
    return OperatorBlame(named.operator, named.node, named.stage, passes, list(named.warnings))


def _by_trials(trials: SubgraphTrials) -> OperatorBlame:
    whole = trials.whole()
    if whole is None:
        return OperatorBlame()
    is_file = trials.baseline.case.subject.model is not None
    if not (trials.fails_alike(whole) or (whole.reply.is_unsupported and is_file)):
        alone = whole.judgement.headline
        return OperatorBlame(
            warnings=[f"Its model does not fail in the same way when it is run alone: {alone}"]
        )
    blame = _blame(trials, whole)
    if blame is None and whole.failure and trials.baseline.forks_fail_alike and is_file:
        trials.baseline = replace(trials.baseline, forks_fail_alike=False)
        blame = _blame(trials, whole)
    return blame or OperatorBlame(warnings=["No part of the model fails in the same way alone."])


def _blame(trials: SubgraphTrials, whole: Trial) -> OperatorBlame | None:
    """With all of its blockers, and the facts of the first."""
    found, graph = all_blockers(trials, whole), whole.reply.nodes
    if not found.proven:
        return None
    first = found.proven[0]
    # A script is about one failure, and its model may have other faults.
    only = not (found.proven[1:] or found.unproven)
    related = first.part.is_the_wholes or only or _victim(whole, first)
    if not (related or trials.baseline.case.subject.model):
        return None
    trials.notify(f"Examining {graph[first.node].type}")
    task = Explain(first.part.trial.model, first.part.nodes.index(first.node))
    explained = trials.perform(task, patient=True)
    if explained.kind != first.part.trial.kind:
        return None
    blockers = tuple(blocker_of(each, whole) for each in found.proven)
    reply, stage = explained.reply, blockers[0].stage
    warnings = [*whole.reply.warnings, *reply.warnings, *doubts(found, whole)]
    parts, places = zip(*((each.part.trial, each.node) for each in found.proven), strict=True)
    blame = OperatorBlame(
        stage=stage,
        warnings=list(dict.fromkeys(warnings)),
        blockers=blockers,
        node_count=len(graph),
        working_nodes=len(found.working),
        whole=whole,
        parts=parts,
        places=places,
        explained=reply,
    )
    if first.at_inputs:
        return blame
    frontend = stage == "parse" or reply.explanation.fault == "frontend"
    part = None if frontend else _as_baseline(trials, explained)
    passes = investigate(part, trials.notify) if part else PassBlame()
    fault, why = _fault(stage, reply, passes)
    guilty = _operator(whole, first.node)
    company = [_operator(whole, place) for place in first.part.nodes if place != first.node]
    passes.evidence[:0] = [_finding(guilty, company, _victim(whole, first), reply), why]
    node = NodeFacts(
        place=first.node,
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
    if part and part.flaky:
        blame.warnings.append(f"When it is cut out, it fails only sometimes ({part.how_often}).")
    tally = part.tally if part else NONE
    return replace(blame, operator=guilty, node=node, passes=passes, tally=tally)


def _operator(whole: Trial, place: int) -> Operator:
    return Operator(*whole.reply.nodes[place][:2])


def _victim(whole: Trial, first: Proven[Part]) -> Operator | None:
    """A node may raise only because one before it has the wrong shape or type."""
    place, feeders = whole.reply.raised_at, [node.feeders for node in whole.reply.nodes]
    if place is None or first.part.is_the_wholes or not first.part.trial.reply.wrong:
        return None
    return _operator(whole, place) if first.node in ancestry(feeders, place) else None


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
    if passes.culprit or passes.suspects or passes.rule:
        return "later", "The fault comes after the frontend."
    return "undecided", "The fault is in the frontend's Relax or in the code made for it."
