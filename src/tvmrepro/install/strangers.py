"""Turning the sandbox on unasked, and the patches that call for it.

`execute/strangers.py` decides for all that runs a script. This part also serves the commands that
only ask a TVM about itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvmrepro.install.revision import Patch
from tvmrepro.progress import Notice
from tvmrepro.settings import Context


def context_for_patches(
    patches: Sequence[Patch], context: Context, *, here: bool = True
) -> Context:
    """A pull request is a stranger's code. A diff file or a commit is the user's."""
    pull = next((patch for patch in patches if patch.is_pull_request), None)
    return context_for_pull(pull.name, context, here=here) if pull else context


def context_for_pull(name: str, context: Context, *, here: bool = True) -> Context:
    if context.settings.sandbox is None:
        why = f"{name} is confined, because a pull request is a stranger's code."
        return with_sandbox(context, why, here=here)
    return context.override(trusts_changes=False)


def with_sandbox(context: Context, why: str, *, here: bool = True) -> Context:
    """Says `why`, or raises `NoSandbox` with it. Unless the work is `here`, each worker checks."""
    from tvmrepro.process.sandbox import NoSandbox, require_sandbox

    try:
        if here:
            require_sandbox()
    except NoSandbox as error:
        raise NoSandbox(f"{why} {error.message}", error.hint) from error
    context.notify(Notice(f"{why} See --no-sandbox."))
    return context.override(sandbox=True)
