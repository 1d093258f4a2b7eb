"""Run records: one folder for each run, with its script, environment and log."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from pathlib import Path

import msgspec

from tvmrepro.errors import HasReason, StoreError, TvmreproError, UsageError
from tvmrepro.install.model import Identity
from tvmrepro.markdown.secrets import Secrets
from tvmrepro.recipe.model import Recipe, parse_recipe
from tvmrepro.recipe.model_flags import with_sizes_fixed
from tvmrepro.recipe.subject import (
    NO_EXTRAS,
    Extras,
    Subject,
    beside_model,
    key_of_text,
    subject_of,
)
from tvmrepro.records.hiding import known_secrets, without_secrets
from tvmrepro.store import files, home
from tvmrepro.text import HIDDEN
from tvmrepro.verdict.model import Failure, Verdict

FORMAT = 3
FILES = "files"


class Requester(str, Enum):
    """What a run was made for."""

    RUN = "run"
    CHECK = "check"
    BISECT = "bisect"
    BISECT_PATCHES = "bisect-patches"
    VERIFY = "verify"
    DIAGNOSE = "diagnose"
    FOLLOW_UP = "diagnose-releases"
    REDUCE = "reduce"
    REPORT = "report"
    TRIAGE = "triage"
    TRIAGE_BASELINE = "triage-baseline"
    HUNT = "hunt"

    __str__, __repr__ = str.__str__, str.__repr__

    @property
    def surveys(self) -> bool:
        """Whether its runs count towards a script's status on a TVM.

        The others are repeats of a run that failed, or are made to try a change.
        """
        return self in (
            Requester.RUN,
            Requester.CHECK,
            Requester.BISECT,
            Requester.FOLLOW_UP,
            Requester.TRIAGE,
            Requester.REPORT,
            Requester.HUNT,
        )

    @property
    def follows_up(self) -> bool:
        """Whether it goes on from earlier runs, and so stays confined if the last one was."""
        return self in (Requester.DIAGNOSE, Requester.REDUCE, Requester.BISECT, Requester.VERIFY)


@dataclass(frozen=True)
class TestVerdict:
    id: str
    """pytest's node id, from the file's name on."""
    verdict: Verdict
    reason: str
    failed: bool = False
    """Whether it ended in an error, as a test that is skipped does not."""


@dataclass(frozen=True)
class Machine:
    """A cluster's worker. A draft takes all of this out of what the run said."""

    name: str
    host: str = ""
    user: str = ""
    home: str = ""
    cache: str = ""
    guest: str = ""
    address: str = ""

    @property
    def site(self) -> str:
        """Shared by workers that have the same builds, and by one that is started again."""
        return f"{self.host} ({self.address}, {self.cache})"


