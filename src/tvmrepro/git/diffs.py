"""Unified diffs as people make them, read into one form: git's, with paths from the tree's top."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from tvmrepro.errors import UsageError
from tvmrepro.git import pasted

TOP_FOLDERS = (
    *("python", "src", "include", "tests", "docs", "cmake", "3rdparty", "apps", "ffi", "topi"),
    *("vta", "web", "jvm", "rust", "golang", "ci", "docker", "conda", "gallery", "tutorials"),
)
_FROM_TOP = re.compile(rf"(?:[^/]+/)??((?:{'|'.join(TOP_FOLDERS)})/.+)")
_INSTALLED = re.compile(r"(?:.*-packages/|[^/]+/)??(tvm/.+)")
_KEPT_HEADER = ("index ", "old mode ", "new mode ")
_WITHOUT_LINES = re.compile(
    r"(?m)^(?:diff --(?:cc|combined) \S+$|Submodule \S+ \w+\.\.+\w+"
    r"|Only in \S*\b(?:tvm|src|include)\b\S*: (?!__pycache__)\w+(?:\.(?:py|cc|h))?$)"
)
_FOUR_LINES_OF_HUNK = re.compile(r"(?m)^@@ .*\n(?:.*\n){4}")
_CHANGED_LINE = re.compile(r"(?m)^(?!\+\+\+ |--- )[+-]")
# What can follow a hunk is another hunk, a file's header, or a mail's signature.
_PAST_HUNK = re.compile(r"(?:(?: .*|\\.*)\n)*((?:\+|-(?!-)|@@(?! -\d)).*)")


@dataclass(frozen=True)
class FileDiff:
    old: str | None
    new: str | None
    """None for the side on which the file does not exist."""
    text: str
    added: tuple[tuple[int, str], ...] = ()
    removed: tuple[tuple[int, str], ...] = ()
    """Lines, each with its place in the new file."""
    is_text: bool = True
    """False for a binary file or a symbolic link."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.new, self.old))))

    def moved(self, place: int) -> int:
        """Where a line of the old file is in the new one."""
        steps = [(at, -1) for at, _ in self.removed] + [(at, 1) for at, _ in self.added]
        for at, step in sorted(steps):
            if at <= min(place, place + step):
                place += step
        return place


def parse_diff(text: str, name: str = "The diff") -> tuple[FileDiff, ...]:
    """A mail's headers and any other text round the diff are passed over."""
    text = pasted.as_made(text)
    if named := _WITHOUT_LINES.search(text):
        raise UsageError(
            f"{name} names a change without giving it as plain lines: {named[0]!r}.",
            "make it again with `git diff OLD NEW` or `diff -ruN`",
        )
    try:
        return _files(text, name)
    except UnidiffParseError as error:
        cause = f"is cut short or was edited: {str(error).strip()[:200]}"
    for whole in pasted.with_blank_endings(text):
        with suppress(UnidiffParseError):
            return _files(whole, name)
    if _FOUR_LINES_OF_HUNK.search(text) and not _CHANGED_LINE.search(text):
        cause = "shows changed words and not lines, as with --word-diff or --color-words"
    raise UsageError(f"{name} {cause}.", "make it again with `git diff`")


def _files(text: str, name: str) -> tuple[FileDiff, ...]:
    found = [each for each in PatchSet(text) if "/__pycache__/" not in each.path]
    starts = [0, *(line.end() for line in re.finditer("\n", text))]
    for file in found:
        _check_whole(file, text, starts)
    return tuple(_file_diff(each, name) for each in found)


