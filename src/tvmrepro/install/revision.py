"""A point in TVM's history, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Revision:
    kind: Literal["release", "commit"]
    name: str
    """A version or a full commit id. Straight from `--tvm`, it may be `latest` or any git name."""

    @property
    def is_release(self) -> bool:
        return self.kind == "release"

    @property
    def label(self) -> str:
        return self.name if self.is_release else self.name[:10]
