"""How one case ended on one TVM, and whether that is a bug."""

from __future__ import annotations

import re

from tvmrepro.guest.models.reply import Trait
from tvmrepro.hunt.state import Ending
from tvmrepro.subgraphs.trials import Trial
from tvmrepro.verdict.messages import same_operator
from tvmrepro.verdict.model import NEEDS_CARD, Verdict
from tvmrepro.verdict.refusals import is_clear_error, missing_feature

BUGS: tuple[Ending, ...] = ("wrong", "crash", "error")
HEALTHY: tuple[Ending, ...] = ("passed", "compiled")
_LIMITS_TYPE = re.compile(r"([\w.]+) requires .*\bdtype\b")
_OTHER_FLOATS = {Trait("type", "float16"), Trait("type", "float64")}


def ending_of(trial: Trial) -> Ending | None:
    """None if the model was not valid, or nothing could be decided."""
    failure, raised, reply = trial.failure, trial.outcome.raised, trial.reply
    if trial.judgement.verdict is Verdict.PASSED:
        return "passed"
    if trial.judgement.rule == NEEDS_CARD:
        return "compiled"
    if failure is None:
        return "unsupported" if reply.is_unsupported else None
    if failure.kind == "wrong-result":
        # ONNX does not say in what type a result is worked out. Wrong values that do not come of
        # that show in float32 too.
        of_precision = reply.difference.kind == "values" and _OTHER_FLOATS & set(reply.traits)
        return None if of_precision else "wrong"
    if failure.kind != "exception":
        return "crash"
    meant = missing_feature(failure) or (raised and is_clear_error(raised, None))
    # Beneath the frontend, a limit is still plain if it is in the name of the model's own operator.
    limited, at = _LIMITS_TYPE.match(failure.detail), reply.raised_at
    meant = meant or (
        limited and at is not None and same_operator(limited[1], reply.nodes[at].type)
    )
    return "refused" if meant and reply.stage == "import" else "error"