def _check_whole(file: PatchedFile, text: str, starts: list[int]) -> None:
    """The parser, like git, passes over such lines, and would leave the change half applied."""
    told = str(file.patch_info or "")
    lineless = re.search(r"(?m)^(?:old mode |(?:rename|copy) from |index .*e69de29)", told)
    empty = "index " not in told and "/dev/null" in (file.source_file, file.target_file)
    if file.source_file == file.target_file == "/dev/null":
        raise UnidiffParseError("A hunk names no file")
    if not (file or file.is_binary_file or lineless or empty):
        raise UnidiffParseError(f"No lines are given for {file.path}")
    for hunk in file:
        end = max((line.diff_line_no or 0 for line in hunk), default=0)
        if more := _PAST_HUNK.match(text, starts[end]):
            raise UnidiffParseError(f"Hunk is longer than expected, at {more[1]!r}")
        if not (hunk.added or hunk.removed):
            raise UnidiffParseError(f"A hunk of {file.path} changes no line")
        # git would put its lines at the end of the file.
        if max(hunk.source_start, hunk.target_start) > 1 and not any(e.is_context for e in hunk):
            raise UnidiffParseError(f"A hunk of {file.path} has no context, as with -U0")


def join(files: Iterable[FileDiff]) -> str:
    return "".join(file.text for file in files)


def header(old: str | None, new: str | None, *more: str, mode: str = "", hunks: bool) -> str:
    lines = [f"diff --git a/{old or new} b/{new or old}"]
    if not (old and new):
        lines.append(f"{'new' if new else 'deleted'} file mode {mode or '100644'}")
    elif old != new:
        lines += [f"rename from {old}", f"rename to {new}"]
    lines += more
    if hunks:
        lines.append(f"--- a/{old}" if old else "--- /dev/null")
        lines.append(f"+++ b/{new}" if new else "+++ /dev/null")
    return "\n".join(lines) + "\n"


def _file_diff(file: PatchedFile, name: str) -> FileDiff:
    told = [line.rstrip("\n") for line in file.patch_info or ()]
    by_git = any(line.startswith("diff --git ") for line in told)
    old, new = (_path(each, name, by_git) for each in (file.source_file, file.target_file))
    if not by_git:
        # `diff -u x.py.orig x.py` renames nothing, and `diff -N` has no /dev/null.
        path = min(filter(None, (new, old)), key=lambda each: len(each.rpartition("/")[2]))
        old, new = None if file.is_added_file else path, None if file.is_removed_file else path
    kept = [line for line in told if by_git and line.startswith(_KEPT_HEADER)]
    top = header(old, new, *kept, mode=file.target_mode or file.source_mode or "", hunks=bool(file))
    if any(line.startswith("copy from ") for line in told):
        top = top.replace("\nrename ", "\ncopy ")
    body, added, removed = [], [], []
    for hunk in file:
        spans = f"-{hunk.source_start},{hunk.source_length} +{hunk.target_start},"
        body.append(f"@@ {spans}{hunk.target_length} @@ {hunk.section_header}".rstrip() + "\n")
        place = hunk.target_start
        for line in filter(lambda each: each.line_type, hunk):
            body.append(str(line))
            if line.is_added:
                added.append((place, line.value.rstrip("\n")))
            elif line.is_removed:
                removed.append((place, line.value.rstrip("\n")))
            place += line.is_added or line.is_context
    is_text = not (file.is_binary_file or file.is_symlink)
    return FileDiff(old, new, top + "".join(body), tuple(added), tuple(removed), is_text)


def _path(written: str, name: str, by_git: bool) -> str | None:
    if written == "/dev/null":
        return None
    if written.startswith('"'):
        written = codecs.escape_decode(written.strip('"'))[0].decode(errors="replace")
    path = re.sub(r"^(?:[abciow12]/)?(?:\./)*", "", written)
    parts = path.split("/")
    if not all(parts) or {"..", ".git"} & set(parts) or re.search(r"[\0-\x1f]", path):
        raise UsageError(
            f"{name} names {written!r}, which is outside TVM's tree.",
            "make it with `git diff` in a checkout of TVM",
        )
    if by_git and parts[0] != "tvm":
        return path
    # The package has a `topi` too.
    if (found := _FROM_TOP.fullmatch(path)) and parts[:2] != ["tvm", "topi"]:
        return found[1]
    found = _INSTALLED.fullmatch(path)
    return f"python/{found[1]}" if found else path
