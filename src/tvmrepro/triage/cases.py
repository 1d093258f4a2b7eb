"""The cases of one call: who is whose duplicate, and what each leaves in its folder."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from tvmrepro.diagnose.diagnosis import Diagnosed
from tvmrepro.errors import StoreError, with_hint
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.github.address import parse_issue
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.marking import marked
from tvmrepro.recipe.model import Recipe
from tvmrepro.recipe.model_script import is_model
from tvmrepro.records.clues import known_bugs
from tvmrepro.records.findings import Bisection
from tvmrepro.records.runs import log_of
from tvmrepro.records.standing import representative_run
from tvmrepro.reduce.reduction import Reduced
from tvmrepro.report.questions import reply_without_a_run
from tvmrepro.settings import Settings
from tvmrepro.text import encode_script
from tvmrepro.triage.folder import ATTACHMENTS, INDEX, OwnFolder
from tvmrepro.triage.options import Options
from tvmrepro.triage.pages import LOG, REDUCED, REPLY, SCRIPT, Page
from tvmrepro.triage.result import Triaged, decide, finding_of, per_release
from tvmrepro.triage.sources import Source
from tvmrepro.triage.state import OUT_OF_TIME, STEP_NAMES, CaseState, StepName
from tvmrepro.triage.steps import due
from tvmrepro.triage.workspace import Reproducer
from tvmrepro.verdict.duplicates import group, resembling, shared_evidence

_WITNESSES = 8


@dataclass
class InboxEntry:
    source: Source
    folder: OwnFolder
    reproducer: Reproducer | None = None
    state: CaseState = field(default_factory=CaseState)
    lacks_script: bool = False
    lacks_download: bool = False
    link: str = ""
    """Its issue, where it has no recipe to say so."""
    unread: bool = False
    """Whether it could not be had this time, so that its folder is left as it is."""
    group: Sequence[InboxEntry] = field(default=(), repr=False, compare=False)
    """Itself and its duplicates."""
    similar: Sequence[tuple[InboxEntry, tuple[str, ...]]] = field(
        default=(), repr=False, compare=False
    )
    """Those outside its group that may be the same bug, with what they share."""

    @property
    def issue(self) -> str:
        return self.state.recipe.header.link if self.state.recipe else self.link

    @property
    def name(self) -> str:
        return self.folder.path.name


def regroup(cases: Sequence[InboxEntry]) -> None:
    clues = [case.state.clues for case in cases]
    alike = resembling(clues)
    for indexes in group(clues):
        members = [cases[index] for index in indexes]
        grouped = set(indexes)
        for index, case in zip(indexes, members, strict=True):
            case.group = members
            case.similar = [(cases[n], why) for n, why in alike[index].items() if n not in grouped]


def _triaged(case: InboxEntry, options: Options) -> Triaged:
    state, steps = case.state, case.state.steps
    decision = decide(case.reproducer, state, options)
    others = [each for each in case.group if each is not case]
    shared = (shared_evidence(each.state.clues, state.clues) for each in islice(others, _WITNESSES))
    known = known_bugs(state.clues, options.settings) if state.failed else _from_its_issue(case)
    warnings = [*(case.reproducer.warnings if case.reproducer else ())]
    warnings += steps.reply.result.warnings if steps.reply.result else ()
    if state.settled and (obstacle := state.obstacle):
        warnings.append(with_hint(obstacle.reason, obstacle.hint))
    late = (x for x in STEP_NAMES if steps[x].out_of_time and not _is_shared(x, state, options))
    return Triaged(
        source=case.source.label,
        status=decision.status,
        reason=decision.reason,
        hint=decision.hint,
        folder=case.folder.path,
        title=state.recipe.header.title if state.recipe else "",
        finding=finding_of(state),
        duplicates=tuple(each.source.label for each in others),
        similar={each.source.label: shared for each, shared in case.similar},
        known=tuple(known),
        evidence=next(filter(None, shared), ()),
        results=per_release(state.runs),
        bisect=_as_json(state.bisection),
        main=_as_json(steps.main.result),
        diagnose=_as_json(steps.diagnose.result),
        reduce=_as_json(steps.reduce.result),
        left_out=dict(_left_out(state, options)),
        warnings=tuple(dict.fromkeys(warnings)),
        cut_short=state.cut_short or any(late),
    )


def _as_json(result: Bisection | Diagnosed | Reduced | None) -> dict[str, Any] | None:
    """As a program would read it from that command's `--json`."""
    if result is None:
        return None
    return msgspec.json.decode(msgspec.json.encode(result.document()), type=dict[str, Any])


