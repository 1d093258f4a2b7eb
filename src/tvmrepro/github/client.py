"""The few calls of GitHub's REST API that tvmrepro makes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import msgspec
import requests

from tvmrepro import __version__
from tvmrepro.errors import TvmreproError
from tvmrepro.github import address
from tvmrepro.github.address import IssueRef
from tvmrepro.github.token import find_token, how_to_give_token
from tvmrepro.progress import Notify, Progress, silent
from tvmrepro.settings import Settings

T = TypeVar("T")

_ATTEMPTS = 3
_REDIRECTS = 5
_LONGEST_WAIT = 65
_SEARCH_PAGES = 3
_MOST_SEARCH_PAGES = 10
"""GitHub gives no more of one search."""
_LIST_PAGES = 100
_SECONDS = (10, 60)
_HINTS = {
    403: "check that the token may read and write this repository's issues",
    404: "check the repository and the number; a private one needs a token that can see it",
    410: "the issue was deleted, or the repository has issues turned off; choose another",
    422: "check the repository's name, and the text that GitHub objects to",
}


class GitHubError(TvmreproError):
    """GitHub refused a request, or could not be asked."""

    def __init__(self, message: str, hint: str, status: int | None = None) -> None:
        super().__init__(message, hint)
        self.status = status


class NoAnswer(GitHubError):
    """The request may or may not have had its effect."""


class User(msgspec.Struct, frozen=True):
    login: str


class Comment(msgspec.Struct, frozen=True):
    html_url: str
    body: str | None = None
    user: User | None = None
    created_at: str = ""


class Issue(msgspec.Struct, frozen=True):
    number: int
    title: str
    html_url: str
    state: str = "open"
    body: str | None = None
    user: User | None = None
    created_at: str = ""


class _SearchPage(msgspec.Struct):
    total_count: int
    incomplete_results: bool
    items: list[Issue]


@dataclass(frozen=True)
class Discussion:
    issue: Issue
    comments: tuple[Comment, ...]


@dataclass(frozen=True)
class Matches:
    issues: tuple[Issue, ...]
    complete: bool
    """False when GitHub gave up early, or had more than was fetched."""


def connect_github(settings: Settings, notify: Notify = silent) -> GitHub:
    """A client for the API that the user chose, with their token if they have one."""
    api = address.api_url(settings)
    return GitHub(api, find_token(api), notify)


class GitHub:
    """Talks to one origin only, whatever a redirect or a `Link` header says."""

    def __init__(
        self,
        api: str,
        token: str | None = None,
        notify: Notify = silent,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.api = api
        self.site = address.site_of(api)
        self._token = token
        self._notify = notify
        self._sleep = sleep

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def thread(self, issue: IssueRef) -> Discussion:
        """One issue with all its comments."""
        response = self._request("GET", self._url(f"repos/{issue.repo}/issues/{issue.number}"))
        return Discussion(self._decode(response, Issue), tuple(self.comments(issue)))

    def comments(self, issue: IssueRef, since: str | None = None) -> Iterator[Comment]:
        path = f"repos/{issue.repo}/issues/{issue.number}/comments"
        for page in self._pages(self._url(path, per_page=100, since=since)):
            yield from self._decode(page, list[Comment])

    def issues(self, repo: str, since: str) -> Iterator[Issue]:
        """Those changed since then, newest first. Unlike a search, this has no index to lag."""
        url = self._url(f"repos/{repo}/issues", state="all", per_page=100, since=since)
        for page in self._pages(url):
            yield from self._decode(page, list[Issue])

    def search(self, repo: str, terms: str, *, newest: int | None = None) -> Matches:
        """The best matches, or at least the `newest` so many. All are issues of `repo`."""
        # Without the brackets, an OR among the terms would reach past the repository.
        query = f"( {terms.strip()} ) " * bool(terms.strip()) + f"repo:{repo} is:issue"
        order = {"sort": "created", "order": "desc"} if newest else {}
        url = self._url("search/issues", q=query, advanced_search="true", per_page=100, **order)
        found: list[Issue] = []
        cut_short, total, seen = False, 0, 0
        most = _MOST_SEARCH_PAGES if newest else _SEARCH_PAGES
        for _, response in zip(range(most), self._pages(url), strict=False):
            page = self._decode(response, _SearchPage)
            found += (issue for issue in page.items if _is_of(issue, repo))
            seen += len(page.items)
            cut_short, total = cut_short or page.incomplete_results, page.total_count
            if newest and len(found) >= newest:
                break
        return Matches(tuple(found), not cut_short and seen >= total)

    def get(self, path: str, kind: type[T]) -> T:
        return self._decode(self._request("GET", self._url(path)), kind)

    def get_all(self, path: str, kind: type[list[T]]) -> Iterator[T]:
        for page in self._pages(self._url(path, per_page=100)):
            yield from self._decode(page, kind)

    def get_bytes(self, path: str, media: Literal["diff", "raw"], **query: object) -> bytes:
        return self._request("GET", self._url(path, **query), media=f".{media}").content

    def create_issue(self, repo: str, title: str, body: str) -> str:
        """The new issue's URL."""
        url = self._url(f"repos/{repo}/issues")
        response = self._request("POST", url, {"title": title, "body": body})
        return self._decode(response, Issue).html_url

    def create_comment(self, issue: IssueRef, body: str) -> str:
        """The new comment's URL."""
        url = self._url(f"repos/{issue.repo}/issues/{issue.number}/comments")
        return self._decode(self._request("POST", url, {"body": body}), Comment).html_url

    def _url(self, path: str, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value is not None})
        return f"{self.api}/{path}" + (f"?{given}" if given else "")

    def _pages(self, url: str) -> Iterator[requests.Response]:
        for _ in range(_LIST_PAGES):
            response = self._request("GET", url)
            yield response
            if "next" not in response.links:
                return
            url = self._on_same_origin(response, response.links["next"]["url"])
        raise GitHubError(
            f"{self.api} gave more than {_LIST_PAGES} pages.", "look at it in a browser instead"
        )

    def _request(
        self, method: str, url: str, data: Mapping[str, str] | None = None, media: str = "+json"
    ) -> requests.Response:
        """Reads are repeated after a fault. Writes are repeated only after a rate limit."""
        attempt = 0
        while True:
            attempt += 1
            try:
                response = self._follow(method, url, data, media)
            except NoAnswer:
                if method != "GET" or attempt == _ATTEMPTS:
                    raise
                self._sleep(attempt / 2)
                continue
            if 200 <= response.status_code < 300:
                return response
            wait = _rate_limit_wait(response, attempt)
            if wait is None:
                hint = self._hint(response.status_code)
                raise GitHubError(self._describe(response), hint, response.status_code)
            if wait > _LONGEST_WAIT or attempt == _ATTEMPTS:
                higher = f"; for a higher limit, {how_to_give_token(self.api)}"
                more = "" if self.has_token else higher
                raise GitHubError(
                    f"GitHub's rate limit is used up (HTTP {response.status_code}).",
                    f"try again in {wait // 60 + 1:.0f} min{more}",
                    response.status_code,
                )
            self._notify(Progress("Waiting for GitHub's rate limit", f"{wait:.0f} s"))
            self._sleep(wait)

    def _hint(self, status: int) -> str:
        how = how_to_give_token(self.api)
        if status == 401:
            return f"{'renew the' if self.has_token else 'it needs a'} token: {how}"
        hint = _HINTS.get(status, "check --api-url and the repository")
        return f"{hint}. None was sent: {how}" if status == 404 and not self.has_token else hint

    def _follow(
        self, method: str, url: str, data: Mapping[str, str] | None, media: str
    ) -> requests.Response:
        # Left to itself, requests would turn a redirected POST into a GET.
        for _ in range(_REDIRECTS):
            response = self._send(method, url, data, media)
            if response.status_code >= 500 or (response.status_code, method) == (303, "POST"):
                raise NoAnswer(self._describe(response), "try again later", response.status_code)
            if not response.is_redirect:
                return response
            url = self._on_same_origin(response, response.headers["location"])
        raise GitHubError(f"{self.api} redirects without end.", "check --api-url")

    def _send(
        self, method: str, url: str, data: Mapping[str, str] | None, media: str
    ) -> requests.Response:
        headers = {
            "Accept": f"application/vnd.github{media}",
            "User-Agent": f"tvmrepro/{__version__}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        with requests.Session() as session:
            # A proxy could read a token that goes to this machine over plain HTTP.
            session.trust_env = not address.is_loopback(self.api)
            try:
                return session.request(
                    method,
                    url,
                    json=data,
                    headers=headers,
                    auth=self._authorise,
                    timeout=_SECONDS,
                    allow_redirects=False,
                )
            except (requests.RequestException, ValueError) as error:
                raise NoAnswer(
                    f"The connection to {self.api} failed ({type(error).__name__}).",
                    "check the network and --api-url, then try again",
                ) from error

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Used even without a token, because requests would otherwise read ~/.netrc."""
        if self._token is not None:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _on_same_origin(self, response: requests.Response, location: str) -> str:
        with suppress(ValueError):
            url = urljoin(response.url, location)
            # Parsers disagree about where the host of a URL with these characters starts.
            plain = not {"@", "\\"} & set(url.partition("?")[0])
            if plain and address.origin(url) == address.origin(self.api):
                return url
        raise GitHubError(
            f"{self.api} points to another host ({self._quoted(location)}), which was not asked.",
            "if you trust that host, name it with --api-url",
        )

    def _decode(self, response: requests.Response, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=kind)
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise NoAnswer(
                f"{self.api} did not answer as GitHub's API does: {error}.", "check --api-url"
            ) from error

    def _describe(self, response: requests.Response) -> str:
        said = response.reason or ""
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            answer = response.json()
            said = str(answer["message"])
            for error in answer.get("errors", ()):
                parts = [error] if isinstance(error, str) else [error.get("message")]
                parts = parts if parts[0] else [error.get("field"), error.get("code")]
                said += "; " + " ".join(map(str, filter(None, parts)))
        return f"GitHub answered {response.status_code}: {self._quoted(said).rstrip('.')}."

    def _quoted(self, text: str) -> str:
        return (text.replace(self._token, "<token>") if self._token else text)[:300]


def _is_of(issue: Issue, repo: str) -> bool:
    return urlsplit(issue.html_url).path.lower().startswith(f"/{repo.lower()}/issues/")


def _rate_limit_wait(response: requests.Response, attempt: int) -> float | None:
    """Seconds to wait, or None when the refusal has another cause."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    used_up = headers.get("x-ratelimit-remaining") == "0"
    with suppress(KeyError, ValueError):
        return max(0, int(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        if used_up:
            return max(0, int(headers["x-ratelimit-reset"]) - time.time()) + 1
    if used_up or response.status_code == 429 or "rate limit" in response.text.lower():
        return 60 * attempt
    return None
