"""The GitHub client, against the mock."""

import os

import pytest
from github_mock import (
    DROPPED,
    TOKEN,
    MockGitHub,
    Reply,
    primary_limit,
    redirect,
    refusal,
    secondary_limit,
)

from tvmrepro.errors import UsageError
from tvmrepro.github.address import IssueRef, api_url, checked_repo, parse_issue, site_of
from tvmrepro.github.client import GitHub, GitHubError, NoAnswer, connect_github
from tvmrepro.github.token import find_token, how_to_give_token
from tvmrepro.settings import Settings, load_settings, trust

pytestmark = pytest.mark.slow

REPO = "apache/tvm"


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(github, waits):
    return GitHub(github.url, TOKEN, sleep=waits.append)


def test_thread_has_the_comments_of_every_page(github):
    github.add_issue(REPO, "A crash", "text", number=7, comments=map(str, range(205)))
    thread = connect_github(Settings()).thread(IssueRef(REPO, 7))
    assert (thread.issue.title, thread.issue.body) == ("A crash", "text")
    assert [comment.body for comment in thread.comments] == list(map(str, range(205)))
    assert {r.headers["x-github-api-version"] for r in github.requests} == {"2022-11-28"}


@pytest.mark.parametrize(
    ("stored", "fetched", "complete"), [(0, 0, True), (130, 130, True), (350, 300, False)]
)
def test_search_pages_and_says_whether_it_saw_everything(github, client, stored, fetched, complete):
    for _ in range(stored):
        github.add_issue(REPO, "segfault")
    matches = client.search(REPO, "segfault")
    assert (len({issue.number for issue in matches.issues}), matches.complete) == (
        fetched,
        complete,
    )


def test_search_that_github_cut_short_is_incomplete(github, client):
    github.incomplete_results = True
    assert not client.search(REPO, "segfault").complete


def test_primary_rate_limit_waits_for_the_reset(github, client, waits):
    github.fail("GET", primary_limit(50))
    assert client.search(REPO, "x").complete
    assert len(waits) == 1 and 1 < waits[0] <= 51


@pytest.mark.parametrize(
    ("reply", "wait"),
    [(secondary_limit(7), 7), (secondary_limit(9, 429), 9), (secondary_limit(), 60)],
)
def test_secondary_rate_limit_waits_as_told_or_a_minute(github, client, waits, reply, wait):
    github.fail("POST", reply)
    assert client.create_issue(REPO, "title", "body") == f"{github.url}/{REPO}/issues/1"
    assert (waits, len(github.repos[REPO])) == ([wait], 1)


def test_long_or_lasting_rate_limit_is_an_error(github, client, waits):
    github.fail("GET", primary_limit(1800), *[secondary_limit(1)] * 3)
    for expected_waits in ([], [1, 1]):
        with pytest.raises(GitHubError, match="rate limit") as caught:
            client.search(REPO, "x")
        assert waits == expected_waits and "try again in" in caught.value.hint


def test_refusal_that_is_no_rate_limit_is_not_repeated(github, client):
    github.fail("POST", refusal(403, f"{TOKEN} may not do that"))
    with pytest.raises(GitHubError, match="403: <token> may not do that"):
        client.create_issue(REPO, "title", "body")
    assert len(github.requests) == 1


@pytest.mark.parametrize("fault", [DROPPED, refusal(503, "Service unavailable")])
def test_read_is_repeated_after_a_fault_and_write_is_not(github, client, fault):
    github.fail("GET", fault, fault)
    assert client.search(REPO, "x").issues == ()
    github.fail("POST", fault)
    with pytest.raises(NoAnswer):
        client.create_issue(REPO, "title", "body")
    assert (len(github.sent("GET")), len(github.sent("POST"))) == (3, 1)


def test_answer_that_is_not_githubs_is_an_error(github, client):
    github.fail("GET", Reply(200, b"<html>Sign in</html>"))
    with pytest.raises(GitHubError, match="did not answer as GitHub's API does"):
        client.search(REPO, "x")


