"""A draft: its text, where it would go, and what its author should know first."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.execute.strangers import settings_for_run
from tvmrepro.github import address
from tvmrepro.github.address import IssueRef
from tvmrepro.github.token import find_token
from tvmrepro.markdown.building import BODY_LIMIT, TODO, size
from tvmrepro.markdown.redact import Redactor
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.records.runs import Run, find_run
from tvmrepro.report import body
from tvmrepro.report.evidence import Evidence, gather
from tvmrepro.report.output import output_for
from tvmrepro.report.printed_script import ScriptStatus, choose_script
from tvmrepro.report.privacy import redactor_for
from tvmrepro.report.sections import Sections
from tvmrepro.report.standing import Standing
from tvmrepro.report.title import title as title_of
from tvmrepro.report.topics import blamed
from tvmrepro.report.without_rpc import with_local_run
from tvmrepro.settings import Settings, load_settings
from tvmrepro.store import files, home
from tvmrepro.text import read_text

TVM_REPO = "apache/tvm"

_TITLE_LINE = re.compile(r"\A\s*<!-- Title: (.*?) -->[ \t]*\n*(?:<!-- Run: ([\w-]+) -->\n*)?")


@dataclass(frozen=True)
class Draft:
    run: Run
    title: str
    """Empty for a comment."""
    body: str
    repo: str
    issue: IssueRef | None
    """The issue that a comment is for, if one is known."""
    existing: str
    """Where the recipe's bug has been reported already, if it has."""
    script: str
    script_status: ScriptStatus
    removed: dict[str, int]
    warnings: tuple[str, ...]
    search_text: tuple[str, ...] = ()
    """The failure's message and then its frames, redacted."""
    fix: str | None = None
    """The first revision that a bisection found to pass."""
    standing: Standing = field(default_factory=Standing)
    files: tuple[str, ...] = ()
    """The user's own, which a reader needs beside the script."""
    known: tuple[KnownBug, ...] = ()
    """Recipes that look like the same bug."""
    blamed: tuple[str, ...] = ()
    """The operator and passes at fault, likeliest first; else those of a script that names few."""
    edited: Path | None = None
    """The user's file that the text came from."""
    output: Path | None = None
    """Where the text was written."""

    def document(self) -> dict[str, object]:
        return {
            "run": self.run.id,
            "repo": self.repo,
            "issue": self.issue.number if self.issue else None,
            "existing": self.existing or None,
            "title": self.title or None,
            "body": self.body,
            "script": self.script,
            "script_status": self.script_status,
            "removed": self.removed,
            "warnings": self.warnings,
            "standing": self.standing.document(),
            "files": self.files,
            "known": [bug.name for bug in self.known],
            "known_issues": [bug.link for bug in self.known if bug.link],
        }

    def require_destination(self) -> None:
        if not (self.title or self.issue):
            elsewhere = f": the bug is at {self.existing}, not on GitHub" if self.existing else ""
            raise UsageError(
                f"The comment has no issue to go to{elsewhere}.",
                "name one with --issue NUMBER, or paste the draft yourself",
            )

    @property
    def existing_takes_comments(self) -> bool:
        return address.parse_issue(self.existing) is not None

    @property
    def text(self) -> str:
        """What is printed and saved. GitHub does not show the lines of the title and the run."""
        head = f"<!-- Title: {self.title} -->\n<!-- Run: {self.run.id} -->\n\n"
        return head + self.body if self.title else self.body


