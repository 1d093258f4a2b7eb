"""What a draft is made from: one run, and all else that is known of its script."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from tvmrepro.execute.devices import parse_device
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_flags import names_model
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.findings import Bisection, Diagnosis, Reduction
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import (
    ReleaseResult,
    RunCount,
    Standing,
)
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verdict.refusals import MissingFeature, missing_feature


@dataclass(frozen=True)
class Evidence:
    run: Run
    recipe: Recipe
    script: str
    """The text that ran."""
    log: str
    tallies: tuple[RunCount, ...] = ()
    bisection: Bisection | None = None
    diagnosis: Diagnosis | None = None
    reduction: Reduction | None = None
    warnings: tuple[str, ...] = ()
    fix: Bisection | None = None
    """The bisection, if it found where this run's failure ends."""
    cause: Bisection | None = None
    """The bisection, if it is of the last change between releases."""
    open_on: Run | None = None
    """The failure on the last release that was tried, unless something shows it to be fixed."""
    main: Unreleased | None = None
    """What main's commits do to that failure."""
    comment: bool = False
    reply: bool = False
    """Whether the comment answers someone else's report, and so can leave nothing to fill in."""
    standing: Standing = field(default_factory=Standing)
    healthy: Run | None = None
    """A run on the newest release that passes, where others fail."""
    without_rpc: ReleaseResult | None = None
    """How a failure over RPC shows on this machine's own device. None if that was not tried."""
    files: tuple[str, ...] = ()
    """The user's own, which the script read."""
    missing: tuple[str, ...] = ()
    """Files that the script wanted and did not find."""
    other: Run | None = None
    """The run on a later release whose other failure hides whether this one is fixed."""
    known: tuple[KnownBug, ...] = ()
    whole: Run | None = None
    """The run as it is stored, where all the rest is retold of its reduced model."""
    feature: MissingFeature | None = None
    """What TVM lacks, if that is all that the failure is."""

    @property
    def stored_run(self) -> Run:
        """Never to be quoted."""
        return self.whole or self.run

    @property
    def has_result(self) -> bool:
        return has_result(self.run) or self.feature is not None

    @property
    def shows_script(self) -> bool:
        """Whether a draft prints it. A comment asks for missing files instead."""
        return self.has_result and not (self.comment and self.missing)

    @property
    def is_model(self) -> bool:
        return names_model(self.recipe.path)

    @property
    def kept_values(self) -> list[str]:
        """A warning for whoever publishes the reduced script, if it needs one."""
        names = ", ".join(self.reduction.kept_values) if self.reduction else ""
        return [f"The reduced script holds your model's own values of {names}."] if names else []

    @property
    def over_rpc(self) -> bool:
        """Whether it failed with RPC in play."""
        link = parse_device(self.run.device).link
        return self.has_result and self.run.failure is not None and link is not None

    @property
    def alone(self) -> Subject:
        """The subject as a reader would have it, without the user's files."""
        return Subject(self.recipe, self.run.extras)

    @property
    def as_described(self) -> bool:
        """Whether the recipe's title, link and findings are about this run's outcome."""
        return self.run.verdict.conclusive or self.feature is not None

    @property
    def is_wrong_elsewhere(self) -> bool:
        """Whether the values that the report calls wrong are right, and others are not."""
        return self.run.rule.endswith("wrong-elsewhere")

    @property
    def is_refused_now(self) -> bool:
        """Whether TVM says that it lacks a feature, where the report tells of another failure."""
        run = self.run
        is_tvms = run.failure is not None and run.rule.endswith("another-bug")
        return bool(is_tvms and run.failure and missing_feature(run.failure))

    def is_same_bug(
        self,
        verdict: Verdict,
        failure: Failure | None,
        strictness: Strictness = Strictness.ONE_SCRIPT,
    ) -> bool:
        recorded = self.run.failure
        if self.run.verdict.conclusive and (self.recipe.header.signature or recorded is None):
            return verdict is Verdict.REPRODUCED
        if recorded is None or failure is None:
            return False
        return same_failure(recorded, failure, strictness)

    def shows_the_bug(self, run: Run) -> bool:
        """A comment is about the reported bug, whatever its own run showed."""
        if self.comment and not self.as_described:
            return run.verdict is Verdict.REPRODUCED
        return self.is_same_bug(run.verdict, run.failure)


def local_kind(run: Run) -> str:
    """The device that stands for the run's, without RPC."""
    return run.environment.get("device_kind", "cpu")


def has_result(run: Run) -> bool:
    if run.verdict in (Verdict.NOT_APPLICABLE, Verdict.ERROR):
        return False
    return run.verdict is Verdict.PASSED or run.failure is not None


def with_refusal(run: Run) -> Run:
    """A model that TVM does not support has no failure on record, and a draft needs one."""
    if run.failure or run.verdict is not Verdict.NOT_APPLICABLE or not _is_of_model(run):
        return run
    refusal = Failure("exception", run.cause.partition("\n")[0].rstrip("."))
    return replace(run, failure=refusal) if missing_feature(refusal) else run


def feature_of(run: Run) -> MissingFeature | None:
    """Of a run that is `with_refusal`. Another package's refusal is no request to TVM."""
    refused = run.verdict is Verdict.NOT_APPLICABLE and _is_of_model(run)
    if run.failure is None or run.failure.kind != "exception":
        return None
    return missing_feature(run.failure) if refused or run.verdict is Verdict.REPRODUCED else None


def _is_of_model(run: Run) -> bool:
    return run.path is not None and names_model(Path(run.path))
