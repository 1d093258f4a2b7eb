"""The user's GitHub token."""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from tvmrepro.errors import UsageError
from tvmrepro.github.address import is_loopback, site_of
from tvmrepro.process.launcher import Command, inherited_variables
from tvmrepro.process.limits import Limits
from tvmrepro.process.supervisor import supervise

_PUBLIC = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def find_token(api: str) -> str | None:
    """The token for this API, in `gh`'s order. None for one that would carry it unencrypted."""
    if not can_carry_token(api):
        return None
    if not _is_enterprise_server(api):
        return _from_variables(_PUBLIC, api) or _from_gh(api)
    if is_loopback(api):  # A mock or a tunnel, which `gh` is unlikely to know.
        return _from_variables((*_ENTERPRISE, *_PUBLIC), api) or _from_gh(api)
    return _from_variables(_ENTERPRISE, api) or _from_gh(api) or _from_variables(_PUBLIC, api)


def _is_enterprise_server(api: str) -> bool:
    return not f".{_host(api)}".endswith((".github.com", ".ghe.com"))


def _from_variables(names: tuple[str, ...], api: str) -> str | None:
    for name in names:
        if (value := os.environ.get(name, "").strip()) and not _is_for_another_host(name, api):
            return _checked(value, name)
    return None


def _is_for_another_host(name: str, api: str) -> bool:
    """A variable does not say whose token it holds, but others beside it may."""
    if name in _ENTERPRISE:
        host = os.environ.get("GH_HOST", "").strip()
        owner = host if _is_enterprise_server(host) else ""
    elif is_loopback(api) or (name == "GH_TOKEN" and not _is_enterprise_server(api)):
        return False
    else:
        # In an Actions job, this is the GitHub that issued the job's token.
        owner = os.environ.get("GITHUB_API_URL", "").strip()
    return bool(owner) and _host(owner) != _host(api)


def _host(url: str) -> str:
    # Not `urlsplit`, which raises on some of what a variable may hold.
    return re.split("[/:]", url.lower().split("://")[-1])[0].removeprefix("api.")


def _from_gh(api: str) -> str | None:
    # Without --hostname, or with the variables, gh would hand out another host's token.
    command = ["gh", "auth", "token", "--hostname", urlsplit(site_of(api)).netloc]
    done = supervise(Command(command, "/", inherited_variables(), Limits(20), answers=True))
    value = done.answer.decode(errors="replace").strip() if done.returncode == 0 else ""
    return _checked(value, "`gh auth token`") if value else None


def can_carry_token(api: str) -> bool:
    return urlsplit(api).scheme == "https" or is_loopback(api)


def _checked(token: str, source: str) -> str:
    # requests would refuse such a header with an error that quotes it.
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(
            f"The token from {source} holds spaces or other characters that no token has.",
            "copy it again",
        )
    return token
