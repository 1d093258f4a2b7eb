"""The stretches of Python in a block, among its prose, logs, prompts and shell lines."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tvmrepro.importing.markdown import Block
from tvmrepro.source.tree import syntax_tree

_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.|In ?\[[\d ]*\]:|\.{3,}:)(?: (.*))?")
_PROMPTED_IMPORT = re.compile(r"[ \t]*(?:>>>|In ?\[[\d ]*\]:) (?:import|from) ")
_MAGIC = re.compile(r"!\w|%%?[a-z]")
_MARGIN = re.compile(r"(?: {0,3}>(?!>>) ?)* *")
_STATEMENT = re.compile(
    r"import [\w.]+(?: *$| as |[,;]| +#| (?:from|import) )|from [\w.]+ import |@\w+[.(]|@\w+$"
    r"|def \w+\(|class \w+[(:]|[A-Za-z_][\w.\[\]\"']*(?:, ?\w+)* ?= ?[^= ]|[A-Za-z_][\w.]*\("
    r"|(?:for|while|with|if|elif|except) .*[(=\[].*:$|for \w+ in \w+:$|(?:try|else|finally):$"
    r"|(?:print|assert) [\"'(]"
)
_COMMENT = re.compile(r"#(?!#+ )")
_UNFINISHED = re.compile(r"never closed|unterminated triple|unexpected EOF|EOF while")
_TVMSCRIPT = re.compile(
    r"(?m)^@([\w.]*\.(?:ir_module|prim_func|function))\b.*\n(?:class|def) (\w+).*(?:\n+[ )].*)+"
)
LARGE = 100_000
"""A post of more characters is skimmed."""
_FIRST_WINDOW = 64
_MOST_TRIES = 300
_MOST_CUTS = 12


@dataclass(frozen=True)
class Snippet:
    code: str
    tree: ast.Module
    start: int
    """The index of its first line in the post."""
    heading: str
    error: str = ""
    """Why the line after it, which looks like more of it, is not Python."""

    @property
    def stop(self) -> int:
        return self.start + self.code.count("\n")


def parse(code: str, *, skim: bool = False) -> ast.Module | SyntaxError:
    """With `skim`, TVMScript's bodies are left out: their tree takes 200 times their size."""
    code = _TVMSCRIPT.sub(_outline, code) if skim else code
    try:
        return syntax_tree(code)
    except SyntaxError as error:
        return error
    except (RecursionError, MemoryError, ValueError):
        return SyntaxError("it nests too deeply to parse")


def _outline(found: re.Match[str]) -> str:
    """The definition on the same lines, with only its name and the names that it takes as given."""
    if found[0].count('"""') % 2:
        return found[0]
    used = [name for name in ("I", "R", "T") if f"{name}." in found[0]]
    used += ["metadata"] * ("metadata[" in found[0])
    gap = "\n" * (found[0].count("\n") - 2)
    return f"@{found[1]}\nclass {found[2]}:{gap}\n    [{', '.join(used)}]" if gap else found[0]


def with_spaces(lines: Sequence[str]) -> list[str]:
    """A tab among spaces is eight columns on a terminal and four in most editors."""
    if not any(line.lstrip(" ").startswith("\t") for line in lines):
        return list(lines)
    readings = [[_expanded(line, width) for line in lines] for width in (4, 8)]
    if any(line.startswith("    ") and line.strip() for line in lines):
        readings.reverse()
    return min(readings, key=_indentation_faults)


def snippets_in(block: Block, skim: bool) -> Iterator[Snippet]:
    lines = [line.rstrip() for line in with_spaces(block.lines)]
    if block.fenced and (whole := _whole(lines, block, skim)):
        yield whole
        return
    if any(_PROMPTED_IMPORT.match(line) for line in lines):
        skipped, lines = _typed_at_prompts(lines)
        block = Block((), block.start + skipped, block.fenced, block.heading)
    lines = [_undecorated(line) for line in lines]
    index = floor = tries = 0
    while index < len(lines):
        margin = _margin(lines[index])
        quoted = index > 0 and lines[index - 1].lstrip("> ").startswith('File "')
        # Past so many tries this is a log, in which only an import is worth another.
        weary = tries > _MOST_TRIES and not lines[index].startswith(("import", "from"), len(margin))
        if quoted or weary or not _STATEMENT.match(lines[index], len(margin), len(margin) + 500):
            index += 1
            continue
        first, tries = index, tries + 1
        while first > floor and _COMMENT.match(lines[first - 1].removeprefix(margin)):
            first -= 1
        code, tree, error = _longest_run(lines, first, margin, skim)
        if tree.body or error:
            yield Snippet(code, tree, block.start + first, block.heading, error)
        index = floor = max(index + 1, first + code.count("\n"))


