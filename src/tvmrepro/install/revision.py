"""A point in TVM's history, or one with patches, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tvmrepro.store.files import digest

How = Literal["applied", "reverted"]


@dataclass(frozen=True)
class Patch:
    """A change to the files that TVM runs or is built from, applied or taken back."""

    how: How
    name: str
    """A file's name, a pull request, or the start of a commit's id."""
    diff: str = field(repr=False)
    """As the change was made, whichever way it is used."""
    commit: str | None = None
    compiled: tuple[str, ...] = ()
    """Those of its files that only a build can change."""

    @property
    def is_pull_request(self) -> bool:
        """Named OWNER/NAME#N, in every record there is. A file's name has no slash."""
        return self.commit is None and "/" in self.name

    @property
    def label(self) -> str:
        """A file or a pull request can change under its name."""
        mark = "" if self.commit else f"@{digest(self.diff)[:6]}"
        return f"{'+' if self.how == 'applied' else '-'}{self.name}{mark}"

    def document(self) -> dict[str, object]:
        return {"how": self.how, "name": self.name, "commit": self.commit, "label": self.label}


def with_labels(label: str, patches: Sequence[Patch]) -> str:
    each = [patch.label for patch in patches]
    if len(each) > 3:
        each = [f"{each[0][0]}{len(each)}patches@{digest(each)[:6]}"]
    return label + "".join(each)


@dataclass(frozen=True)
class Revision:
    kind: Literal["release", "commit"]
    name: str
    """A version or a full commit id. Straight from `--tvm`, it may be `latest` or any git name."""
    patches: tuple[Patch, ...] = ()

    @property
    def is_release(self) -> bool:
        return self.kind == "release"

    @property
    def label(self) -> str:
        return with_labels(self.name if self.is_release else self.name[:10], self.patches)
