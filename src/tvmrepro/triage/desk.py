"""The cases of one call: who is whose duplicate, and what each leaves in its folder."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice

from tvmrepro.errors import StoreError, with_hint
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.github.address import parse_issue
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.marking import marked
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import is_model
from tvmrepro.records.clues import known_bugs
from tvmrepro.records.runs import log_of
from tvmrepro.report.questions import reply_without_a_run
from tvmrepro.report.standing import representative_run, standing_of
from tvmrepro.settings import Settings
from tvmrepro.text import encode_script
from tvmrepro.triage.casework import StepName, Worked
from tvmrepro.triage.folder import ATTACHMENTS, INDEX, OwnFolder
from tvmrepro.triage.job import Job, Terms
from tvmrepro.triage.pages import LOG, REDUCED, REPLY, SCRIPT, Page
from tvmrepro.triage.result import Triaged, decide, finding_of, per_release
from tvmrepro.triage.sources import CaseSource
from tvmrepro.triage.steps import OUT_OF_TIME, due
from tvmrepro.verdict.duplicates import group, shared_evidence

_WITNESSES = 8
_SHOWN: tuple[StepName, ...] = ("diagnose", "bisect", "build", "reduce", "reply")


@dataclass
class Entry:
    source: CaseSource
    folder: OwnFolder
    job: Job | None = None
    worked: Worked = field(default_factory=Worked)
    lacks_script: bool = False
    link: str = ""
    """Its issue, where it has no recipe to say so."""
    unread: bool = False
    """Whether it could not be had this time, so that its folder is left as it is."""
    kin: Sequence[Entry] = field(default=(), repr=False, compare=False)
    """Its group, itself included."""

    @property
    def name(self) -> str:
        return self.folder.path.name


def regroup(entries: Sequence[Entry]) -> None:
    for indexes in group([entry.worked.clues for entry in entries]):
        members = [entries[index] for index in indexes]
        for entry in members:
            entry.kin = members


def triaged(entry: Entry, terms: Terms) -> Triaged:
    worked, job, clues = entry.worked, entry.job, entry.worked.clues
    decision = decide(job, worked, terms)
    others = [each for each in entry.kin if each is not entry]
    shared = (shared_evidence(each.worked.clues, clues) for each in islice(others, _WITNESSES))
    known = known_bugs(clues, terms.settings) if worked.failed else _from_its_issue(entry)
    documents = {step: attempt.document for step, attempt in worked.attempts.items()}
    bisections = (x for x in worked.attempts.values() if x.bisection is worked.bisection)
    warnings = [*(job.warnings if job else ()), *(documents.get("reply") or {}).get("warnings", ())]
    if worked.settled and worked.obstacle:
        warnings.append(with_hint(worked.obstacle.cause, worked.obstacle.hint))
    own = (
        x
        for step, x in worked.attempts.items()
        if step in _SHOWN and not _left_to_twin(step, worked, terms)
    )
    left_out = dict(_left_out(worked, terms))
    return Triaged(
        source=entry.source.label,
        status=decision.status,
        reason=decision.reason,
        hint=decision.hint,
        folder=entry.folder.path,
        title=worked.recipe.header.title if worked.recipe else "",
        finding=finding_of(worked),
        duplicates=tuple(each.source.label for each in others),
        known=tuple(known),
        evidence=next(filter(None, shared), ()),
        results=per_release(worked.runs),
        bisect=next(bisections).document if worked.bisection else None,
        diagnose=documents.get("diagnose"),
        reduce=documents.get("reduce"),
        left_out=left_out,
        warnings=tuple(dict.fromkeys(warnings)),
        cut_short=worked.cut_short or any(each.timed_out for each in own),
    )


def _from_its_issue(entry: Entry) -> list[KnownBug]:
    """A report that shows nothing by itself may have a recipe already."""
    recipe = entry.worked.recipe
    issue = parse_issue((recipe.header.link if recipe else entry.link).lower())
    return [
        KnownBug(each.name, each.header.title, each.header.link, ("the issue",), each.header.fixed)
        for each in (_bundled() if issue else ())
        if parse_issue(each.header.link.lower()) == issue
    ]


@cache
def _bundled() -> list[Recipe]:
    return all_recipes(Settings())


def _left_to_twin(step: StepName, worked: Worked, terms: Terms) -> bool:
    return bool(worked.twin) and step in ("bisect", "build", "reduce") and due(step, worked, terms)


def _left_out(worked: Worked, terms: Terms) -> Iterator[tuple[str, str]]:
    for step in _SHOWN:
        attempt = worked.attempts.get(step)
        if _left_to_twin(step, worked, terms):
            yield step, f"It is the same bug as {worked.twin}."
        elif attempt and attempt.note:
            yield step, attempt.note
        elif due(step, worked, terms):
            yield step, OUT_OF_TIME if worked.cut_short else "It has not had its turn yet."
        elif step == "bisect" and not worked.bisection and standing_of(worked.runs).last_change:
            yield step, "It needs a clone of TVM: --repo."


def file_away(entry: Entry, terms: Terms, folders: Mapping[str, str]) -> tuple[Triaged, Page]:
    """Bring its folder up to date. `folders` names the folder of each source."""
    case, worked, folder = triaged(entry, terms), entry.worked, entry.folder
    redactor = redactor_for_runs(worked.runs)
    if entry.unread:
        return case, Page(case, redactor, folders)
    wanted: dict[str, bytes] = {}
    reply, reduced = (worked.attempts.get(step) for step in ("reply", "reduce"))
    if entry.lacks_script:
        wanted[REPLY] = reply_without_a_run().encode()
    elif reply and reply.text and decide(entry.job, worked, terms).has_reply:
        wanted[REPLY] = reply.text.encode(errors="replace")
    if worked.recipe and not (entry.source.path and is_model(entry.source.path)):
        wanted[SCRIPT] = encode_script(marked(redactor.script(worked.recipe.source)))
    if reduced and reduced.text:
        wanted[REDUCED] = encode_script(marked(redactor.script(reduced.text)))
    with suppress(StoreError):
        if log := worked.runs and log_of(representative_run(worked.runs)):
            wanted[LOG] = redactor.text(log).encode(errors="replace")

    places = folder.places_for(wanted)
    paths = {role: folder.path / name for role, name in places.items()}
    moved = (
        f"{role} is yours, so the new one is {name}."
        for role, name in places.items()
        if name != role
    )
    case = replace(
        case,
        draft=paths.get(REPLY),
        reduce=case.reduce and case.reduce | {"output": str(paths.get(REDUCED))},
        warnings=(*case.warnings, *moved),
    )
    page = Page(case, redactor, folders)
    folder.write(wanted | {INDEX: page.text(places).encode(errors="replace")}, page.summary)
    if entry.job and entry.job.missing:
        with suppress(OSError):
            (folder.path / ATTACHMENTS).mkdir()
    return case, page
