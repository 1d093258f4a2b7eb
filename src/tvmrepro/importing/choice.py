"""Which of a report's snippets is its script, or why none is."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from tvmrepro.errors import UsageError
from tvmrepro.importing import names
from tvmrepro.importing.snippets import LARGE, Snippet, snippets_in
from tvmrepro.importing.thread import Post, Thread
from tvmrepro.recipe.folders import SCRIPTS

# What TVM's printer leaves out or comments out, and what its users take for granted.
USUAL_IMPORTS = {
    "np": "import numpy as np",
    "tvm": "import tvm",
    "relax": "from tvm import relax",
    "relay": "from tvm import relay",
    "te": "from tvm import te",
    "tir": "from tvm import tir",
    "topi": "from tvm import topi",
    "I": "from tvm.script import ir as I",
    "R": "from tvm.script import relax as R",
    "T": "from tvm.script import tir as T",
}
_STEPS = re.compile(r"repro|steps|script|example|test case")
_NEXT_STEP = re.compile(r"step \d|(?:\d+\W+)?(?:run|build|compile|execute)(?: it| the \w+)?$")
_RUN_TOGETHER = re.compile(r"\bimport tvm[\w.]* (?:from [\w.]+ import|import \w|\w+ ?= )")
_ATTACHMENT = re.compile(
    r"https://(?:github\.com/(?:user-attachments|[\w.-]+/[\w.-]+)/files/|gist\.github\.com/"
    r"|drive\.google\.com/|colab\.research\.google\.com/)[^\s)>\]\"']+"
    r"|https://[^\s)>\]\"']+\.(?:py|ipynb|onnx|zip|gz|pkl|np[yz]|pth?)(?![\w/.])"
)
_REPOSITORY = re.compile(r"https://github\.com/[\w-]+/[\w-]+(?=[\s)]|$)")


class ScriptIsLinked(UsageError):
    """The report has no script in its text, and links to where one may be."""


class NoScript(UsageError):
    """Only the report's author can supply one."""


@dataclass(frozen=True, eq=False)
class Candidate:
    post: Post
    parts: tuple[Snippet, ...]
    """One snippet, or several that build on each other."""
    left_out: tuple[Candidate, ...] = ()
    """Later code that uses its names, and may be a further step or only a workaround."""

    @cached_property
    def code(self) -> str:
        return "\n\n".join(part.code for part in self.parts)

    @cached_property
    def tree(self) -> ast.Module:
        return ast.Module([node for part in self.parts for node in part.tree.body], [])

    @property
    def place(self) -> str:
        first = self.post.first_line
        spans = (f"{first + p.start}-{first + max(p.start, p.stop - 1)}" for p in self.parts)
        where = f" of {self.post.label}" if self.post.label else ""
        return f"lines {' and '.join(spans)}{where}"

    @cached_property
    def uses_tvm(self) -> bool:
        implied = names.undefined(self.tree) & set(USUAL_IMPORTS) - {"np"}
        return bool(implied or names.imported(self.tree) & {"tvm", "tvm_ffi", "topi"})

    @cached_property
    def lacks(self) -> list[str]:
        return sorted(names.undefined(self.tree) - set(USUAL_IMPORTS))


def choose(thread: Thread, name: str, number: int | None) -> tuple[Candidate, list[Candidate]]:
    """The script, and all that `number` could pick from."""
    found = [candidate for post in thread.posts for candidate in _candidates(post)]
    scripts = list({c.code: c for c in reversed(found) if _is_script(c)}.values())
    order = {candidate: index for index, candidate in enumerate(found)}
    scripts.sort(key=order.__getitem__)
    broken = [c for c in found if c.parts[-1].error and c.uses_tvm and names.imported(c.tree)]
    if number is not None and scripts:
        if not 1 <= number <= len(scripts):
            raise UsageError(f"{name} has no script {number}: {menu(scripts)}.", "pick one of them")
        return scripts[number - 1], scripts
    best = _narrowed(sorted({*scripts, *broken}, key=order.__getitem__), thread.posts[0])
    if not best or (not best[0].uses_tvm and any(c.uses_tvm for c in found)):
        raise _why_none(thread, name, found)
    whole = [candidate for candidate in best if not candidate.parts[-1].error]
    if not whole:
        others = f", or pass --script N for another: {menu(scripts)}" if scripts else ""
        raise _run_together(thread, name) or UsageError(
            f"The script in {name} breaks off after {best[0].place}: {best[0].parts[-1].error}.",
            f"correct it in a saved copy of the report, and import that{others}",
        )
    if len(whole) > 1:
        raise UsageError(
            f"{name} has several scripts: {menu(scripts)}.",
            "pick one with `tvmrepro import --script N`",
        )
    return whole[0], scripts


def menu(scripts: Sequence[Candidate]) -> str:
    return "; ".join(f"{number} is at {c.place}" for number, c in enumerate(scripts[:20], 1))


def code_in(post: Post) -> str:
    return "\n\n".join(each.code for each in _candidates(post))


