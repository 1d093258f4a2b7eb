"""The page in a browser from which the user can file a draft by hand."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from tvmrepro.report.draft import TVM_REPO, Draft, save

URL_LIMIT = 8000


@dataclass(frozen=True)
class Form:
    url: str
    paste: Path | None = None
    """The file to paste, when the URL cannot carry the text."""


def prefilled_form(draft: Draft, site: str) -> Form:
    issues = f"{site}/{draft.repo}/issues"
    if draft.issue:
        return Form(f"{issues}/{draft.issue.number}", save(draft))
    # TVM allows no blank issues. `labels` would give a 404 to a user who may not set them.
    fields = {"template": "bug-report.md"} if draft.repo.lower() == TVM_REPO else {}
    fields["title"] = draft.title
    url = f"{issues}/new?{urlencode(fields, quote_via=quote)}"
    filled = f"{url}&{urlencode({'body': draft.body}, safe='/:,')}"
    return Form(filled) if len(filled) <= URL_LIMIT else Form(url, save(draft))