def _typed_at_prompts(lines: list[str]) -> tuple[int, list[str]]:
    """The index of the first prompt, and what was typed at each."""
    typed = ((index, _PROMPT.fullmatch(line)) for index, line in enumerate(lines))
    kept = [(index, found[1] or "") for index, found in typed if found]
    return kept[0][0], with_spaces([line for _, line in kept])


def _whole(lines: list[str], block: Block, skim: bool) -> Snippet | None:
    code = textwrap.dedent("\n".join(lines))
    blank = len(code) - len(code.lstrip("\n"))
    code = code.strip("\n") + "\n"
    tree = parse(code, skim=skim)
    if isinstance(tree, SyntaxError) or not tree.body or any(map(is_text, tree.body)):
        return None
    return Snippet(code, tree, block.start + blank, block.heading)


def _longest_run(
    lines: list[str], first: int, margin: str, skim: bool
) -> tuple[str, ast.Module, str]:
    """The Python that starts at `first`, and the error if it breaks off rather than ends."""
    # A growing window keeps a long log with many short stretches from taking quadratic time.
    size = _FIRST_WINDOW
    while True:
        window = [_unquoted(line, margin) for line in lines[first : first + size]]
        tree, fault = _parse_prefix(window, skim)
        text = next((node for node in tree.body if is_text(node)), None)
        if text is not None:
            tree.body = tree.body[: tree.body.index(text)]
        stop = (tree.body[-1].end_lineno or 0) if tree.body else 0
        ended = fault and (fault.lineno or 0) < size - 2 and not _UNFINISHED.search(fault.msg)
        if text or first + size >= len(lines) or ended or size > 2**15:
            break
        size *= 8
    error = _break_in(window[stop:], fault) if fault and text is None else ""
    return "".join(line + "\n" for line in window[:stop]), tree, error


def _break_in(rest: list[str], fault: SyntaxError) -> str:
    """The fault, if what follows the script looks like more of it."""
    following = (line for line in rest if line.strip() and not line.lstrip().startswith("#"))
    broken = _continues_code(next(following, ""))
    return f"{fault.msg}: {(fault.text or '').strip()[:80]}" if broken else ""


def _parse_prefix(lines: list[str], skim: bool) -> tuple[ast.Module, SyntaxError | None]:
    """The longest start of `lines` that parses, and the earliest real fault in the rest."""
    stop, fault, cuts = len(lines), None, 0
    while True:
        result = parse("\n".join(lines[:stop]) + "\n", skim=skim)
        if not isinstance(result, SyntaxError):
            return result, fault
        line = result.lineno or 1
        # A fault on the last line, or an open bracket, may only come from the cut.
        if fault is None or (line < stop and not _UNFINISHED.search(result.msg)):
            fault = result
        stop, cuts = min(stop, line) - 1, cuts + 1
        if cuts > _MOST_CUTS:  # Python names only the innermost of the brackets that are open.
            stop //= 2


def _continues_code(line: str) -> bool:
    if line.startswith(" "):
        return re.match(r'\s+(?:File "|\[|\d+: |(?:[A-Za-z]+,? ){4})', line) is None
    return _STATEMENT.match(line[:500]) is not None or line.startswith(("import ", ")"))


def is_text(node: ast.stmt) -> bool:
    """Whether it parses only by luck, as `Thanks`, `cc @name` and `OS: Linux` do."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    if not isinstance(node, ast.Expr):
        return False
    if isinstance(node.value, ast.Constant):
        return not isinstance(node.value.value, str) and node.value.value is not ...
    return not any(isinstance(part, ast.Call | ast.Subscript) for part in ast.walk(node))


def _undecorated(line: str) -> str:
    if _MAGIC.match(line):
        return f"# {line}"
    # Backticks that were meant as a fence, on the script's own first or last line.
    bare = line.strip("`")
    return bare if bare.strip() and "`" not in bare and line[0] + line[-1] != "``" else line


def _margin(line: str) -> str:
    found = _MARGIN.match(line)
    return found[0] if found else ""


def _unquoted(line: str, margin: str) -> str:
    return "" if line == margin.rstrip() else line.removeprefix(margin)


def _expanded(line: str, width: int) -> str:
    code = line.lstrip(" \t")
    return line[: len(line) - len(code)].expandtabs(width) + code


def _indentation_faults(lines: list[str]) -> int:
    """How often a line that opens a suite is not followed by one indented a step further."""
    depths = [(len(line) - len(line.lstrip(" ")), line.rstrip()) for line in lines if line.strip()]
    return sum(
        line.endswith(":") and not 0 < following - depth <= 4
        for (depth, line), (following, _) in pairwise(depths)
    )