def draft_report(
    run_id: str | Run | None = None,
    *,
    comment: bool = False,
    reply: bool = False,
    issue: str | None = None,
    repo: str | None = None,
    title: str | None = None,
    expected: str | None = None,
    edited: Path | None = None,
    verify: bool = True,
    output: Path | None = None,
    force: bool = False,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Draft:
    """`tvmrepro report`, which publishes nothing.

    `issue` and `reply` imply `comment`. A reply answers someone else's report, whatever the run's
    verdict. `edited` is a saved draft, whose text replaces a new one. The text is also written to
    `output`, if given.
    """
    settings = settings or load_settings()
    comment = comment or reply or issue is not None
    if (comment and (title or expected)) or (edited and expected):
        raise UsageError(
            "--title is for an issue, and --expected for a newly drafted one.", "leave it out"
        )
    own_text = read_text(edited) if edited else None
    if own_text is not None:
        run_id = _run_of(own_text, run_id, comment=comment)
    run = run_id if isinstance(run_id, Run) else find_run(run_id)
    evidence = gather(run, settings, comment=comment, reply=reply)
    file = output and output_for(run, output, "report", force, notify, edited)
    header = evidence.recipe.header
    api = address.api_url(settings) if "api-url" not in settings.withheld else address.PUBLIC_API
    target = _comment_target(evidence, issue, repo, address.site_of(api)) if comment else None
    if not (target or repo or header.issue_repo):
        settings.require_trust("issue-repo")
    named = target.repo if target else repo or header.issue_repo or settings.issue_repo
    destination = address.checked_repo(named or TVM_REPO)

    token = None
    with suppress(UsageError):  # A broken token matters only once it is to be sent.
        token = find_token(api)
    redactor = redactor_for(run, evidence.script, token)
    shows_script = evidence.has_result and not (comment and evidence.missing)
    verify = verify and shows_script and not edited
    if verify:
        settings = settings_for_run(run, settings, notify)
        evidence = with_local_run(evidence, settings, notify)
    printed = choose_script(evidence, redactor, settings, notify, verify=verify)
    files = () if printed.status == "confirmed" else tuple(map(redactor.text, evidence.files))
    sections = Sections(evidence, printed, redactor)
    shown = sections.evidence.run
    warnings = [*evidence.warnings, *shown.warnings]
    if own_text is not None:
        own_title, text = _edited(own_text, redactor)
        title = title or own_title
    else:
        written = body.comment(sections) if comment else body.issue(sections, expected)
        text = written.text
        if not written.has_script:
            path = _keep(f"{run.id}-script", ".py.txt", printed.script.text)
            warnings.append(f"The script is too long for GitHub: attach {path}, or `reduce` it.")
        warnings += evidence.kept_values
        if files and not reply:
            warnings.append(f"Attach what the script reads: {', '.join(files)}.")
        if shows_script and printed.status in ("differs", "not-run"):
            verb = "was not run" if printed.status == "not-run" else "did not reproduce the result"
            warnings.append(f"The script as printed {verb}: {printed.reason}")
        if verify and printed.status == "not-run" and run.tvm.kind == "commit":
            warnings.append("To find a build, report needs the run's --repo and --build-cmd.")
    if run.failure and not evidence.as_described:
        warnings.append(f"This run is {run.verdict.value}. {run.reason}")
    if not comment and evidence.standing.status == "fixed":
        warnings.append(f"A new issue may not be needed. {evidence.standing.reason}")
    elif evidence.as_described and run.failure and (untried := evidence.standing.untried):
        warnings.append(f"TVM {untried} may have fixed it: run the script with --tvm latest too.")
    if TODO in text:
        warnings.append("The draft has parts marked TODO that only you can write.")
    failure = (shown.failure.message, *shown.failure.frames) if shown.failure else ()
    search_text = tuple(map(redactor.text, failure))
    title = "" if comment else title_of(sections, title)
    draft = Draft(
        run=run,
        title=title,
        body=text,
        repo=destination,
        issue=target,
        existing=header.link if evidence.as_described else "",
        script=printed.script.text,
        script_status=printed.status,
        removed=redactor.removed,
        warnings=tuple(warnings),
        search_text=search_text,
        fix=evidence.fix.new if evidence.fix else None,
        standing=evidence.standing,
        files=files,
        known=evidence.known,
        blamed=tuple(map(redactor.text, blamed(evidence, printed.script.text))),
        edited=edited and edited.absolute(),
    )
    return replace(draft, output=file.write(draft.text.encode())) if file else draft


def write_draft(draft: Draft, file: Path, *, force: bool = False) -> None:
    output_for(draft.run, file, "report", force, edited=draft.edited).write(draft.text.encode())


def keep_draft(draft: Draft) -> Path:
    """Keep the text among the records, where it outlives a failure to publish it."""
    return _keep(f"{draft.run.id}-{'issue' if draft.title else 'comment'}", ".md", draft.text)


def _keep(stem: str, suffix: str, text: str) -> Path:
    """Never over a file with other content, which the user may have edited."""
    data = text.encode()
    names = (f"{stem}-{number}{suffix}" for number in count(1))
    paths = (home.data() / "drafts" / name for name in names)
    path = next(path for path in paths if not path.exists() or path.read_bytes() == data)
    files.write_atomically(path, data, private=True)
    return path


def _comment_target(
    evidence: Evidence, issue: str | None, repo: str | None, site: str
) -> IssueRef | None:
    header = evidence.recipe.header
    repo = repo and address.checked_repo(repo)
    linked = address.parse_issue(header.link, site)
    if issue is not None:
        number = re.fullmatch(r"#?([0-9]+)", issue.strip())
        default = repo or (linked and linked.repo) or header.issue_repo or TVM_REPO
        target = address.parse_issue(f"{default}#{number[1]}" if number else issue, site)
        if target is None:
            raise UsageError(
                f"{issue!r} does not name a GitHub issue.",
                "give its number, its URL, or OWNER/NAME#NUMBER",
            )
    elif linked is None:
        return None
    else:
        target = linked
    if repo and repo.lower() != target.repo.lower():
        raise UsageError(
            f"The comment is for {target}, which is not in {repo}.",
            f"name the issue with --issue {repo}#NUMBER, or leave --issue-repo out",
        )
    return target


def _run_of(text: str, run_id: str | Run | None, *, comment: bool) -> str | Run | None:
    """An edited draft's own run decides where it goes, and whether it was filed before."""
    head = _TITLE_LINE.match(text)
    short = body.FOOTER in text and "\n### " not in f"\n{text}"
    if not (head or comment) and (short or f"<summary>{body.COMMENT_FOLD}</summary>" in text):
        raise UsageError(
            "The edited draft is a comment, and would become a new issue.",
            "add --comment, or --issue NUMBER",
        )
    return head[2] if head and run_id is None else run_id


def _edited(text: str, redactor: Redactor) -> tuple[str | None, str]:
    """The title and the body of a saved draft."""
    from markdown_it import MarkdownIt

    line = _TITLE_LINE.match(text)
    lines = text[line.end() if line else 0 :].strip("\n").split("\n")
    parts, done = [], 0
    for token in MarkdownIt().parse("\n".join(lines)):
        if token.type == "fence" and token.info == "python" and token.map:
            start, end = token.map[0] + 1, token.map[1]
            parts.append(redactor.text("\n".join([*lines[done:start], ""])))
            parts.append(redactor.script("\n".join([*lines[start:end], ""])))
            done = end
    text = "".join(parts) + redactor.text("\n".join([*lines[done:], ""]))
    if not text.strip():
        raise UsageError("The edited draft is empty.", "save one with -o FILE, then edit that")
    if size(text) > BODY_LIMIT:
        raise UsageError(
            f"The edited draft has {size(text):,} characters, and GitHub takes {BODY_LIMIT:,}.",
            "shorten its log",
        )
    return (line[1] if line else None), text
