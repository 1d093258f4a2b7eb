"""The search that needs no compiler: Python commits, tried as patches on wheels.

A patch flips a wheel when it turns its verdict round. A conflict, or a failure of another kind, is
no evidence. Where the newer end is a commit, there is only the older wheel.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from tvmrepro.bisect.evidence import Evidence
from tvmrepro.bisect.line import Changed, Line, search_line
from tvmrepro.bisect.python_commits import PythonCommit
from tvmrepro.bisect.tester import SetupBroken, Untestable
from tvmrepro.install.revision import How, Patch, Revision
from tvmrepro.records.findings import Step
from tvmrepro.verdict.model import Verdict

MOST_TRIALS = 24
_TRIED_ALONE = 4
_WORTH_A_TRANSPLANT = 0.02
"""Less of a commit than this is reached when it is a sweeping one, whose folders fit no wheel."""
_MISSED = 0.1
"""How often a first look may miss a bug that shows only sometimes."""


@dataclass(frozen=True)
class Flip:
    """`before` and `after` are one wheel, and differ only in this commit."""

    commit: PythonCommit
    how: How
    before: Revision
    after: Revision
    transplanted: bool = False


class _Effect(Enum):
    FLIPS = auto()
    NONE = auto()
    OTHER_FAILURE = auto()
    UNKNOWN = auto()


class _OutOfTrials(Exception):
    pass


@dataclass
class PatchSearch:
    evidence: Evidence
    wheels: Changed
    tried: dict[Revision, Step] = field(default_factory=dict)
    cleared: set[str] = field(default_factory=set)
    """Commits that were tried, and changed nothing."""

    def search(self, suspects: Sequence[PythonCommit]) -> Flip | None:
        """`suspects` are best first."""
        reached = [each for each in suspects if each.share] or list(suspects[:1])
        alone, others = reached[:_TRIED_ALONE], reached[_TRIED_ALONE:]
        rest = [each for each in suspects if each.imported and each not in reached]
        with suppress(_OutOfTrials):
            for suspect in alone:
                if flip := self._alone(suspect):
                    return self._unless_shared(flip, reached)
            # Those that were tried alone may work only together.
            for group in ([*alone, *others], rest):
                for how in self._ways:
                    if flip := self._together(group, how):
                        return self._unless_shared(flip, reached)
            for suspect in others:
                if suspect.id not in self.cleared and (flip := self._alone(suspect)):
                    return self._unless_shared(flip, reached)
        return None

    def search_ahead(self, suspects: Sequence[PythonCommit]) -> Flip | None:
        """The same with one wheel, where there may well be no flip."""
        is_vague = not (self._is_fix or self.evidence.knows_the_bug)
        with suppress(_OutOfTrials):
            flip = self._first_ahead(suspects)
            if flip and is_vague and not flip.transplanted:
                flip = self._among_its_own(flip)
            return flip if flip and self._lasts(flip, suspects) else None
        return None

    def _first_ahead(self, suspects: Sequence[PythonCommit]) -> Flip | None:
        """All at once come nearest to the newer end, and most often settle it."""
        whole = [each for each in suspects if each.whole]
        for group in (whole, [each for each in suspects if each.whole or each.imported]):
            if flip := self._at_once(group):
                return flip
        alone = [e for e in suspects if e.share and e.id not in self.cleared][:_TRIED_ALONE]
        for suspect in alone:
            if flip := self._alone(suspect):
                return flip
        rest = [each for each in whole if each not in alone and each.id not in self.cleared]
        return self._together(rest, "applied")

    def _at_once(self, group: Sequence[PythonCommit]) -> Flip | None:
        stack = self._stack(group, "applied")
        effect = self._run(stack, "applied") if stack else _Effect.UNKNOWN
        if effect is _Effect.NONE:
            self._clear(stack, "applied")
        if effect is not _Effect.FLIPS:
            return None
        reached = [e for e in group if e.share and e in stack and e.id not in self.cleared]
        if reached and self._try(reached[:1], "applied") is _Effect.FLIPS:
            flip = self._flip(reached[0], "applied")
            return flip and self._unless_shared(flip, reached)
        return self._within(stack, "applied")

    def _among_its_own(self, flip: Flip) -> Flip | None:
        """Where any failure counts, so would one that comes of a patch on the wrong base."""
        patch = flip.commit.change.patch("applied")
        if self.evidence.tester.parent_folders(self.wheels.old, patch):
            return self._transplanted(flip.commit)
        return flip

    def _lasts(self, flip: Flip, suspects: Sequence[PythonCommit]) -> bool:
        """False if later commits take it back."""
        place, paths = flip.commit.place, flip.commit.paths
        ordered = sorted(suspects, key=lambda each: each.place)
        later = [each for each in ordered if each.place > place and each.paths & paths]
        patches = [*flip.after.patches, *(each.change.patch("applied") for each in later)]
        then = self._wheel("applied", self.evidence.tester.fitting(self.wheels.old, patches))
        if then == flip.after or self._effect(then, towards_new=True) is not _Effect.NONE:
            return True
        self._clear([flip.commit], "applied")
        return False

    @property
    def _ways(self) -> tuple[How, ...]:
        """The one that cures comes first: there are many ways to fail alike, and one to pass."""
        if not self.wheels.new.is_release:
            return ("applied",)
        return ("applied", "reverted") if self._is_fix else ("reverted", "applied")

    @property
    def _ends(self) -> list[Revision]:
        """Those that have a wheel, the newer first."""
        return [end for end in (self.wheels.new, self.wheels.old) if end.is_release]

    def _clear(self, commits: Sequence[PythonCommit], how: How) -> None:
        """A commit may rest on earlier ones, so the newest wheel has the say."""
        if self._wheel(how) == self._ends[0]:
            self.cleared.update(each.id for each in commits)

    @property
    def _is_fix(self) -> bool:
        return self.wheels.direction == "fix"

    def _wheel(self, how: How, patches: Sequence[Patch] = ()) -> Revision:
        wheel = self.wheels.old if how == "applied" else self.wheels.new
        return replace(wheel, patches=tuple(patches))

    def _effect(self, revision: Revision, *, towards_new: bool) -> _Effect:
        if revision not in self.tried:
            if len(self.tried) >= MOST_TRIALS:
                raise _OutOfTrials
            self.tried[revision] = self._trial(revision)
        verdict = Verdict(self.tried[revision].verdict)
        if not verdict.conclusive:
            return _Effect.OTHER_FAILURE if verdict is Verdict.OTHER_FAILURE else _Effect.UNKNOWN
        as_new = (verdict is Verdict.PASSED) == self._is_fix
        return _Effect.FLIPS if as_new == towards_new else _Effect.NONE

    def _trial(self, revision: Revision) -> Step:
        """A first look, which for a steady bug is one run. Only a flip is then confirmed."""
        evidence, step = self.evidence, Step(revision.label, Verdict.PASSED.value, "")
        tally = evidence.tally(self.wheels.old if self._is_fix else self.wheels.new)
        missed = tally.passes / (max(1, tally.failures) + tally.passes)
        while step.verdict == Verdict.PASSED.value and missed**step.runs > _MISSED:
            seen = evidence.tester.test(revision, evidence.reference)
            if isinstance(seen, Untestable):
                return replace(step, verdict=Verdict.ERROR.value, reason=seen.reason)
            step = replace(
                step,
                verdict=evidence.verdict(seen).value,
                reason=seen.reason,
                runs=step.runs + 1,
                reproduced_runs=seen.reproduced_runs,
                seconds=round(step.seconds + seen.seconds, 2),
                run_id=seen.run_id,
            )
        return step

    def _try(self, commits: Sequence[PythonCommit], how: How) -> _Effect:
        patches = [each.change.patch(how) for each in commits]
        if len(self.evidence.tester.fitting(self._wheel(how), patches)) < len(patches):
            return _Effect.UNKNOWN
        return self._run(commits, how)

    def _run(self, stack: Sequence[PythonCommit], how: How) -> _Effect:
        """For commits that are known to fit, since to find that out costs as much as a run."""
        patches = [each.change.patch(how) for each in stack]
        return self._effect(self._wheel(how, patches), towards_new=how == "applied")

    def _confirmed(self, flip: Flip) -> Flip | None:
        pair = [flip.before, flip.after]
        try:
            found = search_line(self.evidence, Line(pair, pair))
        except SetupBroken:
            # A side that passed by luck looks like that. The healthy wheel tells which it is.
            if (healthy := self.wheels.new if self._is_fix else self.wheels.old).is_release:
                self.evidence.require_pass(healthy)
            return None
        holds = isinstance(found, Changed) and found.direction == self.wheels.direction
        return flip if holds else None

    def _flip(
        self, commit: PythonCommit, how: How, under: Sequence[PythonCommit] = ()
    ) -> Flip | None:
        patches = [each.change.patch(how) for each in (*under, commit)]
        pair = self._wheel(how, patches[:-1]), self._wheel(how, patches)
        before, after = pair if how == "applied" else pair[::-1]
        return self._confirmed(Flip(commit, how, before, after))

    def _alone(self, suspect: PythonCommit) -> Flip | None:
        for how in self._ways:
            effect = self._try([suspect], how)
            if effect is _Effect.FLIPS and (flip := self._flip(suspect, how)):
                return flip
            if effect is _Effect.NONE:
                self._clear([suspect], how)
        if suspect.id in self.cleared or suspect.share < _WORTH_A_TRANSPLANT:
            return None
        return self._transplanted(suspect)

    def _transplanted(self, suspect: PythonCommit) -> Flip | None:
        """With its folders as its parent had them, a commit applies whatever came between."""
        patch = suspect.change.patch("applied")
        for wheel in self._ends:
            if base := self.evidence.tester.parent_folders(wheel, patch):
                before, after = (replace(wheel, patches=p) for p in ((base,), (base, patch)))
                at_parent = self._effect(before, towards_new=False)
                if at_parent is _Effect.NONE:
                    return None
                if at_parent is _Effect.FLIPS:
                    at_commit = self._effect(after, towards_new=True)
                    if at_commit is _Effect.FLIPS:
                        return self._confirmed(Flip(suspect, "applied", before, after, True))
                    if at_commit is _Effect.NONE:
                        return None
        return None

    def _stack(self, group: Sequence[PythonCommit], how: How) -> list[PythonCommit]:
        """All that combine, in the order of history."""
        ordered = sorted(group, key=lambda each: each.place, reverse=how == "reverted")
        patches = self.evidence.tester.fitting(
            self._wheel(how), [e.change.patch(how) for e in ordered]
        )
        return [each for each in ordered if each.id in {patch.commit for patch in patches}]

    def _together(self, group: Sequence[PythonCommit], how: How) -> Flip | None:
        """Halves, if together they spoil the run."""
        stack = self._stack(group, how)
        effect = self._run(stack, how) if stack else _Effect.NONE
        if effect is _Effect.FLIPS:
            return self._within(stack, how)
        if effect is _Effect.NONE:
            self._clear(stack, how)
        elif len(stack) > 1:
            ranked, half = [each for each in group if each in stack], len(stack) // 2
            return self._together(ranked[:half], how) or self._together(ranked[half:], how)
        return None

    def _within(self, stack: Sequence[PythonCommit], how: How) -> Flip | None:
        low, high = 0, len(stack)
        while high - low > 1:
            middle = (low + high) // 2
            if self._run(stack[:middle], how) is _Effect.FLIPS:
                high = middle
            else:
                low = middle
        commit = stack[low]
        if self._try([commit], how) is _Effect.FLIPS:
            return self._flip(commit, how)
        return self._flip(commit, how, stack[:low])

    def _unless_shared(self, flip: Flip, reached: Sequence[PythonCommit]) -> Flip | None:
        """Of commits that each suffice, the first made the change; of those it needs, the last."""
        if flip.how == "applied":
            earlier = [each for each in reached if each.place < flip.commit.place]
            if flip.before.patches or not earlier:
                return flip
            return self._together(earlier, "applied") or flip
        later = [each for each in reached if each.place > flip.commit.place]
        for each in sorted(later, key=lambda commit: -commit.place):
            effect = _Effect.NONE if each.id in self.cleared else self._try([each], "reverted")
            if effect is _Effect.FLIPS:
                return self._flip(each, "reverted")
            if effect is _Effect.OTHER_FAILURE:
                return None
        return flip
