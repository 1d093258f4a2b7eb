"""What the commits since a release do to a bug, as far as that release's wheel can tell."""

from __future__ import annotations

from dataclasses import dataclass

from tvmrepro.records.findings import Bisection


@dataclass(frozen=True)
class Unreleased(Bisection):
    """Its `old` is the release. Its `new` is a commit that was never run, and may fail or pass.

    It is stored beside the bisection, since a bug can regress in a release and be fixed after it.
    """

    fails: bool = True
    """On the release."""
    on_main: bool = False
    """Whether `new` is on the main branch."""
    tried: tuple[str, ...] = ()
    """The commits that went on the wheel whole, and left its verdict as it was."""
    compiled: tuple[str, ...] = ()
    unfit: tuple[str, ...] = ()
    """Those that change only Python, and of which no run tells. Empty beside a `likely` one."""

    @property
    def tip(self) -> str:
        commit = (self.new or "")[:10]
        return f"main ({commit})" if self.on_main else commit

    @property
    def headline(self) -> str:
        """Of one that has a `likely` commit."""
        where = "on main" if self.on_main else f"after TVM {self.old}"
        return f"Likely {'fixed' if self.fails else 'broken'} {where}"

    @property
    def not_run(self) -> str:
        return f"{'Main' if self.on_main else self.tip} itself was not run."

    @property
    def summary(self) -> str:
        if self.likely:
            return f"{self.headline}, by {self.likely.commit.id[:10]}. {self.not_run}"
        tried, untried = len(self.tried), len(self.compiled) + len(self.unfit)
        if not tried + untried:
            return f"No commit from TVM {self.old} to {self.tip} changes TVM's code. {self.not_run}"
        still = "still fails" if self.fails else "still passes"
        said = [
            f"TVM's code changes in {_commits(tried + untried)} from {self.old} to {self.tip}.",
            f"On the {self.old} wheel it {still} with the diffs of {tried}." if tried else "",
            f"{_commits(untried)} could not be tried{self._why_untried}." if untried else "",
            self.not_run,
        ]
        return " ".join(filter(None, said))

    @property
    def _why_untried(self) -> str:
        build = "for lack of a build"
        unfit = "for a conflict with that wheel, or a run that ended in another way"
        if self.compiled and self.unfit:
            return f": {len(self.compiled)} {build} and {len(self.unfit)} {unfit}"
        return f", {build if self.compiled else unfit}"


def _commits(count: int) -> str:
    return f"{count} commit{'s' * (count != 1)}"
