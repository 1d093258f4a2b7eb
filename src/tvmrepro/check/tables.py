"""Markdown: the summary of a check, and the status that recipes record."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tvmrepro.blocks import Block, Heading, Inline, Link, Prose, Table
from tvmrepro.markdown.render import Markdown
from tvmrepro.recipe.model import Recipe

if TYPE_CHECKING:
    from tvmrepro.check.news import Checkup


def summary(checkup: Checkup) -> str:
    # Not at the top, because `list` needs none of what a run does.
    from tvmrepro.execute.privacy import redactor_for_runs

    rows = [
        (
            _linked(each.run.recipe, each.recipe.header.link),
            Prose(each.run.tvm.label),
            Prose(each.words),
            Prose(each.expected.basis),
            Prose(each.run.reason, 300),
        )
        for each in (*checkup.news, *checkup.errors, *checkup.unconfirmed)
    ]
    page: list[Block] = [Heading(Prose(checkup.headline))]
    if rows:
        page.append(Table(("Recipe", "TVM", "Status", "Before", "Now"), rows))
    return Markdown(redactor_for_runs([each.run for each in checkup.results])).page(page)


def status_table(recipes: Iterable[Recipe]) -> str:
    rows = []
    for recipe in recipes:
        header = recipe.header
        fails = "never seen failing" if header.never_seen_failing else ", ".join(header.affected)
        rows.append(
            (
                Prose(recipe.name),
                _linked(header.title or header.link, header.link),
                Prose(fails if header.needs_tvm else fails or ", ".join(recipe.dependencies)),
                Prose(", ".join(header.fixed)),
            )
        )
    return Markdown(None).page([Table(("Recipe", "Bug", "Fails on", "Passes on"), rows)])


def _linked(text: str, url: str) -> Inline:
    return Link(url, text) if text and url.startswith(("https://", "http://")) else Prose(text)
