"""What is known of this model's execution: the fields of `ModelSeen`, kept in the journal."""

from __future__ import annotations

from typing import Any

from tvmrepro.guest import journal


class Stop(Exception):
    """An end that is not TVM's failure. `ending` is one of `ModelSeen.ending`."""

    def __init__(self, ending: str, reason: str, hint: str = "") -> None:
        super().__init__(reason)
        self.ending = ending
        self.hint = hint


def note(**facts: Any) -> None:
    journal.add(model={**journal.get("model", {}), **facts})


def warn(text: str) -> None:
    known = journal.get("model", {}).get("warnings", [])
    note(warnings=known if text in known else [*known, text])


def gist(error: BaseException) -> str:
    """A library's error on one line."""
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