def attachments(thread: Thread) -> list[str]:
    return list(dict.fromkeys(url for p in thread.posts for url in _ATTACHMENT.findall(p.text)))


def links_to(files: Sequence[str], thread: Thread) -> tuple[str, ...]:
    """The report's links that could hold one of these. A link to some other code cannot."""
    names = tuple(f"/{PurePath(file).name}" for file in files)
    links = (x for x in attachments(thread) if x.endswith(names) or not x.endswith(SCRIPTS))
    return tuple(links)[:5] if files else ()


def _candidates(post: Post) -> list[Candidate]:
    found: list[Candidate] = []
    skim = len(post.text) > LARGE
    for snippet in (s for block in post.blocks for s in snippets_in(block, skim)):
        # Logs hold lines such as `pc = 21`, which come between the parts of a script.
        tree = snippet.tree
        if not (
            snippet.error or names.acts(tree) or names.imported(tree) or _has_definitions(tree)
        ):
            continue
        if found and _continues(found[-1], snippet):
            found[-1] = replace(found[-1], parts=(*found[-1].parts, snippet))
        else:
            alone = Candidate(post, (snippet,))
            if found and _may_continue(found[-1], alone):
                found[-1] = replace(found[-1], left_out=(alone,))
            found.append(alone)
    return found


def _may_continue(before: Candidate, after: Candidate) -> bool:
    if not after.lacks or not names.acts(after.tree) or after.code.strip() in before.code:
        return False
    return set(after.lacks) <= names.defined(before.tree)


def _continues(before: Candidate, snippet: Snippet) -> bool:
    """Whether it is the next step of a script, rather than a dump, a quotation or a new one."""
    if before.parts[-1].error or len(before.parts) >= 20 or snippet.code.strip() in before.code:
        return False
    needed = names.undefined(snippet.tree)
    if not _has_definitions(before.tree) and not names.acts(before.tree):
        return bool(needed & names.defined(before.tree))
    if not (needed - set(USUAL_IMPORTS)) & names.defined(before.tree):
        return False
    same_section = snippet.heading == before.parts[-1].heading
    next_step = same_section or _NEXT_STEP.match(snippet.heading) is not None
    return names.acts(snippet.tree) and (next_step or not names.acts(before.tree))


def _has_definitions(tree: ast.Module) -> bool:
    return any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in tree.body)


def _is_script(candidate: Candidate) -> bool:
    tree = candidate.tree
    if candidate.parts[-1].error:
        return False
    if names.imported(tree):
        # A module alone is enough where it is TVM's parser that fails.
        does_something = names.acts(tree) or _has_definitions(tree)
        return does_something and (candidate.uses_tvm or not candidate.lacks)
    whole = candidate.uses_tvm and not candidate.lacks
    return whole and names.acts(tree) and (len(tree.body) > 1 or candidate.code.count("\n") > 2)


def _narrowed(candidates: list[Candidate], first: Post) -> list[Candidate]:
    """Each test, in turn, drops those that fail it, unless all do."""
    tests = (
        lambda c: c.uses_tvm,
        lambda c: c.post is first,
        lambda c: names.imported(c.tree),
        lambda c: any(_STEPS.search(part.heading) for part in c.parts),
        lambda c: c.parts[-1].error or not c.lacks,
        lambda c: c.parts[-1].error or names.acts(c.tree) or names.has_entry(c.tree),
        lambda c: not re.search(r"__version__|libinfo|describe\(", c.code) or len(c.tree.body) > 6,
    )
    for test in tests:
        candidates = list(filter(test, candidates)) or candidates
    return candidates


def _why_none(thread: Thread, name: str, found: Sequence[Candidate]) -> UsageError:
    if error := _run_together(thread, name):
        return error
    ask = "ask its author for a whole script, or write one and import that"
    links = attachments(thread) or _REPOSITORY.findall(thread.posts[0].text)
    if links:
        return ScriptIsLinked(
            f"{name} has no Python script in its text; it points to an attachment or a "
            f"repository: {', '.join(links[:5])}",
            "download that yourself, and give tvmrepro the script, the model or their archive",
        )
    pieces = [c for c in found if c.uses_tvm]
    if fragments := [c for c in pieces if c.lacks and names.acts(c.tree)]:
        return NoScript(
            f"{name} has no whole script, only fragments: the one at {fragments[0].place} uses "
            f"{', '.join(fragments[0].lacks[:6])}, which it never defines.",
            ask,
        )
    if dumps := [c for c in pieces if _has_definitions(c.tree)]:
        return NoScript(
            f"{name} has no script: the IR at {dumps[0].place} is never built or run.", ask
        )
    return NoScript(f"{name} has no Python script.", ask)


def _run_together(thread: Thread, name: str) -> UsageError | None:
    """Guessing where its blocks end could make a different program of it."""
    if not any(_RUN_TOGETHER.search(post.text) for post in thread.posts):
        return None
    original = thread.link or "the issue's URL"
    return UsageError(
        f"The script in {name} has lost its line breaks and indentation, so it is not Python.",
        f"import the original instead: {original}",
    )
