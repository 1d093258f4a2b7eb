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

VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")


def find_token(api: str) -> str | None:
    """The token for this API. There is none for one that would carry it unencrypted."""
    if not can_carry_token(api):
        return None
    for name in VARIABLES:
        if value := os.environ.get(name, "").strip():
            return _checked(value, name)
    # Without --hostname, gh would hand out github.com's token for any API.
    command = ["gh", "auth", "token", "--hostname", urlsplit(site_of(api)).netloc]
    done = supervise(
        Command(command, "/", inherited_variables(tokens=True), Limits(20), answers=True)
    )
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
