"""GitHub's REST API on the loopback interface: issues, comments, search and pull requests.

Statuses, headers, fields and limits follow GitHub's published description of them.
"""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest
from patches import diff_of

TOKEN = "token-for-the-mock-0123456789"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None


@dataclass
class Reply:
    """No status closes the connection unanswered."""

    status: int | None
    body: object = None
    headers: dict = field(default_factory=dict)


def refusal(status, message, headers=None, **more):
    return Reply(status, {"message": message, "status": str(status), **more}, headers or {})


def primary_limit(seconds):
    reset = str(int(time.time()) + seconds)
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}
    return refusal(403, "API rate limit exceeded", headers)


def secondary_limit(seconds=None, status=403):
    headers = {"x-ratelimit-remaining": "9"}
    if seconds is not None:
        headers["retry-after"] = str(seconds)
    return refusal(status, "You have exceeded a secondary rate limit", headers)


def redirect(status, location):
    return refusal(status, "Moved", {"Location": location}, url=location)


DROPPED = Reply(None)


class MockGitHub:
    def __init__(self):
        self.repos = {"apache/tvm": [], "apache/mxnet": [], "tlc-pack/relax": []}
        self.comments = {}
        self.pulls = {}
        self.ahead_by = 3
        """How many commits a pull request's base has that any other commit lacks."""
        self.issues_disabled = set()
        self.incomplete_results = False
        self.stray_results = []
        self.requests = []
        self._faults = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add_issue(self, repo, title, body="", *, number=None, state="open", comments=()):
        issues = self.repos.setdefault(repo, [])
        number = number or max((issue["number"] for issue in issues), default=0) + 1
        issue = self._post(f"{self.url}/{repo}/issues/{number}", body)
        issues.append(issue | {"number": number, "title": title, "state": state})
        self.comments[repo, number] = []
        for text in comments:
            self.add_comment(repo, number, text)
        return issues[-1]

    def add_comment(self, repo, number, body):
        comments = self.comments[repo, number]
        url = f"{self.url}/{repo}/issues/{number}#issuecomment-{len(comments) + 1}"
        comments.append(self._post(url, body))
        return comments[-1]

    def add_pull(self, number, files, *, too_large=False, without_hunks=()):
        """`files` gives each path's text before and after; None where it does not exist."""
        self.pulls[number] = files, too_large, without_hunks
        return f"{self.url}/apache/tvm/pull/{number}"

    def fail(self, method, *replies, after_acting=False):
        """Answer the next requests of this method so, with or without doing what they ask."""
        self._faults += [(method, reply, after_acting) for reply in replies]

    def sent(self, method):
        return [request for request in self.requests if request.method == method]

    def answer(self, request):
        self.requests.append(request)
        fault = next((fault for fault in self._faults if fault[0] == request.method), None)
        if fault is None:
            return self._route(request)
        self._faults.remove(fault)
        if fault[2]:
            self._route(request)
        return fault[1]

    def _post(self, url, body):
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        times = {"created_at": now, "updated_at": now}
        return {"html_url": url, "body": body or None, "user": {"login": "reporter"}, **times}

    def _route(self, request):
        credentials = request.headers.get("authorization")
        if "user-agent" not in request.headers:
            return refusal(403, "A User-Agent header is required")
        if request.headers.get("x-github-api-version", "2022-11-28") != "2022-11-28":
            return refusal(400, "Unsupported API version")
        if credentials not in (None, f"Bearer {TOKEN}"):
            return refusal(401, "Bad credentials")
        if request.method == "POST" and credentials is None:
            return refusal(401, "Requires authentication")
        if request.path == "/search/issues":
            return self._search(request)
        if found := re.fullmatch(r"/repos/apache/tvm/(pulls|compare|contents)/(.+)", request.path):
            return self._pull(request, found[1], unquote(found[2]))
        path = re.fullmatch(r"/repos/([^/]+/[^/]+)/issues(?:/(\d+)(/comments)?)?", request.path)
        if path is None or path[1] not in self.repos:
            return refusal(404, "Not Found")
        repo, number = path[1], int(path[2] or 0)
        if repo in self.issues_disabled:
            return refusal(410, "Issues are disabled for this repo")
        if number and (repo, number) not in self.comments:
            return refusal(404, "Not Found")
        if request.method == "POST":
            return self._create(repo, number, request.body)
        if number and not path[3]:
            return Reply(200, next(i for i in self.repos[repo] if i["number"] == number))
        state = request.query.get("state", "open")
        issues = [issue for issue in self.repos[repo][::-1] if state in ("all", issue["state"])]
        posts = self.comments[repo, number] if number else issues
        since = request.query.get("since", "")
        return self._page(request, [post for post in posts if post["updated_at"] >= since])

    def _pull(self, request, kind, rest):
        """A pull request's commits are named `base-N`, `fork-N` and `head-N`."""
        number = int(re.search(r"\d+", request.query.get("ref", rest).rpartition("...")[2])[0])
        if number not in self.pulls:
            return refusal(404, "Not Found")
        files, too_large, without_hunks = self.pulls[number]
        accept = request.headers["accept"]
        if kind == "compare":
            fork = {"sha": f"fork-{number}"}
            return Reply(200, {"merge_base_commit": fork, "ahead_by": self.ahead_by})
        if kind == "contents":
            side = ["fork", "head"].index(request.query["ref"].partition("-")[0])
            assert accept.endswith(".raw")
            return Reply(200, files[rest][side].encode())
        if rest.endswith("/files"):
            listed = []
            for path, (old, new) in files.items():
                status = "added" if old is None else "removed" if new is None else "modified"
                hunks = diff_of({path: (old, new)}).partition("\n@@")[2].removesuffix("\n")
                patch = {} if path in without_hunks else {"patch": f"@@{hunks}"}
                listed.append({"filename": path, "status": status, "changes": 1, **patch})
            return self._page(request, listed[:3000])
        if not accept.endswith(".diff"):
            ends = {side: {"sha": f"{side}-{number}"} for side in ("base", "head")}
            return Reply(200, {"changed_files": len(files), **ends})
        if too_large:
            error = {"resource": "PullRequest", "field": "diff", "code": "too_large"}
            return refusal(406, "The diff exceeded the maximum number of lines", errors=[error])
        return Reply(200, diff_of(files).encode())

    def _create(self, repo, number, data):
        title, body = data.get("title", ""), data.get("body", "")
        if len(body) > 65536 or len(title) > 256 or not (body if number else title):
            error = {"resource": "Issue", "field": "body", "code": "invalid"}
            return refusal(422, "Validation Failed", errors=[error])
        if number:
            return Reply(201, self.add_comment(repo, number, body))
        return Reply(201, self.add_issue(repo, title, body))

    def _search(self, request):
        terms = [a or b for a, b in re.findall(r'"([^"]*)"|([^\s()]+)', request.query["q"])]
        repos = [term[5:] for term in terms if term.startswith("repo:")]
        words = [term.lower() for term in terms if not term.startswith(("repo:", "is:"))]
        operators = sum(term in ("AND", "OR", "NOT") for term in terms)
        known = repos and set(repos) <= set(self.repos)
        if not known or "is:issue" not in terms or operators > 5 or len(" ".join(words)) > 256:
            error = {"resource": "Search", "field": "q", "code": "invalid"}
            return refusal(422, "Validation Failed", errors=[error])
        found = [
            issue | {"score": 1.0}
            for repo in repos
            for issue in self.repos[repo]
            if all(word in f"{issue['title']} {issue['body']}".lower() for word in words)
        ]
        if (request.query.get("sort"), request.query.get("order")) == ("created", "desc"):
            found.reverse()
        found = [*self.stray_results, *found]
        page = self._page(request, found[:1000])
        facts = {"total_count": len(found), "incomplete_results": self.incomplete_results}
        return Reply(200, facts | {"items": page.body}, page.headers)

    def _page(self, request, items):
        size = min(100, int(request.query.get("per_page", 30)))
        page = int(request.query.get("page", 1))
        headers = {}
        if page * size < len(items):
            query = urlencode(request.query | {"page": page + 1})
            headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        return Reply(200, items[(page - 1) * size : page * size], headers)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(data) if data else None
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        reply = self.server.mock.answer(request)
        if reply.status is None:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        """Keep the test's output clean."""


@pytest.fixture
def github(monkeypatch):
    """A running mock, which tvmrepro takes for GitHub, and a token that it accepts."""
    with MockGitHub() as mock:
        monkeypatch.setenv("GITHUB_API_URL", mock.url)
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        for name in ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_HOST"):
            monkeypatch.delenv(name, raising=False)
        yield mock
