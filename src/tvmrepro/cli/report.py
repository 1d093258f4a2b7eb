"""`tvmrepro report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tvmrepro import api
from tvmrepro.cli import groups, options, output
from tvmrepro.errors import TvmreproError, UsageError


@groups.taking(groups.script, groups.repository, groups.guard, groups.edits, groups.github)
def command(
    given: groups.Given,
    run_id: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN_ID]", help="A stored run, by default the last; or a model or script."
        ),
    ] = None,
    blocker: options.Blocker = None,
    tvm: options.Tvm = None,
    file: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the draft here.")
    ] = None,
    force: options.Force = False,
    comment: Annotated[
        bool, typer.Option("--comment", help="Draft a note for an existing issue.")
    ] = False,
    reply: Annotated[
        bool, typer.Option("--reply", help="Draft an answer to someone else's report.")
    ] = False,
    issue: Annotated[
        str | None, typer.Option(metavar="NUMBER_OR_URL", help="Draft a note for this issue.")
    ] = None,
    as_test: Annotated[
        bool, typer.Option("--as-test", help="Write a regression test in TVM's style instead.")
    ] = False,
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
    as_json: options.Json = False,
) -> None:
    """Draft an issue from a stored run. Only --submit publishes it.

    The script in the draft is run first, as it will be pasted.
    """

    if submit and browse:
        raise UsageError("--submit and --open would both file it.", "use one of them")
    if yes and not submit:
        raise UsageError("--yes answers a question that only --submit asks.", "add --submit")
    given.overrides["issue_repo"] = issue_repo
    settings = given.settings
    which: dict[str, Any] = {**given.arguments, "blocker": blocker, "tvm": tvm}
    if as_test:
        of_issues = {
            "--comment": comment,
            "--reply": reply,
            "--issue": issue,
            "--duplicates": duplicates,
            "--open": browse,
            "--submit": submit,
            "--title": title,
            "--expected": expected,
            "--from": edited,
        }
        if flag := next((flag for flag, given in of_issues.items() if given), None):
            raise UsageError(f"{flag} is for an issue, not a test.", f"leave {flag} out")
        _test(run_id, which, file, settings, force=force, verify=not no_verify, as_json=as_json)
        return
    with output.progress() as notify:
        draft = api.draft_report(
            run_id,
            **which,
            comment=comment,
            reply=reply,
            issue=issue,
            repo=issue_repo,
            title=title,
            expected=expected,
            edited=edited,
            verify=not no_verify,
            output=file,
            force=force,
            settings=settings,
            notify=notify,
        )
    if draft.output:
        output.note(str(draft.output), "wrote")
    if submit or browse:
        draft.require_destination()
    if not (draft.output or as_json):
        _print(draft.text)
    _advise(draft, publishing=submit or browse)

    document = draft.document()
    if duplicates:
        document["duplicates"] = _search(draft, settings).document()
    if browse:
        document["form"] = _open(draft, settings)
    if submit:
        shown = file is None and not as_json and (yes or sys.stdout.isatty())
        document["filed"] = _submit(draft, settings, shown=shown, ask=not yes)
    if as_json:
        output.print_json(document)


def _test(
    run_id: str | None,
    which: dict[str, Any],
    file: Path | None,
    settings: api.Settings,
    *,
    force: bool,
    verify: bool,
    as_json: bool,
) -> None:
    with output.progress() as notify:
        test = api.draft_test(
            run_id,
            **which,
            verify=verify,
            output=file,
            force=force,
            settings=settings,
            notify=notify,
        )
    if test.output:
        output.note(str(test.output), "wrote")
    elif not as_json:
        _print(test.text)
    output.note(f"{test.file}, as {test.why_there}", "file")
    output.note(test.reason, "checked" if test.status == "confirmed" else "warning")
    _caution(dict(test.removed), test.warnings)
    if as_json:
        output.print_json(test.document())


def _print(text: str) -> None:
    print(output.printable(text) if sys.stdout.isatty() else text, end="", flush=True)


def _caution(removed: dict[str, int], warnings: tuple[str, ...]) -> None:
    if removed:
        output.note(", ".join(f"{kind} ({count})" for kind, count in removed.items()), "removed")
    for warning in warnings:
        output.note(warning, "warning")


def _advise(draft: api.Draft, *, publishing: bool) -> None:

    if draft.title:
        output.note(draft.title, "title")
    _caution(draft.removed, draft.warnings)
    if draft.existing and draft.title:
        note = f"; `tvmrepro report {draft.run.id} --comment` drafts a note for it"
        output.note(
            f"this bug is already reported at {draft.existing}"
            + (note if draft.existing_takes_comments else "")
        )
    for bug in draft.known:
        if bug.link != draft.existing or not bug.link:
            issue = f", reported at {bug.link}" if bug.link else ""
            verb = "may be" if bug.only_possible else "looks like"
            output.note(f"it {verb} the recipe {bug.name}{issue}", "known")
    if not (draft.title or draft.issue):
        output.note("nothing was published; paste it, or add --issue NUMBER and --submit")
    elif not publishing:
        where = draft.issue or draft.repo
        output.note(f"nothing was published; add --open or --submit to send it to {where}")


def _search(draft: api.Draft, settings: api.Settings) -> api.Duplicates:

    with output.progress() as notify:
        notify(f"Searching the issues of {draft.repo}")
        found = api.find_duplicates(draft, api.connect_github(settings, notify))
    for each in found.ranked:
        title = " ".join(each.title.split())
        output.say(
            (f"{each.score:4.0%}", "bold"), f"  {each.url} ({each.state}) {title}", stderr=True
        )
        output.say((f"      shares: {', '.join(each.matched) or 'little'}", "dim"), stderr=True)
    if not found.queries:
        output.note("This run has no failure with words to search for.", "warning")
    elif not found.ranked:
        output.prose(f"No similar issue was found in {draft.repo}.", stderr=True)
    elif not draft.issue:
        output.note("to add to one of these instead: --issue NUMBER")
    if not found.complete:
        output.note("GitHub's results were incomplete, so there may be more.", "warning")
    return found


def _open(draft: api.Draft, settings: api.Settings) -> dict[str, object]:
    form = api.open_form(draft, settings)
    if not form.opened:
        output.note(f"no browser could be started; open {form.url}")
    if form.paste:
        why = "a comment cannot be filled in" if draft.issue else "the text is too long for a URL"
        output.note(f"{why}; paste it from {form.paste}")
    return form.document()


def _submit(
    draft: api.Draft, settings: api.Settings, *, shown: bool, ask: bool
) -> dict[str, object]:

    kept = f"The draft is kept in {api.keep_draft(draft)}"
    github = api.connect_github(settings, lambda text: output.say(text, stderr=True))
    fixed = draft.main.summary if draft.title and draft.main and draft.main.likely else ""
    if fixed and not ask:
        raise TvmreproError(
            f"Nothing was filed. {fixed}",
            f"to file it anyway, leave out --yes and answer y. {kept}",
        )
    try:
        api.require_token(github)
    except UsageError as error:
        raise UsageError(error.message, f"{error.hint}. {kept}") from error
    if not shown:
        sys.stderr.write(output.printable(draft.text))
    what = f"a comment on {draft.issue}" if draft.issue else f"a new issue in {draft.repo}"
    output.note(f"{what}, through {github.api}", "destination")
    if ask:
        question = f"{fixed} Publish it anyway?" if fixed else "Publish it?"
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        if not (sys.stdin and sys.stdin.isatty()):
            print(file=sys.stderr)
        if answer.strip().lower() not in ("y", "yes"):
            raise TvmreproError(
                "Nothing was filed.", f"answer y{'' if fixed else ', or add --yes'}. {kept}"
            )
    filed = api.submit_report(draft, github)
    output.note(filed.url, "already filed" if filed.earlier else "filed")
    return filed.document()
