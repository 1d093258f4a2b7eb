"""`tvmrepro report`."""

from __future__ import annotations

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tvmrepro.cli import options, output
from tvmrepro.errors import TvmreproError, UsageError

if TYPE_CHECKING:
    from tvmrepro.report.draft import Draft
    from tvmrepro.report.duplicates import Duplicates
    from tvmrepro.settings import Settings


def command(
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN_ID]", help="A stored run; by default the last.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the draft here.")
    ] = None,
    comment: Annotated[
        bool, typer.Option("--comment", help="Draft a note for the recipe's existing issue.")
    ] = False,
    issue: Annotated[
        str | None, typer.Option(metavar="NUMBER_OR_URL", help="Draft a note for this issue.")
    ] = None,
    duplicates: Annotated[
        bool, typer.Option("--duplicates", help="Search GitHub for the same failure.")
    ] = False,
    browse: Annotated[
        bool, typer.Option("--open", help="Open GitHub's form in a browser, filled in.")
    ] = False,
    submit: Annotated[
        bool, typer.Option("--submit", help="File it, after showing it and asking.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="With --submit, do not ask.")] = False,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The issue's title.")] = None,
    expected: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What should have happened.")
    ] = None,
    edited: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Use this edited draft instead of a new one."),
    ] = None,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Do not run the script; the draft says so.")
    ] = False,
    issue_repo: Annotated[
        str | None,
        typer.Option(metavar="OWNER/NAME", help="Where it goes; the recipe's, else apache/tvm."),
    ] = None,
    api_url: Annotated[
        str | None, typer.Option(metavar="URL", help="GitHub's API, if not the public one.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draft an issue from a stored run. Only --submit publishes it.

    The script in the draft is run first, as it will be pasted.
    """
    from tvmrepro.report.draft import draft_report

    if submit and browse:
        raise UsageError("--submit and --open would both file it.", "use one of them")
    if yes and not submit:
        raise UsageError("--yes answers a question that only --submit asks.", "add --submit")
    settings = options.settings_with(
        api_url=api_url,
        issue_repo=issue_repo,
    )
    with output.progress() as notify:
        draft = draft_report(
            run_id,
            comment=comment,
            issue=issue,
            repo=issue_repo,
            title=title,
            expected=expected,
            edited=edited,
            verify=not no_verify,
            settings=settings,
            notify=notify,
        )
    if file is not None:
        _write(draft, file)
    elif not as_json:
        terminal = sys.stdout.isatty()
        print(output.printable(draft.text) if terminal else draft.text, end="", flush=True)
    _advise(draft, publishing=submit or browse)

    document = _draft_json(draft)
    if duplicates:
        document["duplicates"] = asdict(_search(draft, settings))
    if browse:
        document["form"] = _open(draft, settings)
    if submit:
        shown = file is None and not as_json and (yes or sys.stdout.isatty())
        document["filed"] = _submit(draft, settings, shown=shown, ask=not yes)
    if as_json:
        output.print_json(document)


def _draft_json(draft: Draft) -> dict[str, object]:
    return {
        "run": draft.run.id,
        "repo": draft.repo,
        "issue": draft.issue.number if draft.issue else None,
        "existing": draft.existing or None,
        "title": draft.title or None,
        "body": draft.body,
        "script": draft.script,
        "script_status": draft.script_status,
        "removed": draft.removed,
        "warnings": draft.warnings,
    }


def _write(draft: Draft, file: Path) -> None:
    if draft.run.path and os.path.realpath(file) == os.path.realpath(draft.run.path):
        raise UsageError(f"{file} is the script itself.", "give -o another name, such as issue.md")
    try:
        file.write_text(draft.text, encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Cannot write {file}: {error.strerror}.", "give -o another path"
        ) from error
    output.note(str(file), "wrote")


def _advise(draft: Draft, *, publishing: bool) -> None:
    from tvmrepro.github.address import parse_issue

    if draft.title:
        output.note(draft.title, "title")
    if draft.removed:
        removed = (f"{kind} ({count})" for kind, count in draft.removed.items())
        output.note(", ".join(removed), "removed")
    for warning in draft.warnings:
        output.note(warning, "warning")
    if draft.existing and not draft.issue:
        note = f"; `tvmrepro report {draft.run.id} --comment` drafts a note for it"
        output.note(
            f"this bug is already reported at {draft.existing}"
            + (note if parse_issue(draft.existing) else "")
        )
    if not publishing:
        where = draft.issue or draft.repo
        output.note(f"nothing was published; add --open or --submit to send it to {where}")


def _search(draft: Draft, settings: Settings) -> Duplicates:
    from tvmrepro.github.client import connect
    from tvmrepro.report.duplicates import find_duplicates

    with output.progress() as notify:
        notify(f"Searching the issues of {draft.repo}")
        found = find_duplicates(draft, connect(settings, notify))
    for each in found.ranked:
        title = " ".join(each.title.split())
        output.say(
            (f"{each.score:4.0%}", "bold"), f"  {each.url} ({each.state}) {title}", stderr=True
        )
        output.say((f"      shares: {', '.join(each.matched) or 'little'}", "dim"), stderr=True)
    if not found.queries:
        output.note("This run has no failure with words to search for.", "warning")
    elif not found.ranked:
        output.say(f"No similar issue was found in {draft.repo}.", stderr=True)
    elif not draft.issue:
        output.note("to add to one of these instead: --issue NUMBER")
    if not found.complete:
        output.note("GitHub's results were incomplete, so there may be more.", "warning")
    return found


def _open(draft: Draft, settings: Settings) -> dict[str, object]:
    import subprocess

    from tvmrepro.github.address import api_url, site_of
    from tvmrepro.github.token import VARIABLES
    from tvmrepro.report.form import prefilled_form

    form = prefilled_form(draft, site_of(api_url(settings)))
    # In a child, so that the browser gets neither the token nor standard output.
    opener = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
    variables = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    done = subprocess.run([sys.executable, "-I", "-c", opener, form.url], env=variables, stdout=2)
    if done.returncode:
        output.note(f"no browser could be started; open {form.url}")
    if form.paste:
        why = "a comment cannot be filled in" if draft.issue else "the text is too long for a URL"
        output.note(f"{why}; paste it from {form.paste}")
    return {"url": form.url, "paste": form.paste and str(form.paste), "opened": not done.returncode}


def _submit(draft: Draft, settings: Settings, *, shown: bool, ask: bool) -> dict[str, object]:
    from tvmrepro.github.client import connect
    from tvmrepro.report.draft import save
    from tvmrepro.report.submit import require_token, submit

    kept = f"The draft is kept in {save(draft)}"
    github = connect(settings, lambda text: output.say(text, stderr=True))
    try:
        require_token(github)
    except UsageError as error:
        raise UsageError(error.message, f"{error.hint}. {kept}") from error
    if not shown:
        sys.stderr.write(output.printable(draft.text))
    what = f"a comment on {draft.issue}" if draft.issue else f"a new issue in {draft.repo}"
    output.note(f"{what}, through {github.api}", "destination")
    if ask:
        print("Publish it? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        if not (sys.stdin and sys.stdin.isatty()):
            print(file=sys.stderr)
        if answer.strip().lower() not in ("y", "yes"):
            raise TvmreproError("Nothing was filed.", f"answer y, or add --yes. {kept}")
    filed = submit(draft, github)
    output.note(filed.url, "already filed" if filed.earlier else "filed")
    return asdict(filed)
