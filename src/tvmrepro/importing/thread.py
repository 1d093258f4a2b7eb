"""A report as posts with authors, whether it came from GitHub, a mail or a saved page."""

from __future__ import annotations

import email
import email.policy
import email.utils
import re
import textwrap
from dataclasses import dataclass, replace
from email.message import EmailMessage
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import msgspec

from tvmrepro.errors import UsageError
from tvmrepro.importing.markdown import Block, as_typed, blocks_of
from tvmrepro.settings import Context
from tvmrepro.text import decode

if TYPE_CHECKING:
    from tvmrepro.github.client import Comment, Discussion, Issue

ISSUE_LINK = re.compile(r"https://github\.com/[\w.-]+/[\w.-]+/(?:issues|pull)/\d+", re.I)

_MAIL_HEADERS = re.compile(r"(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*)+")
# The mail that Apache's lists get for each issue and comment.
_NOTICE = re.compile(
    r"\s*(\S+) (?:opened a new|commented on) (?:issue|pull request)"
    r"(?:,? #\d+):?[ \t]*(.*?)\s*URL: (https://\S+)",
    re.I,
)
_FOOTER = re.compile(r"(?m)^(?:-- ?|-{20,})\s+This is an automated message", re.I)
_SUBJECT_TAGS = re.compile(
    r"^(?:(?:re:|fwd?:|\[(?:GitHub|I|PR|[\w-]+/[\w.-]+)\]) *)+| \((?:Issue )?#\d+\)$", re.I
)
_AUTHOR_LINE = re.compile(r"(?<=\n\n)\[([A-Za-z][\w-]{1,38})\][ \t]*(?=\n\s*\n)")
_NOT_A_TITLE = re.compile(
    r"##|[`~><|*@{-]|https?:|(?:import|from|def|class) |.*[:.]$"
    r"|(?:# )?(?:(?:expected|actual) behaviou?r|environment|steps to reproduce|summary)$",
    re.I,
)


@dataclass(frozen=True)
class Post:
    text: str
    author: str = ""
    first_line: int = 1
    """Where the text starts in its file."""
    label: str = ""
    """Names the post where it is not part of a file."""

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_of(self.text)


@dataclass(frozen=True)
class Thread:
    posts: tuple[Post, ...]
    """The one that the user pointed at comes first."""
    title: str = ""
    link: str = ""


class _User(msgspec.Struct):
    login: str = ""


class _Saved(msgspec.Struct):
    """An issue or a comment from GitHub's API, or from `gh issue view --json`."""

    body: str | None
    title: str = ""
    url: str = ""
    html_url: str = ""
    user: _User | None = None
    author: _User | None = None
    comments: list[_Saved] | int = 0


def fetch_thread(url: str, context: Context) -> Thread:
    from tvmrepro.github import address, client

    issue = address.parse_issue(url, address.site_of(address.api_url(context.settings)))
    if issue is None:
        raise UsageError(
            f"{url} is not the address of a GitHub issue.",
            "give https://github.com/OWNER/NAME/issues/N, or save the text and import the file",
        )
    context.notify(f"Fetching {issue}")
    return thread_of(client.connect_github(context.settings, context.notify).thread(issue), url)


def thread_of(found: Discussion, url: str = "") -> Thread:
    """`url` may point at one of its comments."""
    entries: list[Issue | Comment] = [found.issue, *found.comments]
    posts = [
        (each.html_url, _post(each.body, each.user.login if each.user else "", number))
        for number, each in enumerate(entries)
    ]
    if comment := re.search(r"#issuecomment-\d+$", url):
        posts.sort(key=lambda pair: not pair[0].endswith(comment[0]))
    return Thread(tuple(post for _, post in posts), found.issue.title, found.issue.html_url)


def read_thread(path: Path, text: str) -> Thread:
    """`text` is what `read_text` made of `path`."""
    if re.match(r"\s*<(?:!doctype html|html)\b", text, re.I):
        raise UsageError(
            f"{path} is a web page, not a report's text.",
            "import the issue's URL, or save its Markdown",
        )
    return _from_json(text) or _from_mail(path, text) or _from_text(as_typed(text))


def _post(body: str | None, author: str, number: int) -> Post:
    text = (body or "").replace("\r\n", "\n").replace("\r", "\n")
    return Post(text, author, label=f"comment {number}" if number else "the description")


