"""The page in a browser from which the user can file a draft by hand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlencode

from tvmrepro.github.address import api_url, site_of
from tvmrepro.process.browser import open_in_browser
from tvmrepro.report.draft import TVM_REPO, Draft, keep_draft
from tvmrepro.settings import Settings

URL_LIMIT = 8000


@dataclass(frozen=True)
class Form:
    url: str
    paste: Path | None = None
    """The file to paste, when the URL cannot carry the text."""
    opened: bool = False

    def document(self) -> dict[str, object]:
        return {"url": self.url, "paste": self.paste and str(self.paste), "opened": self.opened}


def prefilled_form(draft: Draft, site: str) -> Form:
    draft.require_destination()
    issues = f"{site}/{draft.repo}/issues"
    if draft.issue:
        return Form(f"{issues}/{draft.issue.number}", keep_draft(draft))
    # TVM allows no blank issues. `labels` would give a 404 to a user who may not set them.
    template = "feature-tracking.md" if draft.is_feature_request else "bug-report.md"
    fields = {"template": template} if draft.repo.lower() == TVM_REPO else {}
    fields["title"] = draft.title
    url = f"{issues}/new?{urlencode(fields, quote_via=quote)}"
    filled = f"{url}&{urlencode({'body': draft.body}, safe='/:,')}"
    return Form(filled) if len(filled) <= URL_LIMIT else Form(url, keep_draft(draft))


def open_form(draft: Draft, settings: Settings) -> Form:
    """`tvmrepro report --open`: show the form in a browser, if one can be started."""
    form = prefilled_form(draft, site_of(api_url(settings)))
    return replace(form, opened=open_in_browser(form.url))
