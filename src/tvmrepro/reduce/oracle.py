"""Whether a variant still has the failure that the script had, and no other."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from tvmrepro.errors import TvmreproError
from tvmrepro.execute import execution
from tvmrepro.execute.baseline import Baseline
from tvmrepro.execute.case import Case
from tvmrepro.execute.debugger import backtrace
from tvmrepro.execute.guard import require_guard
from tvmrepro.execute.plain import execute_as_pasted
from tvmrepro.execute.stage import place_of
from tvmrepro.process.scratch import read_left
from tvmrepro.reduce.builder import is_emit
from tvmrepro.reduce.builder_moves import TensorType
from tvmrepro.reduce.control import Control
from tvmrepro.reduce.variant import Variant
from tvmrepro.reduce.visible import Visible
from tvmrepro.repeats import Policy
from tvmrepro.source.script import Script
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Outcome, Verdict
from tvmrepro.verdict.plain import shown_plainly

_POLICY = Policy()


class Oracle:
    def __init__(self, baseline: Baseline, first: Variant, control: Control | None, tries: int):
        """A flaky script gets `tries` runs for each variant, and one match is enough."""
        self._baseline = replace(baseline, case=_for_candidates(baseline))
        self._control = control
        self._tries = tries
        self._wrong_result = baseline.failure.kind == "wrong-result"
        self._comparison = _comparison(first)
        self._place = place_of(baseline.outcome, baseline.failure)
        self.visible = Visible(baseline.outcome, baseline.failure)
        self._answers: dict[tuple[str, bool], bool] = {}
        self.fresh = not baseline.forks_fail_alike
        """Whether variants get a fresh process each, because forks have proved misleading."""

    @property
    def tests(self) -> int:
        return len(self._answers)

    def accepts(self, variant: Variant) -> bool:
        if self._wrong_result and _comparison(variant) != self._comparison:
            return False
        key = (variant.text, self.fresh)
        if key not in self._answers:
            shown = self._failure(variant, fresh=self.fresh)
            self._answers[key] = bool(
                shown and self._passes_on_control(variant, shown, fresh=self.fresh)
            )
        return self._answers[key]

    def confirms(self, variant: Variant) -> bool:
        """Whether it also fails so in fresh processes."""
        details = set()
        for run in range(1, _POLICY.runs_before_forks + 1):
            shown = self._shown_as_pasted(variant) or self._failure(variant, fresh=True)
            if shown is None:
                return False
            details.add(shown.failure.detail)
            # Wrong values that differ from run to run come from garbage, and may be right by luck.
            if not self._wrong_result or (run > 1 and len(details) == 1):
                break
        return shown is not None and self._passes_on_control(variant, shown, fresh=True)

    def crashes_in_same_place(self, variant: Variant) -> bool:
        """A crash without a stack looks like any other, so a debugger is asked, if there is one."""
        return self._native is None or self._native == self._native_place(variant.text)

    def emitted_types(self, script: Script) -> dict[int, TensorType]:
        """By line, from a run that ends at the last value, before anything is built."""
        baseline, path = self._baseline, self._baseline.forks.new_path()
        case = replace(baseline.case, source=script.source, limits=baseline.trial_limits)
        last = max(call.lineno for call in script.all(ast.Call) if is_emit(call))
        baseline.execute(case, {"hook": "emitted", "types": str(path), "until": last})
        found = {}
        for row in read_left(path).splitlines():
            with suppress(msgspec.DecodeError):
                line, shape, dtype = msgspec.json.decode(row, type=tuple[int, list[int], str])
                found[line] = TensorType(shape, dtype)
        return {line: kind for line, kind in found.items() if kind.dtype.isidentifier()}

    @cached_property
    def _native(self) -> tuple[str, ...] | None:
        return self._native_place(self._baseline.case.source)

    def _native_place(self, text: str) -> tuple[str, ...] | None:
        baseline, failure = self._baseline, self._baseline.failure
        if not failure.signal or failure.frames or failure.in_server or baseline.flaky:
            return None
        case = replace(baseline.case, source=text)
        frames = backtrace(case, failure.signal, in_kernel=self._place in ("run", None)).frames
        # A kernel's name changes as operators are dropped.
        names = (frame if frame.startswith("tvm::") else "other code" for frame in frames)
        return tuple(dict.fromkeys(names))[:1] or None

    def _failure(self, variant: Variant, *, fresh: bool) -> Visible | None:
        """The variant's failure, if it is the one that is looked for."""
        baseline = self._baseline
        case = replace(baseline.case, source=variant.text, limits=baseline.trial_limits)
        for _ in range(self._tries):
            outcome = execution.execute(case) if fresh else baseline.forks.execute(case)
            judgement = case.judge(outcome)
            if (failure := judgement.failure) is not None:
                reproduced = judgement.verdict is Verdict.REPRODUCED
                shown = Visible(outcome, failure)
                same = reproduced and self._is_same(variant, outcome, failure)
                return shown if same and shown.covers(self.visible) else None
        return None

    def _shown_as_pasted(self, variant: Variant) -> Visible | None:
        """Forks have been watched, so plain Python can confirm it, which spares a draft its run."""
        baseline = self._baseline
        if self.visible.is_silent or baseline.runaway or baseline.outcome.files_read:
            return None
        case = replace(baseline.case, source=variant.text, limits=baseline.trial_limits)
        outcome = execute_as_pasted(case)
        failure = shown_plainly(outcome, baseline.failure) if outcome else None
        if outcome and failure and same_failure(baseline.failure, failure, Strictness.ONE_BUILD):
            return Visible(outcome, failure)
        return None

    def _passes_on_control(self, variant: Variant, shown: Visible, *, fresh: bool) -> bool:
        if self._control is None:
            return True
        outcome, judgement = self._control.run(variant.text, fresh=fresh)
        told_apart = self.visible.is_silent or shown.differs_from(outcome)
        return judgement.verdict is Verdict.PASSED and told_apart

    def _is_same(self, variant: Variant, outcome: Outcome, failure: Failure) -> bool:
        baseline = self._baseline
        if (at := variant.failing) and not at.lineno <= (failure.line or 0) <= (at.end_lineno or 0):
            return False
        if self._wrong_result and self._control is None and baseline.steady_detail:
            # The message holds the values, so this shows that nothing dropped had a say in them.
            return same_failure(baseline.failure, failure, Strictness.IDENTICAL)
        # A bare `assert` in TVM's Python has no words or native frames to be known by.
        if failure.functions[:1] != baseline.failure.functions[:1] and not self._wrong_result:
            return False
        same_stage = place_of(outcome, failure) == self._place
        return same_stage and same_failure(baseline.failure, failure, Strictness.ONE_BUILD)


