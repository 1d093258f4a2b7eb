"""The most that `bisect`, `diagnose` and `reduce` found out about a script, kept for `report`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from packaging.version import InvalidVersion, Version

from tvmrepro.errors import StoreError, from_os_error
from tvmrepro.git.model import CommitInfo
from tvmrepro.install.revision import How, Revision
from tvmrepro.recipe.subject import NO_EXTRAS, Subject
from tvmrepro.records.blockers import Attempt, Blocker
from tvmrepro.records.hiding import without_secrets
from tvmrepro.records.index import runs_of
from tvmrepro.records.reuse import unchanged
from tvmrepro.records.runs import Run
from tvmrepro.store import files, home
from tvmrepro.store.locks import Lock
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure, Verdict

FORMAT = 4

_COMMIT_ID = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")


def stored_revision(name: str) -> Revision:
    """Findings and their JSON spell a revision as its full commit id, or else as a version."""
    return Revision("commit" if _COMMIT_ID.fullmatch(name) else "release", name)


@dataclass(frozen=True)
class Topic:
    """What a finding is about. Its script's hash, under which it is filed, names only the text."""

    subject_key: str
    device: str
    failure: Failure | None = None
    """Which bug, where one showed and the script has no signature to say so."""
    files_read: dict[str, str] = field(default_factory=dict)


def topic_of(
    subject: Subject, device: str, failure: Failure | None, files_read: Iterable[str] = ()
) -> Topic:
    read = {path: files.fingerprint_file(path) for path in files_read}
    bug = None if subject.recipe.header.signature else failure
    return Topic(subject.key, device, bug, read)


@dataclass(frozen=True)
class Step:
    """All that a bisection saw at one revision."""

    revision: str
    """A version, or a full commit id."""
    verdict: str
    reason: str
    runs: int = 0
    reproduced_runs: int = 0
    built: bool = False
    """Whether it took a build."""
    seconds: float = 0.0
    run_id: str | None = None

    @property
    def label(self) -> str:
        return stored_revision(self.revision).label


@dataclass(frozen=True)
class Likely:
    """A commit whose diff flips the verdict on a wheel. It and its parent were not run."""

    commit: CommitInfo
    tvm: str
    how: How
    shown: str

    def document(self) -> dict[str, object]:
        about = {"subject": self.commit.subject, "pull_request": self.commit.pull_request}
        return vars(self) | about | {"commit": self.commit.id}


@dataclass(frozen=True)
class Bisection:
    recipe: str
    device: str
    outcome: Literal["found", "range", "no-change", "inconclusive"]
    reason: str
    direction: Literal["regression", "fix"] | None = None
    old: str | None = None
    new: str | None = None
    """With `old`, the tightest pair that was run: versions, or full commit ids."""
    culprit: CommitInfo | None = None
    candidates: tuple[str, ...] = ()
    confidence: float | None = None
    builds: int = 0
    steps: tuple[Step, ...] = ()
    format: int = FORMAT
    topic: Topic | None = None
    likely: Likely | None = None
    trials: tuple[Step, ...] = ()
    """The wheels with patches that were run, each by its label."""

    @property
    def commit(self) -> CommitInfo | None:
        """The culprit, or else the likely one."""
        return self.culprit or (self.likely.commit if self.likely else None)

    def document(self) -> dict[str, object]:
        document = asdict(self)
        del document["format"], document["topic"]
        commit, likely = document["culprit"], self.likely and self.likely.document()
        return document | {"culprit": commit and commit["id"], "commit": commit, "likely": likely}


@dataclass(frozen=True)
class Operator:
    """The node of a model at which TVM first goes wrong."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} ({self.name})"


Fault = Literal["frontend", "later", "undecided"]


@dataclass(frozen=True)
class NodeFacts:
    """What is known of an `Operator`."""

    place: int
    """Among the model's nodes, from 0."""
    fault: Fault
    attributes: dict[str, str] = field(default_factory=dict)
    inputs: tuple[tuple[str, str], ...] = ()
    """Each one's name, and its type and shape."""
    together_with: tuple[Operator, ...] = ()
    """The nodes without which it does not fail."""
    reference: str = ""
    difference: str = ""
    """`shape`, `type`, `values` or `count`, for a wrong result."""
    worst: tuple[tuple[str, str, str], ...] = ()
    """A place in its output, TVM's value there, and the reference's."""
    relax: tuple[str, ...] = ()
    """What the frontend makes of it."""
    errors: tuple[float, ...] = ()
    """Of each node of the whole model, relative to its largest value."""
    excuse: str = ""
    """Why its difference may be no bug, as where the result is not specified."""


