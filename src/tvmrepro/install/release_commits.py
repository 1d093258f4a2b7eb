"""Commits that a release wheel was built from, and that therefore need no build."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from tvmrepro.errors import UsageError
from tvmrepro.git.origin import COMMIT_ID, DEFAULT_REPOSITORY, Origin
from tvmrepro.install import wheels
from tvmrepro.install.model import Install, Needs
from tvmrepro.settings import Context

_TAG = re.compile(r"(?:refs/)?(?:tags/)?v(\d+)\.(\d+)(\.\d+)(?:\.?(rc\d+)|(\.post\d+))?")
_FIRST_WHEEL = (0, 25)
_NOT_FROM_ITS_TAG = "0.25.0rc0"
# As each wheel reports it, for those who have no clone or no tags. It only says which wheel to ask.
_BUILT_FROM = {
    "0.25.0rc0": "7e93b733b",
    "0.25.0": "c7ba0735a",
    "0.25.0.post1": "b3e249b7d",
    "0.26.0": "c7b458e94",
    "0.27.0rc0": "fa3a688fb",
    "0.27.0rc1": "abe90e3ff",
    "0.27.0": "4d0ac168c",
    "0.27.0.post1": "7b5acb32b",
}


@dataclass
class ReleasedCommits:
    origin: Origin
    context: Context
    needs: Needs

    def wheel_of(self, commit: str) -> Install | None:
        """By a commit's id or its start. The install stays a release, and is recorded as one."""
        if not COMMIT_ID.fullmatch(commit):
            # Only in TVM's own repository is a tag known, unseen, to be the release.
            version = _version(commit) if self.origin.address == DEFAULT_REPOSITORY else None
            return self._install(version) if version and version != _NOT_FROM_ITS_TAG else None
        likely = [version for version, source in self._sources if _same(source, commit)]
        for version in sorted(dict.fromkeys(likely), key=lambda version: "rc" in version):
            install = self._install(version)
            if install and _same(built := install.identity.commit or "?", commit):
                return install.with_facts(
                    install.identity.facts, commit=max(built, commit, key=len)
                )
        return None

    def _install(self, version: str) -> Install | None:
        try:
            return wheels.release(version, self.context, self.needs)
        except UsageError:
            return None  # A tag that has no wheel.

    @cached_property
    def _sources(self) -> list[tuple[str, str]]:
        """Versions, and the commit that each is likely to have been built from."""
        known = _BUILT_FROM | wheels.installed_commits()
        git = self.origin.at_hand
        fields = "--format=%(refname) %(objectname) %(*objectname)"
        tags = (git and git.ask("for-each-ref", fields, "refs/tags/v*")) or ""
        tagged = ((_version(words[0]), words[-1]) for words in map(str.split, tags.splitlines()))
        return [*known.items(), *((v, c) for v, c in tagged if v and v not in known)]


def _version(tag: str) -> str | None:
    found = _TAG.fullmatch(tag)
    if found and (int(found[1]), int(found[2])) >= _FIRST_WHEEL:
        return f"{found[1]}.{found[2]}{''.join(filter(None, found.groups()[2:]))}"
    return None


def _same(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)