def _for_candidates(baseline: Baseline) -> Case:
    """Without the files that the script makes, if an earlier run of it has left them.

    A candidate could otherwise drop the lines that make one, and still fail here alone.
    """
    case = replace(baseline.case, writable=())
    require_guard(case)
    outcome = execution.execute(case) if baseline.case.writable else baseline.outcome
    if outcome.writes.refused and case.judge(outcome).verdict is Verdict.ERROR:
        raise TvmreproError(
            f"{case.recipe.name} writes to {outcome.writes.refused[0].path}, which cannot be made "
            "private here, and --writable never applies to an edited copy.",
            "have the script use a relative path",
        )
    made = outcome.writes.replaced
    # One that it reads first, and then replaces, must stay.
    for names in dict.fromkeys((made, tuple(n for n in made if n not in outcome.files_read))):
        if names:
            without = replace(case, hidden=tuple(map(Path, names)))
            tried = execution.execute(without)
            lucky = baseline.flaky and without.judge(tried).verdict is Verdict.PASSED
            if lucky or baseline.fails_alike(tried):
                return without
    return case


def _comparison(variant: Variant) -> str:
    """The failing statement, up to its whole numbers, which shrink with the shapes."""
    return re.sub(r"(?<![\w.-])\d+(?![\w.])", "N", ast.unparse(variant.failing or ast.Pass()))
