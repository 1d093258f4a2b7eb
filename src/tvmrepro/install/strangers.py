"""Turning the sandbox on unasked, and the patches that call for it.

`execute/strangers.py` decides for all that runs a script. This part also serves the commands that
only ask a TVM about itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmrepro.install.revision import Patch
from tvmrepro.progress import Notice, Notify
from tvmrepro.settings import Settings


def settings_for_patches(
    patches: Sequence[Patch], settings: Settings, notify: Notify, *, here: bool = True
) -> Settings:
    """A pull request is a stranger's code. A diff file or a commit is the user's."""
    pull = next((patch for patch in patches if patch.is_pull_request), None)
    return settings_for_pull(pull.name, settings, notify, here=here) if pull else settings


def settings_for_pull(
    name: str, settings: Settings, notify: Notify, *, here: bool = True
) -> Settings:
    if settings.sandbox is None:
        why = f"{name} is confined, because a pull request is a stranger's code."
        return with_sandbox(settings, why, notify, here=here)
    return settings.override(trusts_changes=False)


def with_sandbox(settings: Settings, why: str, notify: Notify, *, here: bool = True) -> Settings:
    """Says `why`, or raises `NoSandbox` with it. Unless the work is `here`, each worker checks."""
    from tvmrepro.process.sandbox import NoSandbox, require_sandbox

    try:
        if here:
            require_sandbox()
    except NoSandbox as error:
        raise NoSandbox(f"{why} {error.message}", error.hint) from error
    notify(Notice(f"{why} See --no-sandbox."))
    return settings.override(sandbox=True)