@dataclass(frozen=True)
class Run(HasReason):
    """One recipe on one install and device, however often it was repeated."""

    id: str
    time: str
    recipe: str
    script_hash: str
    """Names the script as its author wrote it, before any porting."""
    tvm: Identity
    device: str
    verdict: Verdict
    reason: str
    failure: Failure | None = None
    runs: int = 0
    reproduced_runs: int = 0
    seconds: float = 0.0
    timeout: float = 0.0
    memory: int = 0
    path: str | None = None
    own_device: bool = False
    rewrites: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    """The machine, and the target and device as the script got them."""
    origin: Requester = Requester.RUN
    batch: str = ""
    """Shared by the runs of one matrix."""
    python: str | None = None
    """The interpreter that ran it."""
    format: int = FORMAT
    extras: Extras = NO_EXTRAS
    start: str | None = None
    """The folder that it was started in."""
    subject_key: str = ""
    files_read: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each file of the user's that it was seen to open."""
    judge: int = 1
    warnings: tuple[str, ...] = ()
    tests: tuple[TestVerdict, ...] = ()
    port: bool = True
    """Whether porting was allowed."""
    placement_key: str = ""
    """Differs when a remote device's target or compiler does."""
    confined: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Those that its script, extras or test ids hold. These are stored as given, so that it can be
    run again, and this tells a draft what to take out of them."""
    worker: Machine | None = None
    """Where it ran, if not here."""
    rule: str = ""
    """The judge's rule that gave the verdict."""
    forked: bool = False
    """Whether its executions were forks of one process, and so not independent."""
    hint: str = ""
    """The next step, with which `reason` ends."""
    advice: str = ""
    """What `reason` says of tvmrepro's flags, where the script could not start."""

    @property
    def preamble(self) -> str:
        """What `reason` says of the failure before it quotes it."""
        return self.reason.partition(self.failure.message)[0].rstrip(": .") if self.failure else ""

    @property
    def cause(self) -> str:
        """`reason` without the hint or the advice, for one who does not use tvmrepro."""
        return self.explanation.removesuffix(f"; {self.advice}")

    @property
    def asked_device(self) -> str:
        """It differs from `device` when the script failed before it got there."""
        return self.environment.get("asked_device", self.device)

    @property
    def kernels(self) -> dict[str, str] | None:
        """With no GPU: what compiled its CUDA kernels, and for which architecture. None ran."""
        facts = self.environment
        compiler = facts.get("cuda_compiler")
        return {"compiler": compiler, "arch": facts.get("cuda_arch", "")} if compiler else None

    def document(self, *, full: bool = False) -> dict[str, object]:
        """One of the `results` that `--json` prints. `history ID` prints the `full` one."""
        tvm, hide = self.tvm, Secrets(self.secrets).hide

        def given(value: str) -> str:
            return HIDDEN if value in self.secrets else hide(value)

        plain = (
            "id",
            "time",
            "recipe",
            "device",
            "own_device",
            "reason",
            "rule",
            "runs",
            "reproduced_runs",
        )
        return {key: getattr(self, key) for key in plain} | {
            "verdict": self.verdict.value,
            "seconds": self.seconds,
            "tvm": {
                "version": tvm.version,
                "commit": tvm.commit,
                "kind": tvm.kind,
                "label": tvm.label,
                "release": tvm.release,
                "modified": not tvm.is_stock,
                "patches": [patch.document() for patch in tvm.patches],
            },
            "failure": asdict(self.failure) if self.failure else None,
            "rewrites": self.rewrites,
            "warnings": self.warnings,
            "tests": [
                vars(test) | {"id": hide(test.id), "verdict": test.verdict.value}
                for test in self.tests
            ],
            "ran_on": self.environment.get("ran_on"),
            "asked_device": self.asked_device,
            "server_tvm": self.environment.get("server_tvm"),
            "args": tuple(map(given, self.extras.arguments)),
            "env": {name: given(value) for name, value in self.extras.variables.items()},
            "with": tuple(map(given, self.extras.packages)),
            "fixed_shapes": self.extras.fixed_shapes,
            "pipeline": self.extras.pipeline or None,
            "kernels": self.kernels,
            "confined": self.confined,
            "forked": self.forked,
            "worker": self.worker and {"name": self.worker.name, "host": self.worker.host},
            **({"environment": self.environment} if full else {}),
        }


def folder_of(run: Run) -> Path:
    return _folder() / run.id


def _folder() -> Path:
    return home.data() / "runs"


def save(run: Run, *, script: str, executed: str, log: str, written: Path | None = None) -> Run:
    """Gives the run as stored, without secrets. The folder `written` is moved into the record."""
    if values := known_secrets(run.extras):
        extras = run.extras
        given = [*extras.arguments, *extras.variables.values(), *extras.packages]
        kept = [script, run.recipe, *given, *run.environment.values(), *(t.id for t in run.tests)]
        secrets = Secrets(values)
        # As they are spelled there, so that the record tells nothing that it did not already.
        held = (*secrets.held_by("\n".join(kept)), *(each for each in values if each in given))
        run = replace(without_secrets(run, values), secrets=tuple(dict.fromkeys(held)))
        log = secrets.hide(log)
    target = folder_of(run)
    try:
        files.write_atomically(target / "script.py", script.encode(), private=True)
        if executed != script:
            files.write_atomically(target / "ported.py", executed.encode(), private=True)
        files.write_atomically(target / "log.txt", log.encode(errors="replace"), private=True)
        if written is not None and written.is_dir():
            with suppress(OSError):
                shutil.move(written, target / FILES)
        # Last, because a folder without it is not a record.
        files.write_record(target / "run.json", run)
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise
    return run


