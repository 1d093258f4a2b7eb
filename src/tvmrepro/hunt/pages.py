"""The Markdown of a hunt's index."""

from __future__ import annotations

from tvmrepro.blocks import (
    Block,
    Bullets,
    Code,
    FileLink,
    Heading,
    Inline,
    Paragraph,
    Prose,
    Strong,
    Table,
    joined,
    listed,
)
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.hunt.endings import BUGS
from tvmrepro.hunt.result import GridCell, Hunt, HuntedBug
from tvmrepro.markdown.render import Markdown

_CELL = 200


def index_text(hunt: Hunt) -> str:
    markdown = Markdown(redactor_for_runs([]))
    page: list[Block] = [
        Heading("Hunt", level=1),
        Paragraph(Prose(hunt.headline), " The most urgent come first. Nothing has been posted."),
    ]
    if hunt.bugs:
        headings = ("Operator", "Status", "Kind", "Cases", "What happens", "Files")
        page.append(Table(headings, list(map(_row, hunt.bugs))))
    page += [Bullets(list(map(Prose, hunt.advice)))] if hunt.advice else []
    if hunt.refusals:
        rows = [(listed(x.operators), str(x.count), Code(x.reason, _CELL)) for x in hunt.refusals]
        page += [
            Heading("Clean refusals", level=2),
            Paragraph("These may be missing features. They are not counted as bugs."),
            Table(("Operators", "Cases", "TVM says"), rows),
        ]
    if hunt.grid:
        labels = (markdown.inline(Prose(each)) for each in hunt.tvms)
        cells = [(Prose(name), *map(_cell, row)) for name, row in hunt.grid.items()]
        page += [
            Heading("Operators", level=2),
            Paragraph("The gravest ending of each, and how many of its cases did not pass."),
            Table(("Operator", *labels), cells),
        ]
    return markdown.page(page)


def _row(bug: HuntedBug) -> tuple[Inline, ...]:
    lines = (
        Code(bug.finding, _CELL),
        ("Needs ", Prose("; ".join(bug.needs))) if bug.needs else "",
        ("Also at ", listed(bug.also_at)) if bug.also_at else "",
        ("Known as ", listed(bug.known)) if bug.known else "",
    )
    paths = (each for each in (bug.script, bug.draft) if each)
    files = joined(FileLink(f"{path.parent.name}/{path.name}", path.stem) for path in paths)
    said = joined(lines, "<br>")
    return Prose(bug.operator), Strong(bug.status), bug.kind, str(bug.count), said, files


def _cell(cell: GridCell) -> Inline:
    if cell.gravest is None:
        return ""
    return Strong(cell.gravest) if cell.gravest in BUGS else cell.gravest, f" {cell.share}"
