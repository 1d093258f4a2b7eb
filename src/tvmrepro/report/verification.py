"""A comment for the pull request that `verify` tried."""

from __future__ import annotations

from tvmrepro import __version__
from tvmrepro.markdown import building as markdown
from tvmrepro.markdown.building import blocks, code
from tvmrepro.report.evidence import device_label
from tvmrepro.report.privacy import redactor_for_runs
from tvmrepro.verify.session import Verification

_ROWS = 40
_OPENINGS = {
    "fixes": "This change fixes it.",
    "does-not-fix": "This change does not fix it.",
    "breaks": "This change breaks something that passed.",
    "not-failing": "This proves nothing about the change, because nothing fails without it.",
    "undecided": "These runs could not tell whether the change fixes it.",
}


def verification_comment(found: Verification) -> str:
    """Markdown. Nothing is posted."""
    redact = redactor_for_runs([found.last_run] if found.last_run else []).text
    telling = sorted(found.tests, key=lambda row: row.effect == "passes anyway")
    rows = [
        (code(redact(row.id)), row.before.verdict.value, row.after.verdict.value, row.effect)
        for row in telling[:_ROWS]
    ]
    failures = dict.fromkeys(
        redact(seen.reason).partition("\n")[0]
        for row in telling[:_ROWS]
        for seen in (row.before, row.after)
        if not seen.passed
    )
    device = "" if found.device == "cpu" else f" The device was {device_label(found.device)}."
    return (
        blocks(
            f"**{_OPENINGS[found.outcome]}** {markdown.prose(redact(found.reason))}",
            markdown.table(("Test", "Before", "After", "Effect"), rows) if rows else "",
            f"{len(telling) - _ROWS} more tests are left out." if telling[_ROWS:] else "",
            markdown.excerpt("\n".join(failures), 4000) if failures else "",
            f"{redact(found.method)}{device}".strip(),
            f"Drafted with tvmrepro {__version__}.",
        )
        + "\n"
    )