@dataclass(frozen=True)
class Rule:
    """One of the rules by which dlight's `ApplyDefaultSchedule` schedules a PrimFunc."""

    name: str
    family: str
    """`gpu`, `cpu` or `adreno`. Empty for a rule that is not TVM's."""
    function: str
    at_fault: bool
    """False when all that is known is that the failure goes away without it."""

    def __str__(self) -> str:
        return f"{self.family}.{self.name}" if self.family else self.name


@dataclass(frozen=True)
class Workaround:
    """A change to the script, or for a model a whole script, that was run and passed."""

    text: str
    code: str


@dataclass(frozen=True)
class Diagnosis:
    tvm: str
    """The install's label."""
    stage: Literal["parse", "compile", "run"]
    evidence: str
    culprit: str | None = None
    """A pass that is proven guilty."""
    suspects: tuple[str, ...] = ()
    """Passes whose absence cures the failure."""
    diff: str = ""
    frames: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    runs: int = 0
    reproduced_runs: int = 0
    format: int = FORMAT
    topic: Topic | None = None
    operator: Operator | None = None
    workaround: Workaround | None = None
    watched: bool = False
    """Whether a pass that is to blame could have been found."""
    complaint: str = ""
    """What TVM's checker says of the IR that the culprit made."""
    node: NodeFacts | None = None
    blockers: tuple[Blocker, ...] = ()
    """The first is the one that `operator` and `node` tell of."""
    node_count: int = 0
    working_nodes: int = 0
    """Those that were tried, and have no part in a blocker."""
    attempts: tuple[Attempt, ...] | None = None
    """None unless a script was sought as the `workaround`. Such a one names the model's files."""
    at_inputs: bool = False
    """As its first blocker is. No operator is blamed then."""
    rule: Rule | None = None

    @property
    def guilty(self) -> str | None:
        """The rule that is proven guilty, or else the pass."""
        return f"dlight rule {self.rule}" if self.rule and self.rule.at_fault else self.culprit


@dataclass(frozen=True)
class Reduction:
    tvm: str
    """The install's label."""
    script: str
    original_lines: int
    control: str | None = None
    """The label of a TVM on which the script passes."""
    warnings: tuple[str, ...] = ()
    format: int = FORMAT
    topic: Topic | None = None
    finished: bool = True
    """False when the time limit ended it."""
    original_nodes: int = 0
    """Zero unless it was a model that was reduced."""
    operators: tuple[str, ...] = ()
    kept_values: tuple[str, ...] = ()
    """The tensors that still hold values of the user's."""
    failure: Failure | None = None
    """How a reduced model's script fails. The whole model's failure quotes its names and values."""

    @property
    def origin(self) -> str:
        """What it was reduced from, in words."""
        if self.original_nodes:
            return f"a model of {self.original_nodes} node{'s' * (self.original_nodes > 1)}"
        return f"a script of {self.original_lines} lines"


_Stored = Bisection | Diagnosis | Reduction
F = TypeVar("F", bound=_Stored)
G = TypeVar("G", Diagnosis, Reduction)


def save(script_hash: str, finding: F, topic: Topic | None = None, *, since: str = "") -> bool:
    """Store it, unless a stronger finding on the same topic is there. Says whether it did.

    `script_hash` is the recipe's `hash`, before any porting. A bisection whose runs all have ids
    before `since` has been reset, and gives way.
    """
    path = _path(script_hash, type(finding))
    try:
        lock = Lock(path)
    except OSError as error:
        raise from_os_error(error) from error
    with lock.acquire():
        with suppress(StoreError):  # A damaged finding gives way too.
            stored = topic and load(script_hash, type(finding))
            if topic and stored and _shares(stored, topic) and _outranks(stored, finding, since):
                return False
        files.write_record(path, without_secrets(replace(finding, format=FORMAT, topic=topic)))
    return True


def is_about(finding: _Stored, run: Run) -> bool:
    """Whether both have one subject."""
    topic = finding.topic
    if topic is None:
        return False
    return topic.subject_key == run.subject_key and all(
        run.files_read.get(path, then) == then for path, then in topic.files_read.items()
    )


