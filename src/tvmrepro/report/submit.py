"""File a draft at most once, however often it is tried."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tvmrepro.errors import StoreError, UsageError
from tvmrepro.github.client import GitHub, GitHubError, NoAnswer
from tvmrepro.github.token import can_carry_token, how_to_give_token
from tvmrepro.recipe.tests import SEPARATOR
from tvmrepro.report.draft import Draft, keep_draft
from tvmrepro.store import files, home
from tvmrepro.store.locks import Lock
from tvmrepro.verdict.fingerprint import Fingerprint

FORMAT = 2
"""Format 1 is filed under a label that was the bare version of any wheel or environment."""

# This machine's clock may be ahead of GitHub's.
_CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True)
class Filed:
    url: str
    earlier: bool = False
    """Whether an earlier attempt filed it, so that nothing was sent now."""

    def document(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True)
class _Attempts:
    """Written before each request, so that it is known of even if this process dies."""

    since: str
    texts: tuple[str, ...] = ()
    """A digest of each title or comment that may have arrived."""
    url: str | None = None
    format: int = FORMAT


def require_token(github: GitHub) -> None:
    if not can_carry_token(github.api):
        raise UsageError(
            f"{github.api} is not encrypted, so no token is sent to it.", "use its https address"
        )
    if not github.has_token:
        raise UsageError(
            f"Filing needs a GitHub token, and there is none for {github.site}.",
            f"{how_to_give_token(github.api)}; or use --open",
        )


def submit_report(draft: Draft, github: GitHub) -> Filed:
    """Asks nobody: the caller has the user's yes."""
    draft.require_destination()
    require_token(github)
    kept = keep_draft(draft)
    path = _entry(draft, github)
    with Lock(path).acquire():
        since = f"{datetime.now(timezone.utc) - _CLOCK_SLACK:%Y-%m-%dT%H:%M:%SZ}"
        before = files.read_record(path, _Attempts, FORMAT) if path.exists() else _Attempts(since)
        attempts = replace(before, texts=(*before.texts, _digest(draft.title or draft.body)))
        try:
            if url := before.url or _arrived(before, draft, github):
                filed = Filed(url, earlier=True)
            else:
                files.write_record(path, attempts)
                try:
                    filed = Filed(_send(draft, github))
                except NoAnswer as error:
                    filed = Filed(_recover(error, attempts, draft, github))
                except GitHubError:
                    files.write_record(
                        path, before
                    )  # A refusal is certain: this one did not arrive.
                    raise
        except GitHubError as error:
            hint = f"{error.hint}. The draft is kept in {kept}"
            raise type(error)(error.message, hint, error.status) from error
        # Should this fail, the next attempt finds the text on GitHub instead.
        with suppress(StoreError):
            files.write_record(path, replace(attempts, url=filed.url))
    return filed


def _entry(draft: Draft, github: GitHub) -> Path:
    tvm = draft.run.tvm
    now, former = (
        home.data() / "submissions" / f"{_subject(draft, github, label)}.json"
        for label in (tvm.label, tvm.former_label)
    )
    inherited = former.exists() and files.read_record(former, _Attempts, FORMAT).format == 1
    return former if inherited else now


def _subject(draft: Draft, github: GitHub, tvm: str) -> str:
    """What makes two drafts one report, even after an edit or another run."""
    run, failure = draft.run, draft.run.failure
    bug = failure and Fingerprint.of(failure).filing_key
    # A comment about another TVM, or one that has found the fix, is news.
    news = draft.issue and (draft.issue.number, tvm, run.device, draft.fix)
    # Two tests of one file are two reports. Without one, the key is as it has always been.
    test = filter(None, [run.recipe.partition(SEPARATOR)[2]])
    return files.digest(github.api, draft.repo.lower(), run.script_hash, bug, news, *test)


def _send(draft: Draft, github: GitHub) -> str:
    if draft.issue:
        return github.create_comment(draft.issue, draft.body)
    return github.create_issue(draft.repo, draft.title, draft.body)


def _recover(error: NoAnswer, attempts: _Attempts, draft: Draft, github: GitHub) -> str:
    with suppress(GitHubError):
        if url := _arrived(attempts, draft, github):
            return url
    raise NoAnswer(
        f"{error.message} It is not known to have been filed.",
        "run the same command again: it looks for this attempt before it sends another",
        error.status,
    ) from error


def _arrived(attempts: _Attempts, draft: Draft, github: GitHub) -> str | None:
    if not attempts.texts:
        return None
    if draft.issue:
        posts = ((c.body or "", c.html_url) for c in github.comments(draft.issue, attempts.since))
    else:
        issues = github.issues(draft.repo, attempts.since)
        posts = ((i.title, i.html_url) for i in issues if i.created_at >= attempts.since)
    return next((url for text, url in posts if _digest(text) in attempts.texts), None)


def _digest(text: str) -> str:
    return files.digest(text.split())