def find_run(run_id: str | None = None) -> Run:
    """The run with this id, or with the only id that starts or ends so. By default, the last."""
    if run_id is None:
        return last()
    found = [known for known in _ids() if known.startswith(run_id) or known.endswith(run_id)]
    if len(found) != 1:
        count = f"{len(found)} stored runs match" if found else "No stored run has"
        raise UsageError(f"{count} the id {run_id!r}.", "`tvmrepro history` lists the ids")
    return read(found[0])


def history(damaged: Callable[[StoreError], None] = lambda _: None) -> Iterator[Run]:
    """Stored runs, newest first. Those that cannot be read go to `damaged`."""
    for run_id in _ids():
        try:
            yield read(run_id)
        except StoreError as error:
            damaged(error)


def last() -> Run:
    """The user's last `run`; of a matrix, the last that reproduced, if any did."""
    batch: list[Run] = []
    fallback = None
    for run_id in _ids():
        try:
            run = read(run_id)
        except StoreError:
            if batch:
                continue
            raise
        fallback = fallback or (None if run.origin is Requester.FOLLOW_UP else run)
        if run.origin is Requester.RUN:
            if batch and run.batch != batch[0].batch:
                break
            batch.append(run)
    if fallback is None:
        raise UsageError("There is no stored run yet.", "make one: `tvmrepro run RECIPE`")
    reproduced = (run for run in batch if run.verdict is Verdict.REPRODUCED)
    return next(reproduced, batch[0] if batch else fallback)


def recipe_of(run: Run) -> Recipe:
    """The recipe as it was when it ran."""
    return parse_recipe(_part(run, "script.py"), run.recipe, Path(run.path) if run.path else None)


def subject_as_run(run: Run) -> Subject:
    """The recipe as it was, with its extras, among its files as they are now."""
    return subject_of(recipe_of(run), run.extras, Path(run.start) if run.start else None)


def subject_as_printed(run: Run) -> Subject:
    """The same for `executed_script`, which loads a model as any script loads a file."""
    subject = subject_as_run(run)
    return beside_model(subject, executed_script(run)) if subject.model else subject


def written_files(run: Run) -> Path | None:
    """The folder that keeps what the script wrote, if it wrote anything."""
    kept = folder_of(run) / FILES
    return kept if kept.is_dir() else None


def executed_script(run: Run) -> str:
    """The text that ran: the recipe after porting. For a model, a plain script like its check."""
    return _part(run, "ported.py" if (folder_of(run) / "ported.py").exists() else "script.py")


def log_of(run: Run) -> str:
    return _part(run, "log.txt")


def _part(run: Run, name: str) -> str:
    try:
        return (folder_of(run) / name).read_bytes().decode(errors="replace")
    except OSError as error:
        raise StoreError(
            f"The record {folder_of(run)} is corrupt: {name}: {error.strerror}.",
            f"run {run.recipe} again; other records are not affected",
        ) from error


def _ids() -> list[str]:
    return sorted((path.parent.name for path in _folder().glob("*/run.json")), reverse=True)


def read(run_id: str) -> Run:
    return files.read_record(_folder() / run_id / "run.json", Run, FORMAT, _upgraded)


def _upgraded(table: files.Table, version: int) -> files.Table:
    table = with_sizes_fixed(_with_parts_of_reason(table)) | {"format": FORMAT}
    if version == 1:  # It noted only its script, which is then taken for its whole subject.
        with suppress(TvmreproError):
            return table | {"subject_key": key_of_text(recipe_of(msgspec.convert(table, Run)))}
    return table


def _with_parts_of_reason(table: files.Table) -> files.Table:
    """Before format 3, `hint` and `advice` were only in `reason`."""
    reason, verdict = str(table.get("reason")), table.get("verdict")
    # A conclusive run has no hint, and may quote a script that says "hint: ".
    if verdict not in (Verdict.REPRODUCED, Verdict.PASSED) and "\nhint: " in reason:
        return table | {"hint": reason.rpartition("\nhint: ")[2]}
    never_started = verdict == Verdict.NOT_APPLICABLE and table.get("failure") is None
    advice = re.search(r"; (?!.*`;)(.*)\Z", reason) if never_started else None
    return table | {"advice": advice[1] if advice else ""}