@pytest.mark.parametrize("status", [301, 307])
def test_post_follows_a_renamed_repository_as_a_post(github, client, status):
    github.fail("POST", redirect(status, f"{github.url}/repos/{REPO}/issues"))
    assert client.create_issue("dmlc/tvm", "title", "body").endswith(f"{REPO}/issues/1")
    assert github.repos[REPO][0]["body"] == "body"


def test_no_redirect_or_page_link_leads_to_another_host(github, client):
    with MockGitHub() as other:
        elsewhere = f"{other.url}/search/issues?q=x"
        page = {"total_count": 200, "incomplete_results": False, "items": []}
        github.fail("GET", redirect(302, elsewhere))
        github.fail("GET", Reply(200, page, {"Link": f'<{elsewhere}>; rel="next"'}))
        for _ in range(2):
            with pytest.raises(GitHubError, match="another host"):
                client.search(REPO, "x")
        assert other.requests == []


def test_redirect_loop_ends(github, client):
    github.fail("GET", *[redirect(302, "/search/issues")] * 9)
    with pytest.raises(GitHubError, match="without end"):
        client.search(REPO, "x")


def test_netrc_and_proxy_are_not_given_the_request(github, script, monkeypatch):
    monkeypatch.setenv("NETRC", str(script("default login me password other", "netrc")))
    with MockGitHub() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for token in (None, TOKEN):
            GitHub(github.url, token).search(REPO, "x")
        assert proxy.requests == []
    assert [r.headers.get("authorization") for r in github.requests] == [None, f"Bearer {TOKEN}"]


