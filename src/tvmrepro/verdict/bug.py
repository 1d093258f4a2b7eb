"""What is known of the bug that a run looks for. A plain script may come with none of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.signature import ReportedResult, Signature


class Bug(NamedTuple):
    signatures: Sequence[Signature]
    healthy: Sequence[Signature]
    reference: Failure | None
    result: ReportedResult | None

    @property
    def is_described(self) -> bool:
        return bool(self.signatures) or self.result is not None

    @property
    def is_wrong_result(self) -> bool:
        return self.result is not None or any(s.kind == "wrong-result" for s in self.signatures)