def _shares(stored: _Stored, topic: Topic) -> bool:
    old = stored.topic
    return (
        old is not None
        and (old.subject_key, old.device) == (topic.subject_key, topic.device)
        and unchanged(old.files_read)
        and (
            not (old.failure and topic.failure)
            or same_failure(old.failure, topic.failure, Strictness.ONE_SCRIPT)
        )
    )


def _outranks(stored: _Stored, new: _Stored, since: str) -> bool:
    match stored, new:
        case Bisection(), Bisection() if type(new) is Bisection:  # Of main, the newest stands.
            reset = max((step.run_id or "" for step in stored.steps), default="") < since
            return not reset and not _refutes(new, stored) and _is_tighter(stored, new)
        case Diagnosis(), Diagnosis():
            return _proof(stored) > _proof(new)
        case Reduction(), Reduction():
            if stored.operators or new.operators:  # A script may be short, and load its model.
                return not new.operators or 0 < len(stored.operators) < len(new.operators)
            saved = len(stored.script.splitlines()) - len(new.script.splitlines())
            gains = (saved, new.finished - stored.finished)
            return max(gains) <= 0 and min(gains) < 0
    return False


def _proof(found: Diagnosis) -> tuple[int, bool]:
    proven = found.culprit or found.operator or found.at_inputs
    return 2 if proven else bool(found.suspects or found.rule), bool(found.rule)


def _refutes(new: Bisection, stored: Bisection) -> bool:
    """Whether it saw something else at one of the two revisions that `stored` rests on."""
    then = {s.revision: s.verdict for s in stored.steps if s.revision in (stored.old, stored.new)}
    return any(s.runs and then.get(s.revision, s.verdict) != s.verdict for s in new.steps)


def _is_tighter(first: Bisection, second: Bisection) -> bool:
    order = ("inconclusive", "no-change", "range", "found")
    ranks = [
        (order.index(b.outcome), bool(b.candidates), -len(b.candidates), bool(b.likely))
        for b in (first, second)
    ]
    if ranks[0] != ranks[1] or first.outcome != "range" or first.candidates:
        return ranks[0] > ranks[1]
    try:
        inner, outer = ([Version(end or "") for end in (b.old, b.new)] for b in (first, second))
    except InvalidVersion:
        return False
    return inner != outer and outer[0] <= inner[0] and inner[1] <= outer[1]


def forget(script_hash: str, kind: type[F]) -> None:
    _path(script_hash, kind).unlink(missing_ok=True)


def bisection_for(script_hash: str) -> Bisection | None:
    return load(script_hash, Bisection)


def diagnosis_for(script_hash: str) -> Diagnosis | None:
    return load(script_hash, Diagnosis)


def reduction_for(script_hash: str) -> Reduction | None:
    return load(script_hash, Reduction)


def finding_of(run: Run, kind: type[G]) -> G | None:
    """The one that was made for the run's own subject, TVM and device, if it can be read."""
    with suppress(StoreError):
        found = load(run.script_hash, kind)
        if found and found.topic and is_about(found, run):
            same = (found.tvm, found.topic.device) == (run.tvm.label, run.asked_device)
            return found if same else None
    return None


def load(script_hash: str, kind: type[F]) -> F | None:
    """One with no topic, as in format 1, is about the first run that had only the script's text."""
    path = _path(script_hash, kind)
    if not path.exists():
        return None
    upgrade = partial(_relabelled, script_hash)
    found = replace(files.read_record(path, kind, FORMAT, upgrade), format=FORMAT)
    for run in () if found.topic else reversed(runs_of(script_hash)):
        if run.extras == NO_EXTRAS and not any(run.files_read.values()):
            device = found.device if isinstance(found, Bisection) else run.asked_device
            return replace(found, topic=Topic(run.subject_key, device))
    return found


def _relabelled(script_hash: str, table: files.Table, _: int) -> files.Table:
    """Before format 4, any wheel or environment went by its version. Its runs tell which it was."""
    found = {}
    old = [run for run in runs_of(script_hash) if run.tvm.distribution is None]
    for key, verdict in (("tvm", Verdict.REPRODUCED), ("control", Verdict.PASSED)):
        named = (r for r in old if (r.verdict, r.tvm.former_label) == (verdict, table.get(key)))
        # A run that is not a survey was made to find something, and so is likelier this finding's.
        if run := min(named, key=lambda run: run.origin.surveys, default=None):
            found[key] = run.tvm.label
    return table | found


def _path(script_hash: str, kind: type) -> Path:
    return home.data() / "findings" / script_hash / f"{kind.__name__.lower()}.json"