def _from_json(text: str) -> Thread | None:
    try:
        saved = msgspec.json.decode(text, type=_Saved)
    except (msgspec.MsgspecError, RecursionError):
        return None
    comments = saved.comments if isinstance(saved.comments, list) else []
    posts = (
        _post(each.body, (each.user or each.author or _User()).login, number)
        for number, each in enumerate([saved, *comments])
    )
    return Thread(tuple(posts), saved.title, saved.html_url or saved.url)


def _from_mail(path: Path, text: str) -> Thread | None:
    headers = _MAIL_HEADERS.match(text.lstrip())
    if headers is None or not re.search(r"(?im)^subject:", headers[0]):
        return None
    # A mail names its own charsets. One that an editor has saved again is only text.
    data = path.read_bytes() if path.is_file() else b""
    as_sent = data.lstrip()[:5] == text.lstrip()[:5].encode()
    mail = email.message_from_bytes(
        (data if as_sent else text.encode()).lstrip(), policy=email.policy.default
    )
    plain = mail.get_body(("plain", "html"))
    body = _decoded(cast(EmailMessage, plain)) if plain else ""
    author = email.utils.parseaddr(_header(mail, "from"))[0].removesuffix(" (via GitHub)")
    title = _SUBJECT_TAGS.sub("", _header(mail, "subject"))
    if notice := _from_notice(body):
        posts = [replace(notice.posts[0], label="the mail")]
        title, link = notice.title or title, notice.link
    else:
        posts = [Post(body, author, label="the mail")]
        footer = re.search(rf"view it on GitHub:\s+({ISSUE_LINK.pattern})", body)
        link = footer[1] if footer else ""
    for part in mail.iter_attachments():
        if (name := part.get_filename("")).endswith(".py"):
            posts.append(attached_script(name, _decoded(part), posts[0].author))
    return Thread(tuple(posts), title, link)


def attached_script(name: str, code: str, author: str) -> Post:
    return Post(f"`````\n{code}\n`````", author, first_line=0, label=name)


def _header(mail: EmailMessage, name: str) -> str:
    try:
        return str(mail.get(name, ""))
    except (ValueError, IndexError, AttributeError):  # The library's way with malformed addresses.
        return ""


def _decoded(part: EmailMessage) -> str:
    try:
        declared = part.get_content_maintype() == "text" and part.get_content_charset()
        data = (
            part.get_content().encode(errors="replace")
            if declared
            else part.get_payload(decode=True)
        )
    except LookupError:
        raise UsageError(
            f"The mail is in a charset that Python does not know: {part.get_content_charset()}.",
            "save its text as UTF-8, and import that",
        ) from None
    return decode(data if isinstance(data, bytes) else b"", "the mail")


def _from_notice(text: str) -> Thread | None:
    notice = _NOTICE.match(text[:1000])
    if notice is None:
        return None
    body = textwrap.dedent(_FOOTER.split(text[notice.end() :])[0])
    post = Post(body, notice[1], text.count("\n", 0, notice.end()) + 1)
    return Thread((post,), notice[2], notice[3])


def _from_text(text: str) -> Thread:
    if notice := _from_notice(text):
        return notice
    top = [line.strip() for line in text.lstrip()[:2000].split("\n")[:12]]
    # `gh issue view`, and people, put these above the text.
    fields = {
        field[1].lower().replace("link", "url"): field[2]
        for line in reversed(top)
        if (field := re.fullmatch(r"(?i)(title|author|url|link):\s+(.+)", line))
    }
    links = (found[0] for line in top if (found := ISSUE_LINK.fullmatch(line.strip("<>"))))
    stands_alone = top[0].startswith(("# ", "[")) or top[1:2] == [""]
    is_title = stands_alone and len(top[0]) <= 256 and not _NOT_A_TITLE.match(top[0])
    title = fields.get("title") or (top[0].removeprefix("# ") if is_title else "")
    posts = _by_author(text) or (Post(text, fields.get("author", "")),)
    return Thread(posts, title, fields.get("url") or next(links, ""))


def _by_author(text: str) -> tuple[Post, ...]:
    """A title, then each post under a line such as `[login]`."""
    marks = list(_AUTHOR_LINE.finditer(text))
    if not marks or "\n" in text[: marks[0].start()].strip():
        return ()
    posts, line = [], text.count("\n", 0, marks[0].end()) + 1
    for mark, end in zip(marks, [*(each.start() for each in marks[1:]), len(text)], strict=True):
        posts.append(Post(text[mark.end() : end], mark[1], line))
        line += posts[-1].text.count("\n")
    return tuple(posts)
