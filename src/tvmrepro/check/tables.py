"""Markdown: the summary of a check, and the status that recipes record."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import quote

from tvmrepro.markdown.building import table
from tvmrepro.recipe.model import Recipe
from tvmrepro.text import printable

if TYPE_CHECKING:
    from tvmrepro.check.news import Checkup

_MARKUP = re.compile(r"[\\`*\[\]<>~&$#@]|(?<![^\W_])_|_(?![^\W_])")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def summary(checkup: Checkup) -> str:
    # Not at the top, because `list` needs none of what a run does.
    from tvmrepro.execute.privacy import redactor_for_runs

    redact = redactor_for_runs([each.run for each in checkup.results]).text
    rows = [
        (
            _linked(redact(each.recipe.name), redact(each.recipe.header.link)),
            _text(redact(each.run.tvm.label)),
            each.status.words,
            _text(redact(each.expected.basis)),
            _text(redact(each.run.reason)[:300]),
        )
        for each in (*checkup.news, *checkup.errors)
    ]
    news = f"\n{table(('Recipe', 'TVM', 'Status', 'Before', 'Now'), rows)}\n" if rows else ""
    return f"### {_text(redact(checkup.headline))}\n{news}"


def status_table(recipes: Iterable[Recipe]) -> str:
    rows = []
    for recipe in recipes:
        header = recipe.header
        fails = "never seen failing" if header.never_seen_failing else ", ".join(header.affected)
        rows.append(
            (
                _text(recipe.name),
                _linked(header.title or header.link, header.link),
                _text(fails if header.needs_tvm else fails or ", ".join(recipe.dependencies)),
                _text(", ".join(header.fixed)),
            )
        )
    return table(("Recipe", "Bug", "Fails on", "Passes on"), rows) + "\n"


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(printable(_CONTROL.sub(" ", text)).split()))
    return escaped.replace("|", "&#124;")


def _linked(text: str, url: str) -> str:
    if not url.startswith(("https://", "http://")):
        return _text(text)
    return f"[{_text(text)}]({quote(url, safe=':/?#&=%+@,;')})"
