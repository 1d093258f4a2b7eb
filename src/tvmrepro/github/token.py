"""The user's GitHub token, and which host each variable's token is for."""

from __future__ import annotations

import os
import re
from urllib.parse import urlsplit

from tvmrepro.errors import UsageError
from tvmrepro.github.address import is_loopback, site_of
from tvmrepro.process.launcher import Command, inherited_variables
from tvmrepro.process.limits import Limits
from tvmrepro.process.supervisor import supervise

_OF_JOB = "GITHUB_TOKEN"
_PUBLIC = ("GH_TOKEN", _OF_JOB)
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def find_token(api: str) -> str | None:
    """The token for this API, in `gh`'s order. None for one that would carry it unencrypted."""
    if not can_carry_token(api):
        return None
    for name in _variables_for(_host(api)):
        if value := os.environ.get(name, "").strip():
            return _checked(value, name)
    return _from_gh(api)


def tokens_for_git(remote: str) -> dict[str, str]:
    """The variables that a credential helper may read while git talks to this remote."""
    host = _host(remote)
    if not remote.lower().startswith("https://"):
        return {}
    # A commit chooses its submodules' hosts, and any of them could pass for an Enterprise Server.
    unproven = () if host == _named_by("GH_HOST") else _ENTERPRISE
    names = (name for name in _variables_for(host) if name not in unproven)
    return {name: os.environ[name] for name in names if name in os.environ}


def how_to_give_token(api: str) -> str:
    host = _host(api)
    name = (_ENTERPRISE if _is_enterprise_server(host) else _PUBLIC)[0]
    also = "" if name in _variables_for(host) else f" with GH_HOST={host}"
    login = "" if host == "github.com" else f" --hostname {host}"
    return f"set {name}{also}, or run `gh auth login{login}`"


def _variables_for(host: str) -> list[str]:
    """As in `gh`. A variable does not say whose token it holds, but others beside it may."""
    enterprise, chosen = _is_enterprise_server(host), _named_by("GH_HOST")
    names = list(_ENTERPRISE if enterprise else _PUBLIC)
    if chosen not in ("", host) and _is_enterprise_server(chosen) == enterprise:
        names = []
    # In an Actions job, this is the GitHub that issued the job's token.
    if issuer := _named_by("GITHUB_API_URL"):
        names = [name for name in names if name != _OF_JOB] + [_OF_JOB] * (issuer == host)
    return names


def _is_enterprise_server(host: str) -> bool:
    return not (host == "github.com" or host.endswith(".ghe.com"))


def _named_by(variable: str) -> str:
    return _host(os.environ.get(variable, "").strip())


def _host(url: str) -> str:
    """With its port, since another port is another server."""
    # Not `urlsplit`, which raises on some of what a variable may hold.
    authority = re.split(r"[/\\?#]", url.lower().split("://", 1)[-1])[0]
    host = authority.rpartition("@")[2].removesuffix(":443")
    return re.sub(r"^(?:api\.|www\.(?=github\.com$))", "", host)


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
