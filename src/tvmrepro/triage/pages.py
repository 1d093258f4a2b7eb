"""The Markdown of the index, and of each case's page. All foreign text is redacted first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import blocks, bullets
from tvmrepro.markdown.redact import Redactor
from tvmrepro.triage.result import Triaged, headline_of

REPLY, SCRIPT, REDUCED, LOG = "reply.md", "script.py", "reduced.py", "log.txt"
CASE_FILES = {
    REPLY: "the reply, which has not been posted",
    SCRIPT: "the script that was run: a stranger's code, which `tvmrepro run` confines",
    REDUCED: "a smaller script that fails in the same way, and is confined too",
    LOG: "what it printed",
}
_CELL = 160


@dataclass(frozen=True)
class Page:
    """One case's words, and where its files are."""

    case: Triaged
    redactor: Redactor
    folders: Mapping[str, str]
    """The folder's name for each source."""

    def prose(self, text: str, limit: int = 2000) -> str:
        return markdown.prose(markdown.one_line(self.redactor.text(text), limit))

    def code(self, text: str) -> str:
        return markdown.code(self.redactor.text(text))

    @property
    def summary(self) -> str:
        return f"{self.case.status}. {self.prose(self.case.reason, _CELL)}"

    def kin(self, up: str = "") -> list[str]:
        names = (self.folders[source] for source in self.case.duplicates)
        cases = [_link(name, f"{up}{name}/") for name in names]
        return [*cases, *(self.code(bug.name) for bug in self.case.known)]

    def row(self, index: str) -> tuple[str, ...]:
        case, kin = self.case, self.kin()
        said = [self.prose(case.reason, 2 * _CELL), self.prose(case.finding, _CELL)]
        reply = _link("reply", f"{case.name}/{case.draft.name}") if case.draft else ""
        same = ", ".join(kin[:5]) + f" and {len(kin) - 5} more" * (len(kin) > 5)
        name = _link(case.name, f"{case.name}/{index}")
        return name, f"**{case.status}**", "<br>".join(filter(None, said)), same, reply

    def text(self, places: Mapping[str, str]) -> str:
        case = self.case
        runs = [
            (
                self.prose(run.tvm.label),
                run.verdict.value,
                f"{run.reproduced_runs} of {run.runs}" if run.runs else "",
                self.prose(run.reason.partition("\nhint: ")[0], _CELL),
                markdown.code(run.id),
            )
            for run in case.results
        ]
        files = [
            f"{_link(places[x], places[x])}: {why}" for x, why in CASE_FILES.items() if x in places
        ]
        sections = {
            "Runs": runs and markdown.table(("TVM", "Verdict", "Failed", "Evidence", "Run"), runs),
            "Found": bullets(self._found()),
            "The same bug": bullets(self._same()),
            "Left out": bullets(f"{x}: {self.prose(why)}" for x, why in case.left_out.items()),
            "Warnings": bullets(map(self.prose, case.warnings)),
            "Files": bullets(files),
        }
        opening = (
            f"# {self.prose(case.title or case.name, 200)}",
            f"**{case.status}**: {self.prose(case.reason)}",
            f"Next: {self.prose(case.hint)}" if case.hint else "",
            f"From {self.code(case.source)}.",
        )
        rest = (f"## {heading}\n\n{body}" for heading, body in sections.items() if body)
        return blocks(*opening, *rest) + "\n"

    def _found(self) -> Iterator[str]:
        bisect, diagnose, reduce = self.case.bisect, self.case.diagnose, self.case.reduce
        if diagnose:
            yield f"diagnose: {self.prose(diagnose['evidence'])}"
        if diagnose and diagnose.get("workaround"):
            yield f"workaround: {self.prose(diagnose['workaround']['text'])}"
        if bisect:
            commit = bisect["commit"] or bisect["likely"]
            subject = f" The commit: {self.code(commit['subject'])}." if commit else ""
            yield f"bisect: {self.prose(bisect['reason'])}{subject}"
        if reduce:
            unit = "nodes" if reduce.get("nodes") else "lines"
            yield f"reduce: from {reduce[f'original_{unit}']} {unit} to {reduce[unit]}."

    def _same(self) -> Iterator[str]:
        case = self.case
        if case.duplicates:
            shared = f", by {self.prose(', '.join(case.evidence))}" if case.evidence else ""
            yield f"{', '.join(self.kin('../')[: len(case.duplicates)])}{shared}."
        for bug in case.known:
            where = f" ({self.code(bug.link)})" if bug.link else ""
            shared = self.prose(", ".join(bug.evidence))
            yield f"It looks like the recipe {self.code(bug.name)}{where}, by {shared}."


def index_text(
    cases: Sequence[Triaged],
    rows: Sequence[Sequence[str]],
    advice: Sequence[str],
    earlier: Mapping[str, str],
) -> str:
    """`earlier` is the summary of each folder that this call's sources do not name."""
    older = bullets(f"{_link(name, f'{name}/')}: {said}" for name, said in earlier.items())
    parts = (
        "# Triage",
        f"{headline_of(cases)} The most urgent come first. Nothing has been posted.",
        markdown.table(("Case", "Status", "Why", "Same as", "Reply"), rows) if rows else "",
        bullets(map(markdown.prose, advice)),
        f"## From earlier calls\n\n{older}" if older else "",
    )
    return blocks(*parts) + "\n"


def _link(text: str, target: str) -> str:
    return f"[{markdown.prose(text)}]({quote(target)})"
