"""Issues that may be about the same failure, best first."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace

from tvmrepro.github.client import GitHub, Issue
from tvmrepro.report.draft import Draft
from tvmrepro.report.topics import own_words
from tvmrepro.verdict.messages import normalise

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


@dataclass(frozen=True)
class _Terms:
    """What a draft offers to search for."""

    functions: list[str]
    """Of the stack, innermost first, each with its class."""
    signal: tuple[str, ...]
    """Its name, and then what people call it."""
    phrase: str
    title: list[str]
    blamed: list[str]

    @property
    def owner(self) -> list[str]:
        """The innermost function's class, which outlives the renaming of its methods."""
        return [name.partition("::")[0] for name in self.functions[:1] if name[:1].isupper()]

    def clues(self) -> list[_Clue]:
        words, functions = _words(self.phrase), self.functions[:4]
        clues = [
            _Clue((name,), 4 if name == names[0] else 1)
            for names in (functions, self.blamed)
            for name in names
        ]
        clues += [_Clue((name,), 1) for name in self.owner]
        clues += [_Clue(self.signal, 2)] if self.signal else []
        clues += [_Clue((self.phrase[:80],), 3)] if words else []
        return clues + [_Clue((w,), 2 / len(group)) for group in (words, self.title) for w in group]

    def queries(self) -> tuple[str, ...]:
        """GitHub wants every word of a query, so a broad one is sent beside the exact ones."""
        words, crash = _words(self.phrase), self.signal[1:2] or self.signal
        wanted = [self.blamed[:1], _words(" ".join(self.functions[:1])), words]
        wanted.append([*self.owner, *crash] if self.owner and crash else [])
        wanted += [self.blamed[1:2], [] if words else self.title, self.title[:3] or words[:3]]
        texts = dict.fromkeys(" ".join(terms)[:_QUERY_LENGTH] for terms in wanted if terms)
        return tuple(texts)[:_QUERIES]


def find_duplicates(draft: Draft, github: GitHub) -> Duplicates:
    terms = _terms_of(draft)
    queries, clues = terms.queries(), terms.clues()
    results = [github.search(draft.repo, query) for query in queries]
    issues = {issue.number: issue for result in results for issue in result.issues}
    ranked = sorted(
        (_score(issue, clues) for issue in issues.values()),
        key=lambda found: (-found.score, found.state != "open", -found.number),
    )
    complete = all(result.complete for result in results)
    return Duplicates(tuple(ranked[:_SHOWN]), complete, queries)


def _terms_of(draft: Draft) -> _Terms:
    message, *frames = draft.search_text or ("",)
    failure, title = draft.run.failure, draft.title
    signal = failure.signal if failure else None
    phrase = "" if signal else normalise(re.sub(r"^[\w.]+: ", "", message)).strip(" :")
    if failure and failure.kind == "wrong-result":
        phrase = own_words(replace(failure, message=message))
        title = _OF_ANY_WRONG_RESULT.sub(" ", title)
    return _Terms(
        ["::".join(frame.split("::")[-2:]) for frame in frames],
        (signal, *_SIGNAL_WORDS.get(signal, ())) if signal else (),
        phrase,
        _words(title),
        _words(" ".join(draft.blamed)),
    )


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
