"""When a stored run still says what a new one would. Whether its install is the same is the
caller's question, because only whoever provides installs can tell."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tvmrepro.process.limits import Limits
from tvmrepro.recipe.subject import NO_EXTRAS, Subject
from tvmrepro.records.runs import Run
from tvmrepro.store.files import fingerprint_file
from tvmrepro.verdict.judge import JUDGE

_LOOKS_ROUND = re.compile(
    r"__file__|\b(?:argv|getcwd|cwd|listdir|scandir|walk|iterdir|[ir]?glob|exists|is_?file"
    r"|is_?dir|abspath|realpath|resolve)\b"
)
_TAKES_INPUT = re.compile(
    r"\b(?:environ|getenv|open|load|load_module|loadtxt|fromfile|read_text|read_bytes"
    r"|import_module|__import__|sys\.path|subprocess)\b"
)


@dataclass(frozen=True)
class Conditions:
    """All but the install that a new run would be given."""

    subject: Subject
    device: str
    limits: Limits
    port: bool = True
    placement_key: str | None = None
    """For a remote device, whose name does not say what is compiled for it, or how."""
    confined: bool | None = None
    """A sandbox hides files and variables, which may decide a verdict. None admits either."""
    oldest_judge: int = JUDGE
    """Work that is resumed keeps the verdicts of the judge that it began with."""


def stands(run: Run, now: Conditions) -> bool:
    """Whether its install would give the same conclusive verdict under these conditions."""
    return (
        run.verdict.conclusive
        and not run.forked
        and (run.script_hash, run.device) == (now.subject.recipe.hash, now.device)
        and now.placement_key in (None, run.placement_key)
        and now.confined in (None, run.confined)
        and (run.port if now.port else not run.rewrites)
        and _within(run, now.limits)
        and _same_subject(run, now.subject)
        and now.oldest_judge <= run.judge <= JUDGE
    )


def unchanged(fingerprints: Mapping[str, str]) -> bool:
    return all(fingerprint_file(path) == then for path, then in fingerprints.items())


def is_self_contained(subject: Subject) -> bool:
    """Whether its text can be seen to be all of it."""
    text = subject.recipe.source
    return (
        subject.extras == NO_EXTRAS
        and not (subject.named.files or subject.named.folders)
        and not (_LOOKS_ROUND.search(text) or _TAKES_INPUT.search(text))
    )


def _within(run: Run, limits: Limits) -> bool:
    """A run that met no limit stands under any that it would not have met either."""
    seconds, memory = limits.seconds or 0, limits.memory or 0
    if run.failure and run.failure.is_limit:
        return (run.timeout, run.memory) == (seconds, memory)
    return min(run.seconds, run.timeout) <= seconds and run.memory <= memory


def _same_subject(run: Run, subject: Subject) -> bool:
    if run.subject_key != subject.key or not unchanged(run.files_read):
        return False
    then = (run.start and Path(run.start), run.path and Path(run.path).resolve())
    path = subject.recipe.path
    if then == (next(iter(subject.homes), None), path and path.resolve()):
        return True
    place_matters = run.files_read or subject.named.files or subject.named.folders
    return not (place_matters or _LOOKS_ROUND.search(subject.recipe.source))
