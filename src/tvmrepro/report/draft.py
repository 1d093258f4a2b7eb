"""A draft: its text, where it would go, and what its author should know first."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path

from tvmrepro.bisect.local_tester import in_words
from tvmrepro.bisect.on_main import ask_main
from tvmrepro.blocks import TODO
from tvmrepro.errors import TvmreproError, UsageError
from tvmrepro.execute.privacy import redactor_for_runs
from tvmrepro.execute.strangers import context_for_run
from tvmrepro.github import address
from tvmrepro.github.address import IssueRef
from tvmrepro.github.token import find_token
from tvmrepro.markdown.escaping import BODY_LIMIT, size
from tvmrepro.markdown.redact import Redactor
from tvmrepro.markdown.render import Markdown
from tvmrepro.progress import Notify, silent
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.recipe.subject import NO_EXTRAS, Extras
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import Standing
from tvmrepro.records.unreleased import Unreleased
from tvmrepro.report import body
from tvmrepro.report.chosen_run import Named, run_to_report
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.gathering import gather
from tvmrepro.report.output import output_for
from tvmrepro.report.printed_script import PrintedScript, ScriptStatus, as_tried, choose_script
from tvmrepro.report.title import title as title_of
from tvmrepro.report.topics import blamed
from tvmrepro.report.without_rpc import with_local_run
from tvmrepro.settings import Context, Settings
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
    """The first revision that a bisection found to pass, or main's likely fix."""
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
    is_feature_request: bool = False
    main: Unreleased | None = None
    """What main's Python commits do to a bug that is open on the releases."""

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
            "main": self.main and self.main.document(),
            "feature_request": self.is_feature_request,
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
    run_id: Named = None,
    *,
    blocker: str | None = None,
    tvm: str | None = None,
    extras: Extras = NO_EXTRAS,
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
    counted: Collection[str] | None = None,
    settings: Settings | None = None,
    notify: Notify = silent,
) -> Draft:
    """`tvmrepro report`, which publishes nothing.

    `run_id` may be the path of a model or a script, for which `tvm` and `extras` choose the run.
    `blocker` names one of a model's.
    `issue` and `reply` imply `comment`. A reply answers someone else's report, whatever the run's
    verdict. `edited` is a saved draft, whose text replaces a new one. The text is also written to
    `output`, if given. `counted` are the ids of the only runs on releases that it is to count.
    """
    context = Context.of(settings, notify)
    comment = comment or reply or issue is not None
    _check_flags(title, expected, comment=comment, edited=edited is not None)
    own_text = read_text(edited) if edited else None
    if own_text is not None:
        run_id = _run_of(own_text, run_id, comment=comment)
    run = run_to_report(run_id, blocker, tvm, extras, context)
    gathered = partial(gather, run, context.settings, comment=comment, reply=reply, counted=counted)
    evidence = gathered()
    file = output and output_for(run, output, "report", force, notify, edited)
    withheld = "api-url" in context.settings.withheld
    api = address.PUBLIC_API if withheld else address.api_url(context.settings)
    target = _comment_target(evidence, issue, repo, address.site_of(api)) if comment else None
    destination = _repository(target.repo if target else repo, evidence, context.settings)
    redactor = redactor_for_runs([run], evidence.script, _token(api))

    open_on = evidence.open_on if verify and context.settings.repo else None
    verify = verify and evidence.shows_script and not edited
    if verify:
        context = context_for_run(run, context)
        evidence = with_local_run(evidence, context)
    if open_on:
        doubts = _ask_main(open_on, context)
        evidence = gathered()
        evidence = replace(evidence, warnings=(*evidence.warnings, *doubts))
    printed = choose_script(evidence, redactor, context, verify=verify)
    evidence = as_tried(evidence, printed)
    if own_text is None:
        written = _written(evidence, printed, redactor, expected, verify=verify)
    else:
        written = _edited(own_text, redactor)
    written = replace(written, title=title or written.title)
    draft = _draft(evidence, printed, written, redactor, destination, target)
    draft = replace(draft, run=run, edited=edited and edited.absolute())
    return replace(draft, output=file.write(draft.text.encode())) if file else draft


@dataclass(frozen=True)
class _Text:
    body: str
    title: str | None = None
    """The user's own."""
    warnings: tuple[str, ...] = ()


def _ask_main(run: Run, context: Context) -> list[str]:
    """Gives a warning where it cannot be asked. The answer itself is stored."""
    try:
        ask_main(run, context_for_run(run, context))
    except TvmreproError as error:
        return [f"Main's commits were not tried. {in_words(error)}"]
    return []


def _check_flags(title: str | None, expected: str | None, *, comment: bool, edited: bool) -> None:
    if (comment and (title or expected)) or (edited and expected):
        raise UsageError(
            "--title is for an issue, and --expected for a newly drafted one.", "leave it out"
        )


def _repository(named: str | None, evidence: Evidence, settings: Settings) -> str:
    if not (named := named or evidence.recipe.header.issue_repo):
        settings.require_trust("issue-repo")
    return address.checked_repo(named or settings.issue_repo or TVM_REPO)