def _from_its_issue(case: InboxEntry) -> list[KnownBug]:
    """A report that shows nothing by itself may have a recipe already."""
    issue = parse_issue(case.issue.lower())
    return [
        KnownBug(each.name, each.header.title, each.header.link, ("the issue",), each.header.fixed)
        for each in (_bundled() if issue else ())
        if parse_issue(each.header.link.lower()) == issue
    ]


@cache
def _bundled() -> list[Recipe]:
    return all_recipes(Settings())


def _is_shared(name: StepName, state: CaseState, options: Options) -> bool:
    """Whether the step is left to the case that this one duplicates."""
    costly = name in ("bisect", "build", "reduce")
    return costly and bool(state.duplicate_of) and due(name, state, options)


def _left_out(state: CaseState, options: Options) -> Iterator[tuple[str, str]]:
    for name in STEP_NAMES:
        step = state.steps[name]
        if _is_shared(name, state, options):
            yield name, f"It is the same bug as {state.duplicate_of}."
        elif step.message or step.out_of_time:
            yield name, step.message or OUT_OF_TIME
        elif due(name, state, options):
            yield name, OUT_OF_TIME if state.cut_short else "It has not had its turn yet."
        elif name == "bisect" and not state.bisection and state.standing.turn:
            yield name, "It needs a clone of TVM: --repo."


def write_case(case: InboxEntry, options: Options, folders: Mapping[str, str]) -> Page:
    """Bring its folder up to date. `folders` names the folder of each source."""
    triaged, folder = _triaged(case, options), case.folder
    redactor = redactor_for_runs(case.state.runs)
    page = Page(triaged, case.state, redactor, folders)
    if case.unread:
        return page
    wanted = _files_of(case, options, page)
    places = folder.places_for(wanted)
    paths = {role: folder.path / name for role, name in places.items()}
    moved = (
        f"{role} is yours, so the new one is {name}."
        for role, name in places.items()
        if name != role
    )
    triaged = replace(
        triaged,
        draft=paths.get(REPLY),
        reduce=triaged.reduce and triaged.reduce | {"output": str(paths.get(REDUCED))},
        warnings=(*triaged.warnings, *moved),
    )
    page = replace(page, case=triaged)
    folder.write(wanted | {INDEX: page.text(places).encode(errors="replace")}, page.summary)
    if case.lacks_download or (case.reproducer and case.reproducer.missing):
        with suppress(OSError):
            (folder.path / ATTACHMENTS).mkdir()
    return page


def _files_of(case: InboxEntry, options: Options, page: Page) -> dict[str, bytes]:
    state, redactor, wanted = case.state, page.redactor, {}
    reply, reduced = state.steps.reply.result, state.steps.reduce.result
    if case.lacks_script:
        wanted[REPLY] = reply_without_a_run().encode()
    elif reply and decide(case.reproducer, state, options).has_reply:
        others = (*case.group[:_WITNESSES], *(each for each, _ in case.similar))
        issues = {each.source.label: each.issue for each in others if each.issue != case.issue}
        wanted[REPLY] = page.reply(reply.text, issues).encode(errors="replace")
    if state.recipe and not (case.source.path and is_model(case.source.path)):
        wanted[SCRIPT] = encode_script(marked(redactor.script(state.recipe.source)))
    if reduced:
        wanted[REDUCED] = encode_script(marked(redactor.script(reduced.reduction.script)))
    with suppress(StoreError):
        if log := state.runs and log_of(representative_run(state.runs)):
            wanted[LOG] = redactor.text(log).encode(errors="replace")
    return wanted
