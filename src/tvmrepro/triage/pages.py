"""The Markdown of the index, and of each case's page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tvmrepro.blocks import (
    Block,
    Bullets,
    Code,
    FileLink,
    Heading,
    Inline,
    Link,
    Paragraph,
    Prose,
    Strong,
    Table,
    joined,
)
from tvmrepro.markdown.redact import Redactor
from tvmrepro.markdown.render import Markdown
from tvmrepro.recipe.marking import without_header
from tvmrepro.recipe.model import header_lines
from tvmrepro.report import findings
from tvmrepro.report.findings import in_common
from tvmrepro.triage.result import Triaged, headline_of
from tvmrepro.triage.state import CaseState

REPLY, SCRIPT, REDUCED, LOG = "reply.md", "script.py", "reduced.py", "log.txt"
CASE_FILES = {
    REPLY: "the reply, which has not been posted",
    SCRIPT: "the script that was run: a stranger's code, which `tvmrepro run` confines",
    REDUCED: "a smaller script that fails in the same way, and is confined too",
    LOG: "what it printed",
}
_CELL = 160
_PARAGRAPH = 2000
_SAME = 5


@dataclass(frozen=True)
class Page:
    """One case's words, and where its files are."""

    case: Triaged
    state: CaseState
    redactor: Redactor
    folders: Mapping[str, str]
    """The folder's name for each source."""

    @property
    def summary(self) -> str:
        said = f"{self.case.status}. ", Prose(self.case.reason, _CELL)
        return Markdown(self.redactor).inline(said)

    def row(self, index: str) -> tuple[str, ...]:
        """In Markdown already, because each case has its own secrets."""
        case = self.case
        same = [
            *map(self._link, case.same_as),
            *(("possibly ", self._link(each)) for each in case.possibly_same_as),
        ]
        texts = (case.reason, 2 * _CELL), (case.finding, _CELL)
        cells = (
            FileLink(f"{case.name}/{index}", case.name),
            Strong(case.status),
            joined((Prose(text, limit) for text, limit in texts if text), "<br>"),
            (joined(same[:_SAME]), f" and {len(same) - _SAME} more" * (len(same) > _SAME)),
            FileLink(f"{case.name}/{case.draft.name}", "reply") if case.draft else "",
        )
        return tuple(map(Markdown(self.redactor).inline, cells))

    def text(self, places: Mapping[str, str]) -> str:
        case = self.case
        page: list[Block] = [
            Heading(Prose(case.title or case.name, 200), level=1),
            Paragraph(Strong(case.status), ": ", Prose(case.reason, _PARAGRAPH)),
            Paragraph(("Next: ", Prose(case.hint, _PARAGRAPH)) if case.hint else ""),
            Paragraph("From ", Code(case.source), "."),
        ]
        files = [
            (FileLink(places[x], places[x]), f": {why}")
            for x, why in CASE_FILES.items()
            if x in places
        ]
        left_out = [(f"{step}: ", Prose(why, _PARAGRAPH)) for step, why in case.left_out.items()]
        sections = {
            "Runs": list(self._runs()),
            "Found": list(self._found()),
            "Duplicates": list(self._same()),
            "Left out": _bullets(left_out),
            "Warnings": _bullets([Prose(each, _PARAGRAPH) for each in case.warnings]),
            "Files": _bullets(files),
        }
        for heading, content in sections.items():
            page += [Heading(heading, level=2), *content] if content else []
        return Markdown(self.redactor).page(page)

    def _runs(self) -> Iterator[Block]:
        rows = [
            (
                Prose(run.tvm.label),
                run.verdict.value,
                f"{run.reproduced_runs} of {run.runs}" if run.runs else "",
                Prose(run.explanation, _CELL),
                f"`{run.id}`",
            )
            for run in self.case.results
        ]
        if rows:
            yield Table(("TVM", "Verdict", "Failed", "Evidence", "Run"), rows)

    def _found(self) -> Iterator[Block]:
        """In short: the reply has the stack, the node and the diff."""
        steps, bisection = self.state.steps, self.state.bisection
        if diagnosed := steps.diagnose.result:
            found = diagnosed.diagnosis
            if cause := joined(findings.cause(found), " "):
                yield Paragraph(cause)
            yield from findings.details(replace(found, frames=(), node=None, diff=""))
        if (main := steps.main.result) and main.likely:
            yield from findings.unreleased(main)
        if bisection:
            yield from findings.bisection(bisection, with_releases=False)
            yield Paragraph("The search ended with: ", Prose(bisection.reason))
        if reduced := steps.reduce.result:
            # As the reply counts them, which has no header.
            small, header = reduced.reduction, len(header_lines(reduced.reduction.script))
            lines, script = small.original_lines - header, without_header(small.script)
            if small.operators or script.count("\n") < lines:
                yield from findings.describe(replace(small, script=script, original_lines=lines))

    def _link(self, name: str, up: str = "") -> Inline:
        """To a source's folder. Any other name is a recipe's."""
        folder = self.folders.get(name)
        return FileLink(f"{up}{folder}/", folder) if folder else Code(name)

    def _same(self) -> Iterator[Block]:
        case, can_link = self.case, Markdown(self.redactor).can_link
        if case.duplicates:
            links = joined(self._link(source, "../") for source in case.duplicates)
            yield Paragraph("This looks like a duplicate of ", links, ".", in_common(case.evidence))
        for source, shared in case.similar.items():
            link = self._link(source, "../")
            yield Paragraph("This is possibly a duplicate of ", link, ".", in_common(shared))
        for bug in case.known:
            yield findings.known_bug(bug, bug.link if can_link(bug.link) else "")

    def reply(self, text: str, issues: Mapping[str, str]) -> str:
        """With the other cases that it may duplicate, of those that have a public issue."""
        case, markdown = self.case, Markdown(self.redactor)
        others = dict.fromkeys(case.duplicates, case.evidence) | case.similar
        links = {source: issues.get(source, "") for source in others}
        news = (
            x for x, link in links.items() if markdown.can_link(link) and f"<{link}>" not in text
        )
        said = [
            Paragraph("This is possibly a duplicate of ", Link(links[x]), ".", in_common(others[x]))
            for x in islice(news, 2)
        ]
        answer, _, rest = text.partition("\n\n")
        return f"{answer}\n\n{markdown.page(said)}\n{rest}" if said else text


def index_text(
    cases: Sequence[Triaged],
    rows: Sequence[Sequence[str]],
    advice: Sequence[str],
    earlier: Mapping[str, str],
) -> str:
    """`earlier` is the summary of each folder that this call's sources do not name."""
    page: list[Block] = [
        Heading("Triage", level=1),
        Paragraph(f"{headline_of(cases)} The most urgent come first. Nothing has been posted."),
    ]
    if rows:
        page.append(Table(("Case", "Status", "Why", "Same as", "Reply"), rows))
    page += _bullets([Prose(each) for each in advice])
    if older := [(FileLink(f"{name}/", name), f": {said}") for name, said in earlier.items()]:
        page += [Heading("From earlier calls", level=2), Bullets(older)]
    return Markdown(None).page(page)


def _bullets(items: Sequence[Inline]) -> list[Block]:
    return [Bullets(items)] if items else []