def _token(api: str) -> str | None:
    """For the redactor. A broken token matters only once it is to be sent."""
    try:
        return find_token(api)
    except UsageError:
        return None


def _written(
    evidence: Evidence,
    printed: PrintedScript,
    redactor: Redactor,
    expected: str | None,
    *,
    verify: bool,
) -> _Text:
    run, markdown, warnings = evidence.run, Markdown(redactor), []
    if evidence.comment:
        written = body.comment(evidence, printed, markdown)
    else:
        written = body.issue(evidence, printed, markdown, expected)
    if not written.has_script:
        path = _keep(f"{run.id}-script", ".py.txt", printed.script.text)
        warnings.append(f"The script is too long for GitHub: attach {path}, or `reduce` it.")
    warnings += evidence.kept_values
    if (needed := _files_needed(evidence, printed, redactor)) and not evidence.reply:
        limits = "GitHub takes no model or array files, and nothing over 25 MB"
        warnings.append(f"Zip and attach what the script reads: {', '.join(needed)}. {limits}.")
    if evidence.shows_script and printed.status in ("differs", "not-run"):
        verb = "was not run" if printed.status == "not-run" else "did not show the failure"
        warnings.append(f"The script as printed {verb}: {printed.reason}")
    if verify and printed.status == "not-run" and run.tvm.kind == "commit":
        warnings.append("To find a build, report needs the run's --repo and --build-cmd.")
    return _Text(written.text, warnings=tuple(warnings))


def _files_needed(
    evidence: Evidence, printed: PrintedScript, redactor: Redactor
) -> tuple[str, ...]:
    return () if printed.status == "confirmed" else tuple(map(redactor.text, evidence.files))


def _draft(
    evidence: Evidence,
    printed: PrintedScript,
    text: _Text,
    redactor: Redactor,
    repo: str,
    issue: IssueRef | None,
) -> Draft:
    script, failure = printed.script.text, evidence.run.failure
    on_main = evidence.main.commit if evidence.main else None
    warnings = (*evidence.warnings, *evidence.run.warnings, *text.warnings)
    return Draft(
        run=evidence.stored_run,
        title="" if evidence.comment else title_of(evidence, script, redactor, text.title),
        body=text.body,
        repo=repo,
        issue=issue,
        existing=evidence.recipe.header.link if evidence.as_described else "",
        script=script,
        script_status=printed.status,
        warnings=(*warnings, *_reasons_to_wait(evidence, text.body)),
        search_text=tuple(
            map(redactor.text, (failure.message, *failure.frames) if failure else ())
        ),
        fix=evidence.fix.new if evidence.fix else on_main.id if on_main else None,
        main=evidence.main,
        standing=evidence.standing,
        files=_files_needed(evidence, printed, redactor),
        known=evidence.known,
        is_feature_request=evidence.feature is not None,
        blamed=tuple(map(redactor.text, blamed(evidence, script))),
        # Last, when all else has been redacted.
        removed=redactor.removed,
    )


def _reasons_to_wait(evidence: Evidence, text: str) -> Iterator[str]:
    run, standing = evidence.stored_run, evidence.standing
    if evidence.missing and (links := evidence.recipe.header.attachments):
        yield f"Download what the report links to, and run it again first: {' '.join(links)}"
    if run.failure and not evidence.as_described:
        yield f"This run is {run.verdict.value}. {run.reason}"
    if evidence.feature and not run.verdict.conclusive and (having := standing.where("passes")):
        yield f"A request may not be needed: TVM {having[-1]} runs it."
    elif not evidence.comment and standing.apparent == "fixed":
        yield f"A new issue may not be needed. {standing.reason}"
    elif not evidence.comment and evidence.main and evidence.main.likely:
        yield f"A new issue may not be needed. {evidence.main.summary}"
    elif evidence.as_described and evidence.run.failure and (untried := standing.untried):
        yield f"TVM {untried} may have fixed it: run the script with --tvm latest too."
    if shortfalls := standing.shortfalls:
        flags = " ".join(dict.fromkeys(f"--tvm {each.release}" for each in shortfalls))
        repeat = max(each.passes for each in shortfalls)
        yield f"To be sure of the passes, run the script with {flags} --repeat {repeat}."
    if Markdown(None).inline(TODO) in text:
        yield "The draft has parts marked TODO that only you can write."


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


def _run_of(text: str, run_id: Named, *, comment: bool) -> Named:
    """An edited draft's own run decides where it goes, and whether it was filed before."""
    head = _TITLE_LINE.match(text)
    short = body.FOOTER in text and "\n### " not in f"\n{text}"
    if not (head or comment) and (short or f"<summary>{body.COMMENT_FOLD}</summary>" in text):
        raise UsageError(
            "The edited draft is a comment, and would become a new issue.",
            "add --comment, or --issue NUMBER",
        )
    return head[2] if head and run_id is None else run_id


def _edited(text: str, redactor: Redactor) -> _Text:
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
    return _Text(text, line[1] if line else None)
