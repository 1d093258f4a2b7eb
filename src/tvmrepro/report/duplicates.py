"""Issues that may be about the same failure, best first."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace

from tvmrepro.github.client import GitHub, Issue
from tvmrepro.report.draft import Draft
from tvmrepro.report.topics import own_words
from tvmrepro.verdict.wording import normalise

_SHOWN = 10
_QUERIES = 3
_QUERY_WORDS = 8
_QUERY_LENGTH = 150
_SIGNAL_WORDS = {
    "SIGSEGV": ("segfault", "segmentation fault"),
    "SIGABRT": ("aborted",),
    "SIGFPE": ("floating point exception",),
    "SIGILL": ("illegal instruction",),
    "SIGBUS": ("bus error",),
}
# Nearly every report holds these. The last two are search operators.
_COMMON = re.compile(
    r"(?i)(assertion|internal|tvm)?error|bug|check|failed|false|for|from|that|the|tvm|with|and|not"
)
_OF_ANY_WRONG_RESULT = re.compile(
    r"(?i)\b(?:equal|tolerance|[ra]tol|arrays|are|mismatch(?:ed)?|elements|wrong|results?|node"
    r"|(?:assert_)?allclose|assert\w*|testing)\b"
)


@dataclass(frozen=True)
class Duplicate:
    number: int
    title: str
    state: str
    url: str
    score: float
    """The share of the signature, by weight, that the issue's title and body hold."""
    matched: tuple[str, ...]


@dataclass(frozen=True)
class Duplicates:
    ranked: tuple[Duplicate, ...]
    complete: bool
    """False when GitHub did not give all that it has for a query."""
    queries: tuple[str, ...]

    def document(self) -> dict[str, object]:
        return asdict(self)


@dataclass(frozen=True)
class _Clue:
    spellings: tuple[str, ...]
    weight: float


def find_duplicates(draft: Draft, github: GitHub) -> Duplicates:
    message, *frames = draft.search_text or ("",)
    failure = draft.run.failure
    signal = failure.signal if failure else None
    functions = ["::".join(frame.split("::")[-2:]) for frame in frames]
    phrase = "" if signal else normalise(re.sub(r"^[\w.]+: ", "", message)).strip(" :")
    heading = draft.title
    if failure and failure.kind == "wrong-result":
        phrase = own_words(replace(failure, message=message))
        heading = _OF_ANY_WRONG_RESULT.sub(" ", heading)
    words, title, blamed = _words(phrase), _words(heading), _words(" ".join(draft.blamed))

    signal_words = (signal, *_SIGNAL_WORDS.get(signal, ())) if signal else ()
    clues = [_Clue((name,), 4 if name == functions[0] else 1) for name in functions[:4]]
    clues += [_Clue((name,), 4 if name == blamed[0] else 1) for name in blamed]
    # A class outlives the renaming of its methods.
    owner = functions[0].partition("::")[0] if functions else ""
    clues += [_Clue((owner,), 1)] if owner[:1].isupper() else []
    clues += [_Clue(signal_words, 2)] if signal else []
    clues += [_Clue((phrase[:80],), 3)] if words else []
    clues += [_Clue((word,), 2 / len(group)) for group in (words, title) for word in group]

    # GitHub wants every word of a query, so a broad one is sent beside the exact ones.
    crash = signal_words[1:2] or signal_words
    wanted = [blamed[:1], _words(" ".join(functions[:1])), words]
    wanted.append([owner, *crash] if owner[:1].isupper() and signal else [])
    wanted += [blamed[1:2], [] if words else title, title[:3] or words[:3]]
    texts = dict.fromkeys(" ".join(terms)[:_QUERY_LENGTH] for terms in wanted if terms)
    queries = tuple(texts)[:_QUERIES]
    results = [github.search(draft.repo, query) for query in queries]
    issues = {issue.number: issue for result in results for issue in result.issues}
    ranked = sorted(
        (_score(issue, clues) for issue in issues.values()),
        key=lambda found: (-found.score, found.state != "open", -found.number),
    )
    complete = all(result.complete for result in results)
    return Duplicates(tuple(ranked[:_SHOWN]), complete, queries)


def _words(text: str) -> list[str]:
    """Plain words only, so that a message cannot add a qualifier or an operator to a query."""
    found = re.findall(r"\b[A-Za-z_]\w{2,}", re.sub(r"<[a-z -]+>", " ", text))
    return [word for word in dict.fromkeys(found) if not _COMMON.fullmatch(word)][:_QUERY_WORDS]


def _score(issue: Issue, clues: list[_Clue]) -> Duplicate:
    text = " ".join(f"{issue.title} {issue.body or ''}".lower().split())
    found = [clue for clue in clues if any(word.lower() in text for word in clue.spellings)]
    score = sum(clue.weight for clue in found) / sum(clue.weight for clue in clues)
    matched = tuple(dict.fromkeys(clue.spellings[0] for clue in found))
    return Duplicate(
        issue.number, issue.title, issue.state, issue.html_url, round(score, 2), matched
    )
