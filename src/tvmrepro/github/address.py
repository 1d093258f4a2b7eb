"""Where GitHub is, and how its repositories and issues are named."""

from __future__ import annotations

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from tvmrepro.errors import UsageError
from tvmrepro.settings import Settings

PUBLIC_API = "https://api.github.com"
PUBLIC_SITE = "https://github.com"

_REPO = r"[A-Za-z0-9][\w-]*/(?!\.\.?(?:[/#]|$))[\w.-]+"
_ISSUE_URL = re.compile(rf"https?://([^/\s@]+)/({_REPO})/issues/(\d{{1,10}})/?(?:[?#]\S*)?", re.A)
_PULL_URL = re.compile(rf"https?://([^/\s@]+)/({_REPO})/pull/(\d{{1,10}})(?:[/.?#]\S*)?", re.A)
_ISSUE_NAME = re.compile(rf"({_REPO})#(\d{{1,10}})", re.A)


@dataclass(frozen=True)
class IssueRef:
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


def parse_issue(text: str, site: str = PUBLIC_SITE) -> IssueRef | None:
    """The issue that `OWNER/NAME#N`, or a URL on github.com or on `site`, names."""
    return _parse(text, site, _ISSUE_URL)


def parse_pull_request(text: str, site: str = PUBLIC_SITE) -> IssueRef | None:
    return _parse(text, site, _PULL_URL)


def _parse(text: str, site: str, address: re.Pattern[str]) -> IssueRef | None:
    if named := _ISSUE_NAME.fullmatch(text.strip()):
        return IssueRef(named[1], int(named[2]))
    url = address.fullmatch(text.strip())
    if url and url[1].lower().removeprefix("www.") in ("github.com", urlsplit(site).netloc):
        return IssueRef(url[2], int(url[3]))
    return None


def checked_repo(text: str) -> str:
    name = text.strip().removeprefix(f"{PUBLIC_SITE}/").removesuffix("/").removesuffix(".git")
    if not re.fullmatch(_REPO, name, re.A):
        raise UsageError(f"{text!r} does not name a repository.", "write OWNER/NAME: apache/tvm")
    return name


def api_url(settings: Settings) -> str:
    """A flag or setting wins over GITHUB_API_URL, which every GitHub Actions job has."""
    settings.require_trust("api-url")
    url = (settings.api_url or os.environ.get("GITHUB_API_URL") or PUBLIC_API).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s@?#\\]", url):
        # The address is not repeated, because it may hold a password.
        raise UsageError(
            "The address of GitHub's API is not a plain http or https URL.",
            "set --api-url, `api-url` or GITHUB_API_URL as in https://HOST/api/v3",
        )
    return url


def site_of(api: str) -> str:
    """The web site that an API belongs to."""
    parts = urlsplit(api)
    return f"{parts.scheme}://{parts.netloc.lower().removeprefix('api.')}"


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