PUBLIC, SERVER = "https://api.github.com", "https://git.example.org/api/v3"
LOCAL = "http://127.0.0.1:9"
GH, GITHUB = "GH_TOKEN", "GITHUB_TOKEN"
ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@pytest.fixture
def token_order(script, monkeypatch):
    """Every source that gives an API's token, from first to last. Nothing is sent anywhere."""
    answer = 'echo "${GH_TOKEN}${GH_ENTERPRISE_TOKEN}gh:$4"'
    gh = script(f'#!/bin/sh\n[ -z "$LOGGED_OUT" ] && {answer}\n', "bin/gh")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}{os.pathsep}{os.environ['PATH']}")
    for name in (GH, GITHUB, *ENTERPRISE):
        monkeypatch.setenv(name, f"{name}\n")
    for name in ("GH_HOST", "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)

    def order(api):
        while token := find_token(api):
            yield token
            if token.startswith("gh:"):
                monkeypatch.setenv("LOGGED_OUT", "1")
            else:
                monkeypatch.delenv(token)

    return order


@pytest.mark.parametrize(
    ("api", "beside", "expected"),
    [
        (PUBLIC, {}, [GH, GITHUB, "gh:github.com"]),
        ("https://api.acme.ghe.com", {}, [GH, GITHUB, "gh:acme.ghe.com"]),
        (SERVER, {}, [*ENTERPRISE, "gh:git.example.org"]),
        (LOCAL, {}, [*ENTERPRISE, "gh:127.0.0.1:9"]),
        (LOCAL, {"GITHUB_API_URL": "http://127.0.0.1:8"}, [*ENTERPRISE, "gh:127.0.0.1:9"]),
        ("https://github.com.example.org", {}, [*ENTERPRISE, "gh:github.com.example.org"]),
        (SERVER, {"GH_HOST": "other.example.org"}, ["gh:git.example.org"]),
        (SERVER, {"GH_HOST": "Git.Example.org"}, [*ENTERPRISE, "gh:git.example.org"]),
        (PUBLIC, {"GH_HOST": "git.example.org"}, [GH, GITHUB, "gh:github.com"]),
        (PUBLIC, {"GH_HOST": "acme.ghe.com"}, ["gh:github.com"]),
        (PUBLIC, {"GH_HOST": "acme.ghe.com", "GITHUB_API_URL": PUBLIC}, [GITHUB, "gh:github.com"]),
        (SERVER, {"GITHUB_API_URL": PUBLIC}, [*ENTERPRISE, "gh:git.example.org"]),
        (SERVER, {"GITHUB_API_URL": SERVER}, [*ENTERPRISE, GITHUB, "gh:git.example.org"]),
        (PUBLIC, {"GITHUB_API_URL": SERVER}, [GH, "gh:github.com"]),
    ],
)
def test_token_is_chosen_as_gh_does_and_not_for_another_host(
    token_order, monkeypatch, api, beside, expected
):
    for name, value in beside.items():
        monkeypatch.setenv(name, value)
    assert list(token_order(api)) == expected


def test_api_url_gets_no_token_of_github_com_and_the_error_names_its_own(cli, script, github):
    header = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\n"
    cli("run", script(header + 'raise SystemExit("wrong")'))
    command = ("report", "--no-verify", "--duplicates", "--submit", "--yes", "-o", "issue.md")
    with MockGitHub() as other:
        refused = cli(*command, "--api-url", other.url, env={GH: TOKEN})
        assert refused.code == 2 and "set GH_ENTERPRISE_TOKEN" in " ".join(refused.err.split())
        assert other.requests and not any("authorization" in r.headers for r in other.requests)
        assert cli(*command, "--api-url", other.url, env={ENTERPRISE[0]: TOKEN}).code == 0
        assert len(other.sent("POST")) == 1 and github.requests == []


@pytest.mark.parametrize(
    ("api", "host", "advice"),
    [
        (PUBLIC, "", "set GH_TOKEN, or run `gh auth login`"),
        ("https://api.acme.ghe.com", "", "set GH_TOKEN, or run `gh auth login --hostname acme."),
        (SERVER, "other.example.org", "set GH_ENTERPRISE_TOKEN with GH_HOST=git.example.org, "),
    ],
)
def test_advice_names_the_variable_for_that_host(monkeypatch, api, host, advice):
    monkeypatch.setenv("GH_HOST", host)
    assert how_to_give_token(api).startswith(advice)


def test_pull_request_on_another_host_is_not_fetched(cli, script, github):
    with MockGitHub() as other:
        ran = cli("run", script("import tvm"), "--patch", f"{other.url}/{REPO}/pull/1")
        assert ran.code == 2 and other.requests == github.requests == []


def test_token_is_not_for_plain_http_and_a_broken_one_is_not_quoted(token_order, monkeypatch):
    monkeypatch.delenv(GH)
    assert find_token("http://git.example.org/api/v3") is None
    monkeypatch.setenv("GITHUB_TOKEN", "two\nlines")
    with pytest.raises(UsageError, match="GITHUB_TOKEN") as caught:
        find_token("https://api.github.com")
    assert "lines" not in caught.value.message


def test_folder_names_the_api_only_once_trusted(github, script):
    path = script(f'api-url = "{github.url}/v3/"', ".tvmrepro.toml")
    with pytest.raises(UsageError, match="not trusted"):
        api_url(load_settings())
    trust(path)
    assert api_url(load_settings()) == f"{github.url}/v3"


@pytest.mark.parametrize("url", ["example.org", "ftp://x", "https://me:secret@x", "http://x:port"])
def test_malformed_api_address_is_refused_unquoted(url):
    with pytest.raises(UsageError) as caught:
        api_url(Settings(api_url=url))
    assert url not in caught.value.message


def test_names_of_issues_repositories_and_sites():
    assert parse_issue("https://github.com/apache/tvm/issues/7#issuecomment-1") == IssueRef(REPO, 7)
    assert parse_issue("apache/tvm#7") == IssueRef(REPO, 7)
    assert parse_issue("https://example.org/apache/tvm/issues/7") is None
    assert site_of("https://api.github.com") == "https://github.com"
    assert checked_repo("https://github.com/apache/tvm.git") == REPO
    for name in ("tvm", "apache/..", "apache/tvm/../x", "apache/tvm is:pr"):
        with pytest.raises(UsageError):
            checked_repo(name)
