"""Whether a draft still has the failure that the script had, and no other."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from tvmrepro.diagnose.baseline import Baseline
from tvmrepro.diagnose.stage import place_of
from tvmrepro.execute import sandbox
from tvmrepro.execute.runner import judge_recipe
from tvmrepro.reduce.control import Control
from tvmrepro.reduce.draft import Draft
from tvmrepro.verdict.model import Failure, Outcome, Verdict
from tvmrepro.verdict.signature import normalise, same_failure

_TOP_FRAMES = 2


class Oracle:
    def __init__(self, baseline: Baseline, first: Draft, control: Control | None, tries: int):
        """A flaky script gets `tries` runs for each draft, and one match is enough."""
        self._baseline = baseline
        self._control = control
        self._tries = tries
        self._wrong_result = baseline.failure.kind == "wrong-result"
        self._comparison = _comparison(first)
        self._place = place_of(baseline.outcome, baseline.failure)
        self._answers: dict[tuple[str, bool], bool] = {}
        self.fresh = not baseline.forks_fail_alike
        """Whether drafts get a fresh process each, because forks have proved misleading."""

    @property
    def tests(self) -> int:
        return len(self._answers)

    def accepts(self, draft: Draft) -> bool:
        if self._wrong_result and _comparison(draft) != self._comparison:
            return False
        key = (draft.text, self.fresh)
        if key not in self._answers:
            self._answers[key] = self._test(draft, fresh=self.fresh)
        return self._answers[key]

    def confirms(self, draft: Draft) -> bool:
        """In fresh processes. A wrong result may hang on garbage in memory, so it gets more."""
        return all(self._test(draft, fresh=True) for _ in range(2 if self._wrong_result else 1))

    def _test(self, draft: Draft, *, fresh: bool) -> bool:
        baseline = self._baseline
        job = replace(baseline.job, source=draft.text, limits=baseline.trial_limits)
        for _ in range(self._tries):
            outcome = sandbox.execute(job) if fresh else baseline.forks.execute(job)
            if self._fails_alike(draft, outcome):
                if self._control is None:
                    return True
                return self._control.judge(draft.text, fresh=fresh).verdict is Verdict.PASSED
            if outcome.returncode != 0:
                break
        return False

    def _fails_alike(self, draft: Draft, outcome: Outcome) -> bool:
        baseline = self._baseline
        judgement = judge_recipe(baseline.recipe, outcome)
        failure = judgement.failure
        if judgement.verdict is not Verdict.REPRODUCED or failure is None:
            return False
        if (at := draft.failing) and not at.lineno <= (failure.line or 0) <= (at.end_lineno or 0):
            return False
        if self._wrong_result and self._control is None and baseline.steady_detail:
            # The message holds the values, so this shows that nothing dropped had a say in them.
            return (failure.kind, failure.detail) == ("wrong-result", baseline.failure.detail)
        return place_of(outcome, failure) == self._place and alike(baseline.failure, failure)


def alike(first: Failure, second: Failure) -> bool:
    """Stricter than between two TVMs: one build has no excuse for other frames or words."""
    if not same_failure(first, second, same_script=False):
        return False
    if first.kind == "wrong-result":
        # NumPy words a mismatch of shapes, or of NaNs, as it does one of values.
        return _mismatch(first) == _mismatch(second)
    return first.frames[:_TOP_FRAMES] == second.frames[:_TOP_FRAMES] and (
        first.kind != "exception" or _wording(first) == _wording(second)
    )


def _mismatch(failure: Failure) -> list[str]:
    return re.findall(r"\b(shapes|dtypes|nan location|inf location)\b", failure.detail)[:1]


def _wording(failure: Failure) -> list[str]:
    return re.findall(r"\b[A-Za-z_]\w*", normalise(failure.message))


def _comparison(draft: Draft) -> str:
    """The failing statement, up to its whole numbers, which shrink with the shapes."""
    return re.sub(r"(?<![\w.-])\d+(?![\w.])", "N", ast.unparse(draft.failing or ast.Pass()))
