"""Whether a write that the guard refused had a say in how the script ended."""

from __future__ import annotations

import os

from tvmrepro.verdict.model import Judgement, Outcome, Raised, Refusal, Verdict

_LOADED_NATIVELY = (".so", ".tar")


def judge_refusals(outcome: Outcome) -> Judgement | None:
    """A refusal that mattered is the verdict."""
    refusal = next((each for each in outcome.writes.refused if _mattered(each, outcome)), None)
    return Judgement(Verdict.ERROR, _said(refusal), hint=_step(refusal)) if refusal else None


def warning_of(outcome: Outcome) -> str:
    """For refusals that the script did without."""
    refusal = outcome.writes.refused[0]
    return f"{_said(refusal)} If it matters, {_step(refusal)}."


def _said(refusal: Refusal) -> str:
    return f"A write to {refusal.path} was refused, as it could not be kept from your own files."


def _step(refusal: Refusal) -> str:
    step = "have the script use a relative path"
    allow = f"pass --writable {refusal.writable} to allow it, or " if refusal.writable else ""
    return allow + step


def _mattered(refusal: Refusal, outcome: Outcome) -> bool:
    name = os.path.basename(refusal.path)

    def is_named_in(text: str) -> bool:
        return any(each in text for each in (refusal.path, f"/{name}'", f"/{name}:"))

    def follows_from_it(error: Raised) -> bool:
        return is_named_in(error.message) or "OSError" in error.bases

    # What it then read there is not what it meant to write.
    if refusal.read_later or refusal.path.endswith(_LOADED_NATIVELY):
        return True
    if outcome.returncode < 0 or outcome.limit:
        return False
    if outcome.raised is not None:
        from_child = "CalledProcessError" in outcome.raised.bases
        return from_child or any(map(follows_from_it, outcome.raised.chain()))
    if outcome.returncode and is_named_in(outcome.log):
        return True
    return any(
        any(map(follows_from_it, each.raised.chain()))
        for each in outcome.caught
        if each.fate != "ignored" or any(frame.origin == "tvm" for frame in each.raised.stack)
    )
