"""The user's GitHub token."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlsplit

from tvmrepro.errors import UsageError
from tvmrepro.report.address import is_loopback, site_of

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
    with suppress(OSError, UnicodeError, subprocess.SubprocessError):
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=True
        )
        if value := done.stdout.decode().strip():
            return _checked(value, "`gh auth token`")
    return None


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
