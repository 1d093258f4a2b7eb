"""The operator behind a script's failure, where no part of its model can be shown to be wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace

import msgspec

from tvmrepro.execute.stage import Stage
from tvmrepro.guest.models.attempt import Attempt, FrontendNode
from tvmrepro.guest.models.reply import Finding
from tvmrepro.guest.models.request import Explain, Subgraph
from tvmrepro.records.findings import NodeFacts, Operator
from tvmrepro.subgraphs.of_script import Candidate
from tvmrepro.subgraphs.trials import SubgraphTrials, Trial
from tvmrepro.verdict.failure import of_exception
from tvmrepro.verdict.fingerprint import Fingerprint, Strictness
from tvmrepro.verdict.model import Raised, Verdict


@dataclass(frozen=True)
class Named:
    operator: Operator
    node: NodeFacts
    stage: Stage
    evidence: str
    warnings: tuple[str, ...] = ()


def failed_import(trials: SubgraphTrials) -> Attempt | None:
    """The one whose error is the script's failure."""
    script, alike = trials.script, []
    for each in trials.candidates if script.kind == "exception" else ():
        try:
            raised = msgspec.convert(each.attempt.error, Raised)
        except msgspec.ValidationError:
            continue
        own = Fingerprint.of(of_exception(raised), raised)
        if script.matches(own, Strictness.IDENTICAL):
            return each.attempt
        if script.matches(own, Strictness.SUBGRAPH):
            alike.append(each.attempt)
    return next(iter(alike), None)


def without_subgraph(trials: SubgraphTrials, refused: Attempt | None) -> Named | None:
    if refused:
        return _by_stack(refused, trials)
    if trials.baseline.failure.kind == "wrong-result":
        return _by_difference(trials) or _accepted(trials)
    return next(filter(None, (_only_node(trials, trial) for _, trial in trials.checked)), None)


def _only_node(trials: SubgraphTrials, whole: Trial) -> Named | None:
    """A model of one node fails alone even where no reference runs it."""
    reply, failure = whole.reply, whole.judgement.failure
    working = [(n, node) for n, node in enumerate(reply.nodes) if node.type != "Constant"]
    if failure is None or len(working) != 1 or not reply.refusal:
        return None
    if not trials.script.matches(
        Fingerprint.of(failure, whole.outcome.raised), Strictness.SUBGRAPH
    ):
        return None
    place, node = working[0]
    operator, doubt = Operator(node.type, node.name), f"No reference runs it ({reply.refusal})."
    evidence = f"{operator} is the model's only node, and also fails when it is run alone."
    stage: Stage = "run" if reply.stage == "run" else "compile"
    return Named(operator, NodeFacts(place, "undecided"), stage, evidence, (doubt,))


def _accepted(trials: SubgraphTrials) -> Named | None:
    """TVM takes models that the script's reference refuses, and all are of one operator."""
    nodes = [each.attempt.only_node for each in trials.candidates]
    stacks = (each.raised.stack for each in trials.baseline.outcome.caught)
    refused = any(all(frame.origin not in ("tvm", "native") for frame in each) for each in stacks)
    unrun = all(trial.reply.refusal or trial.reply.complaint for _, trial in trials.checked)
    types = {node and node.type for node in nodes}
    if not (refused and unrun) or len(types) != 1 or nodes[0] is None:
        return None
    node = nodes[0]
    operator = Operator(node.type, node.name)
    evidence = f"{operator} is the model's only node. TVM accepts it, and no reference runs it."
    return Named(operator, NodeFacts(node.place, "undecided", node.attributes), "run", evidence)


def _by_stack(attempt: Attempt, trials: SubgraphTrials) -> Named | None:
    node = next(iter(attempt.unsupported), attempt.converting)
    if node is None:
        return None
    if attempt.unsupported:
        said = f"The frontend does not support {', '.join(map(_words, attempt.unsupported))}."
    else:
        said = f"The frontend was converting {_words(node)} when it raised."
    judged = (trial.judgement for each, trial in trials.checked if each.attempt is attempt)
    doubts = tuple(each.headline for each in judged if each.verdict is Verdict.OTHER_FAILURE)
    facts = NodeFacts(node.place, "undecided" if doubts else "frontend", node.attributes)
    return Named(Operator(node.type, node.name), facts, "parse", said, doubts)


def _words(node: FrontendNode) -> str:
    return f"{node.type} (a part of {node.source})" if node.source else node.type


def _by_difference(trials: SubgraphTrials) -> Named | None:
    """The script may count a difference that a model's check excuses, such as an unspecified one.

    Its operator is the one that shows it alone, if no other does.
    """
    found = [named for pair in trials.checked if (named := _differing(trials, *pair))]
    plain = [each for each in found if each.node.difference]
    if plain:
        return plain[0]
    # Rounding is everywhere, and a control case has its own.
    return found[0] if len({each.operator.type for each in found}) == 1 else None


def _differing(trials: SubgraphTrials, candidate: Candidate, whole: Trial) -> Named | None:
    finding = whole.reply.conclusion
    if finding is None or finding.node is None or not _as_seen(finding, candidate):
        return None
    alone = trials.perform(Explain(Subgraph(whole.model, (finding.node,)), 0))
    reply, again = alone.reply, alone.reply.conclusion
    if again is None or len(reply.nodes) != 1 or not _as_seen(again, candidate):
        return None
    node, told = reply.nodes[0], reply.explanation
    operator = Operator(node.type, node.name)
    facts = NodeFacts(finding.node, "undecided", told.attributes, told.inputs)
    difference = again.difference
    facts = replace(
        facts, reference=again.reference, difference=difference.kind, worst=difference.worst
    )
    evidence = f"{operator} also differs from {again.reference} when it is run alone."
    doubt = again.reason if difference.wrong else _SLIGHT[difference.values]
    facts = replace(facts, excuse=doubt)
    return Named(operator, facts, "run", evidence, (f"That may be no bug. {doubt}.",))


_SLIGHT = {
    "zeros": "They differ only in the sign of a zero",
    "rounding": "They differ only by rounding",
}


def _as_seen(finding: Finding, candidate: Candidate) -> bool:
    """Whether the check saw the difference that the script did."""
    if finding.difference.wrong:
        return candidate.compared not in _SLIGHT
    return candidate.compared == finding.difference.values and candidate.compared in _SLIGHT
