"""--duplicates, --open and --submit, against the mock of GitHub."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from github_mock import DROPPED, TOKEN, Reply, primary_limit, refusal

from tvmrepro import api
from tvmrepro.errors import UsageError
from tvmrepro.github.client import GitHub, GitHubError
from tvmrepro.install.model import Identity
from tvmrepro.settings import Settings, load_settings
from tvmrepro.verdict.model import Failure

REPO = "apache/tvm"


pytestmark = pytest.mark.slow


@pytest.fixture
def failing(script, github):
    """Stores a real failing run of a script with these header lines."""

    def run(*keys, code='assert False, "the sum of the tensors is wrong"'):
        header = ["/// script", "[tool.tvmrepro]", "needs-tvm = false", *keys, "///"]
        return api.run(script("".join(f"# {line}\n" for line in header) + code))[0]

    return run


@pytest.fixture
def draft(failing):
    failing()
    return api.draft_report(verify=False)


@pytest.fixture
def client(github):
    return GitHub(github.url, TOKEN, sleep=lambda _: None)


def kept(home):
    return [path.read_text() for path in sorted(home.glob("drafts/*.md"))]


def test_submit_shows_the_text_and_destination_and_needs_a_yes(cli, failing, github, home):
    failing(code="import os\nprint(os.getenv('GITHUB_TOKEN'), flush=True)\nos.abort()")
    for answer in ("", "n\n"):
        ran = cli("report", "--submit", "--json", "--no-verify", input=answer)
        assert (ran.code, ran.json["error"], github.requests) == (3, "Nothing was filed.", [])
    assert f"a new issue in {REPO}" in ran.err and kept(home)[0] in ran.err

    ran = cli("report", "--submit", "--json", input="y\n")
    (issue,) = github.repos[REPO]
    assert ran.json["filed"] == {"url": issue["html_url"], "earlier": False}
    assert (issue["title"], issue["body"]) == (ran.json["title"], ran.json["body"])
    records = [path for path in home.rglob("*") if path.is_file() and "cache" not in path.parts]
    assert records and not any(TOKEN.encode() in path.read_bytes() for path in records)


def test_edited_draft_is_what_gets_filed_after_redaction(cli, failing, github):
    failing()
    assert cli("report", "-o", "issue.md", "--title", "My title").out == ""
    assert github.requests == []
    text = Path("issue.md").read_text()
    Path("issue.md").write_text(text.replace("**TODO:** say what", f"With {TOKEN}, nothing"))
    assert cli("report", "--from", "issue.md", "--submit", "--yes").code == 0
    (issue,) = github.repos[REPO]
    assert issue["title"] == "[Bug] My title"
    assert issue["body"] == text.partition("\n\n")[2].replace(
        "**TODO:** say what", "With <token>, nothing"
    )


def test_submit_without_a_token_says_where_to_get_one(draft, github):
    with pytest.raises(UsageError) as caught:
        api.submit_report(draft, GitHub(github.url))
    assert "GH_ENTERPRISE_TOKEN" in caught.value.hint and github.requests == []


@pytest.mark.parametrize(
    ("status", "said"),
    [(401, "Bad credentials"), (404, "Not Found"), (410, "disabled"), (422, "body invalid")],
)
def test_refused_submit_keeps_the_draft_and_can_be_repeated(
    draft, github, client, home, status, said
):
    attempt = replace(draft, body="x" * 70_000) if status == 422 else draft
    attempt = replace(attempt, repo="apache/nonesuch") if status == 404 else attempt
    github.issues_disabled = {REPO} if status == 410 else set()
    with pytest.raises(GitHubError, match=f"{status}: .*{said}") as caught:
        api.submit_report(attempt, GitHub(github.url, "expired") if status == 401 else client)
    assert Path(caught.value.hint.rpartition(" ")[2]).read_text() == attempt.text
    github.issues_disabled = set()
    assert not api.submit_report(draft, client).earlier and len(github.repos[REPO]) == 1


@pytest.mark.parametrize("fault", [DROPPED, refusal(503, "Unavailable"), primary_limit(3000)])
def test_submit_that_never_arrived_is_sent_by_the_retry(draft, github, client, home, fault):
    github.fail("POST", fault)
    with pytest.raises(GitHubError, match=r"not known to have been filed|rate limit"):
        api.submit_report(draft, client)
    assert (kept(home), github.repos[REPO]) == ([draft.text], [])
    assert api.submit_report(draft, client).url == github.repos[REPO][0]["html_url"]


@pytest.mark.parametrize("fault", [DROPPED, refusal(503, "Unavailable"), Reply(201, b'{"num')])
def test_submit_whose_answer_was_lost_is_found_at_once(draft, github, client, fault):
    github.fail("POST", fault, after_acting=True)
    assert api.submit_report(draft, client).url.endswith("/issues/1")
    assert len(github.sent("POST")) == 1


@pytest.mark.parametrize("issue", [None, "1"])
def test_retry_never_files_twice_even_after_an_outage_and_an_edit(failing, github, client, issue):
    github.add_issue(REPO, "Older", comments=map(str, range(120)))
    failing()
    draft = api.draft_report(issue=issue, verify=False)
    github.fail("POST", DROPPED, after_acting=True)
    github.fail("GET", *[DROPPED] * 6)
    for _ in range(2):
        with pytest.raises(GitHubError):
            api.submit_report(draft, client)
    for number in range(120):
        github.add_issue(REPO, f"Newer {number}")
    failing()
    again = api.draft_report(issue=issue, title=None if issue else "Other", verify=False)
    first, second = (api.submit_report(again, client) for _ in range(2))
    assert first == second and first.earlier and len(github.sent("POST")) == 1
    assert first.url.endswith("#issuecomment-121" if issue else "/issues/2")


def test_simultaneous_submits_file_once(draft, github, client):
    with ThreadPoolExecutor(3) as pool:
        filed = list(pool.map(api.submit_report, [draft] * 3, [client] * 3))
    assert len({each.url for each in filed}) == len(github.repos[REPO]) == 1


def test_saved_draft_that_the_user_edited_is_not_overwritten(draft, github, client, home):
    api.submit_report(draft, client)
    next(home.glob("drafts/*.md")).write_text("mine")
    api.submit_report(draft, client)
    assert kept(home) == ["mine", draft.text]


def test_destination_is_the_flags_then_the_recipes_then_the_settings(failing, script):
    def destination(**choices):
        return api.draft_report(verify=False, **choices).repo

    mine = Settings(issue_repo="me/fork")
    failing()
    assert (destination(), destination(settings=mine)) == (REPO, "me/fork")
    script('issue-repo = "someone/else"', ".tvmrepro.toml")
    with pytest.raises(UsageError, match="not trusted"):
        destination(settings=load_settings())
    failing('issue-repo = "apache/mxnet"')
    assert (destination(settings=mine), destination(repo="a/b")) == ("apache/mxnet", "a/b")


def test_comment_goes_to_the_recipes_issue(cli, failing, github):
    github.add_issue("tlc-pack/relax", "Known", number=206)
    failing('link = "https://github.com/tlc-pack/relax/issues/206"')
    with pytest.raises(UsageError, match="not in me/fork"):
        api.draft_report(comment=True, repo="me/fork")
    ran = cli("report", "--comment", "--submit", "--yes")
    assert [comment["body"] for comment in github.comments["tlc-pack/relax", 206]] == [ran.out]
    failing('link = "https://forum.example.org/t/1"')
    assert api.draft_report(comment=True).issue is None
    for publish in (["--submit", "--yes"], ["--open"]):
        ran = cli("report", "--comment", "--no-verify", *publish)
        assert ran.code == 2 and "not on GitHub" in " ".join(ran.err.split())


@pytest.mark.parametrize(("written_in", "comments"), [(1, 1), (2, 2)])
def test_a_wheel_is_news_beside_its_release_unless_it_was_filed_under_that_name(
    failing, github, client, home, written_in, comments
):
    github.add_issue(REPO, "Known", number=7)
    failing(f'link = "https://github.com/{REPO}/issues/7"')
    draft = api.draft_report(comment=True, verify=False)

    def submit(kind):
        run = replace(draft.run, tvm=Identity(kind, "", "abcdef", "0.25.0"))
        api.submit_report(replace(draft, run=run), client)

    submit("release")
    (entry,) = home.glob("**/submissions/*.json")
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": written_in}))
    submit("wheel")
    submit("wheel")
    assert len(github.comments[REPO, 7]) == comments


def test_duplicates_are_ranked_by_how_much_of_the_signature_they_hold(draft, github, client):
    frames = ("tvm::runtime::StorageObj::AllocTensor", "tvm::runtime::VirtualMachine::RunLoop")
    failure = Failure("signal", f"SIGSEGV in {frames[0]}", "SIGSEGV", frames)
    run = replace(draft.run, failure=failure)
    draft = replace(draft, run=run, title="[Bug] A crash", search_text=(failure.message, *frames))
    github.add_issue(REPO, "Segfault", "in StorageObj::AllocNDArray", state="closed")
    github.add_issue(REPO, "It dies", "Segfault in " + " ".join(frames), state="closed")
    for _ in range(110):
        github.add_issue(REPO, "Another crash")
    github.add_issue(REPO, "Unrelated")
    found = api.find_duplicates(draft, client)
    assert [each.number for each in found.ranked[:3]] == [2, 1, 112] and found.complete
    assert "StorageObj::AllocTensor" in found.ranked[0].matched


def test_search_holds_no_secret_and_no_qualifier_from_the_message(failing, github, client):
    failing(code=f'assert False, "{TOKEN} repo:other/place OR NOT " + "longword" * 60')
    found = api.find_duplicates(api.draft_report(verify=False), client)
    queries = [request.query["q"] for request in github.requests]
    assert found.ranked == () and queries
    assert all("0123456789" not in query and query.count("repo:") == 1 for query in queries)


def test_empty_and_incomplete_searches_are_said_to_be_so(cli, failing, github):
    failing()
    github.incomplete_results = True
    ran = cli("report", "--duplicates", "--no-verify")
    assert "No similar issue" in ran.err and "incomplete" in ran.err and "### Triage" in ran.out
    github.add_issue(REPO, "[bold]the sum of the tensors is wrong\x1b[2J")
    ran = cli("report", "--duplicates", "--no-verify", "--json")
    assert ran.json["duplicates"]["ranked"][0]["number"] == 1
    assert "(open) [bold]the sum" in ran.err and "\x1b" not in ran.err


def test_open_gives_the_browser_a_filled_form_and_no_token(cli, failing, script, github):
    browser = script('#!/bin/sh\necho noise\nprintf %s "$1$GITHUB_TOKEN" > visited\n', "browser")
    browser.chmod(0o755)
    failing(code='assert False, "a & b #1 100%"')
    ran = cli("report", "--open", "--json", env={"BROWSER": os.fspath(browser)})
    url = urlsplit(Path("visited").read_text())
    assert f"{url.scheme}://{url.netloc}{url.path}" == f"{github.url}/{REPO}/issues/new"
    fields = {"template": "bug-report.md", "title": ran.json["title"], "body": ran.json["body"]}
    assert parse_qs(url.query) == {key: [value] for key, value in fields.items()}


def test_body_too_long_for_a_url_is_saved_for_pasting(draft, github):
    draft = replace(draft, body="é" * 2000)
    form = api.prefilled_form(draft, github.url)
    assert "body=" not in form.url and form.paste.read_text() == draft.text
