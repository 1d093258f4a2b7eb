"""A run and its diagnosis, retold of the reduced model.

What the whole model's run said quotes its names, and values computed from the user's. No redactor
can know those, so all such text is left out.
"""

from __future__ import annotations

import os
from dataclasses import replace

from tvmrepro.recipe.subject import Extras
from tvmrepro.records.findings import Diagnosis, NodeFacts, Operator, Reduction
from tvmrepro.records.runs import Run
from tvmrepro.verdict.model import Failure

NAME = "model"


def run_of(run: Run, reduction: Reduction, script: str, files: tuple[str, ...]) -> Run:
    """`script` and `files` are the text that ran, and what it read."""
    device = reduction.topic.device if reduction.topic else "cpu"
    stored = reduction.failure if (reduction.tvm, device) == (run.tvm.label, run.device) else None
    failure = run.failure and (stored or without_words(run.failure))
    # The others are TVM's or the system's, and the reduced script may need them too.
    variables = {
        name: value
        for name, value in run.extras.variables.items()
        if name not in script and not any(os.path.basename(file) in value for file in files)
    }
    # The reduced script is written for the CPU, even if the original chose the device itself.
    moves = {"moved_builds": "", "moved_runs": ""}
    if run.device == "cpu" or "ran_on" not in run.environment or moves.keys() & run.environment:
        moves = {}
    return replace(
        run,
        recipe=NAME,
        path=None,
        reason=failure.message if failure else "",
        failure=failure,
        extras=Extras(variables=variables, packages=run.extras.packages, arch=run.extras.arch),
        environment=moves | run.environment,
        files_read={},
        rewrites=(),
        warnings=(),
        tests=(),
    )


def without_words(failure: Failure) -> Failure:
    """Its kind and its place in TVM."""
    exception = "AssertionError" if failure.kind == "wrong-result" else failure.exception
    return Failure(
        failure.kind,
        failure.message if failure.is_limit else failure.signal or exception or failure.kind,
        signal=failure.signal,
        frames=failure.frames,
        exception=exception,
        in_server=failure.in_server,
        functions=failure.functions,
    )


def diagnosis_of(found: Diagnosis) -> Diagnosis:
    """What it says of TVM. The script shows the node's attributes and inputs."""
    others = found.node.together_with if found.node else ()
    company = tuple(Operator(each.type, "") for each in others)
    return Diagnosis(
        found.tvm,
        found.stage,
        "",
        culprit=found.culprit,
        suspects=found.suspects,
        rule=found.rule and replace(found.rule, function=""),
        frames=found.frames,
        operator=found.operator and Operator(found.operator.type, ""),
        workaround=found.workaround if found.attempts is None else None,
        node=found.node and NodeFacts(0, found.node.fault, together_with=company),
        at_inputs=found.at_inputs,
    )
