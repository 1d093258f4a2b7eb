"""What to tell someone who asks for a commit and has no build command."""

from __future__ import annotations

import re
import shlex
from urllib.parse import quote

from tvmrepro.errors import UsageError
from tvmrepro.git.origin import Origin

_GUIDE = "docs/install/from_source.rst"
_ON_GITHUB = re.compile(r"(?:\w+://)?(?:[^/@]*@)?github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def missing_build_command(origin: Origin, revision: str) -> UsageError:
    """The way to build TVM changes from year to year, so the guide is that revision's own."""
    guide = _guide(origin, revision)
    return UsageError(
        "A commit has to be compiled, and there is no build command.",
        "pass --build-cmd CMD (or set build-cmd): it runs in a checkout and leaves TVM's libraries "
        f"in build/. {f'The steps for this commit: {guide} . ' if guide else ''}"
        "Without one you can still use releases (--tvm 0.26.0, bisect --releases-only), "
        "a built checkout, and bisect --dry-run",
    )


def _guide(origin: Origin, revision: str) -> str | None:
    """Nothing is fetched for it. Where the tree is not at hand, the usual path is assumed."""
    git, path = origin.at_hand, _GUIDE
    commit = origin.look(revision)
    listing = git.ask("ls-tree", "-r", "--name-only", commit) if git and commit else None
    if listing is not None:
        found = re.findall(r"(?m)^docs/(?:.*/)?(?:from_source|install)\.(?:rst|md)$", listing)
        if not found:
            return None
        path = _GUIDE if _GUIDE in found else found[0]
    name = commit[:10] if commit else revision
    if origin.local:
        return f"`{shlex.join(['git', '-C', str(origin.local), 'show', f'{name}:{path}'])}`"
    if site := _ON_GITHUB.fullmatch(origin.address):
        return f"https://github.com/{site[1]}/blob/{quote(name)}/{path}"
    return f"{path} in {name} of {origin.name}"
