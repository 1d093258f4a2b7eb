"""A Jupyter notebook as the script that running all its cells amounts to."""

from __future__ import annotations

import re
import shlex
import textwrap
from contextlib import suppress
from typing import Literal

import msgspec

from tvmrepro.errors import UsageError
from tvmrepro.recipe.model import header_lines
from tvmrepro.source.script import parse

# Long strings are matched in order to be passed over: each line of Relay's text starts with a %.
_MAGIC = re.compile(
    r"(?m)^([ \t]*)((?:\w+ *= *)?[%!?].*(?:(?<=\\)\n.*)*|[\w.]+\?\??$)"
    r"""|#.*|(\"{3}|'{3})(?s:.*?)\3"""
)
_FUTURE = re.compile(r"(?m)^from __future__ import [\w, ]+$")
_NO_STEP = re.compile(r"\s*(#|pass\b|import |from |$)")
_AROUND_CODE = re.compile(r"(\w+ *= *)?%(?:time|timeit|prun)(?: +-\w+(?: +\d+)?)* +(.*)", re.DOTALL)
_CELL_AROUND_CODE = re.compile(r"%%(time|timeit|capture|prun)\b")
_PIP = re.compile(r"[%!] *(?:(?:python3?|\{sys\.executable\}) -m )?pip3? install (.*)", re.DOTALL)
_PIP_FLAGS = ("-q", "-qq", "-U", "--quiet", "--upgrade", "--pre", "--user")
_ONLY_DISPLAY = re.compile(r"%(matplotlib|load_ext|autoreload|config)\b|\?|[\w.]+\?")


class _Cell(msgspec.Struct):
    cell_type: Literal["code", "markdown", "raw"]
    source: str | list[str] = ""


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


class Notebook:
    def __init__(self, text: str, name: str) -> None:
        try:
            cells = msgspec.json.decode(text, type=_Notebook).cells
        except (msgspec.MsgspecError, RecursionError) as error:
            raise UsageError(
                f"{name} is not a notebook of format 4: {error}.", "save it again from Jupyter"
            ) from error
        self.left_out: list[str] = []
        """Shell commands and magics that could have mattered."""
        self._packages: list[str] = []
        code = [
            f"# Cell {number}\n{self._python(''.join(cell.source))}\n"
            for number, cell in enumerate(cells, 1)
            if cell.cell_type == "code" and "".join(cell.source).strip()
        ]
        if not code:
            raise UsageError(f"{name} has no code.", "put the failing steps in a code cell")
        body = "\n".join(code)
        if self.left_out and all(map(_NO_STEP.match, body.split("\n"))):
            raise UsageError(
                f"{name} does its work in `{self.left_out[-1][:80]}`, which is not Python.",
                "put the failing steps in a code cell, or run the script that it starts",
            )
        self.script = self._preamble(body) + _FUTURE.sub(r"# \g<0>", body)

    def _preamble(self, body: str) -> str:
        lines = []
        if self._packages and not header_lines(body):
            packages = msgspec.json.encode(self._packages).decode()
            lines += ["# /// script", f"# dependencies = {packages}", "# ///"]
        lines += _FUTURE.findall(body)  # Any cell may have one, and a script only at its top.
        if re.search(r"(?<![\w.])display\(", body):
            lines.append("display = print")
        return "".join(f"{line}\n" for line in lines)

    def _python(self, cell: str) -> str:
        cell = textwrap.dedent(re.sub(r"\r\n?", "\n", cell)).strip("\n")
        first, _, rest = cell.partition("\n")
        if _CELL_AROUND_CODE.match(first):
            return self._python(rest)
        if first.startswith("%%"):
            self.left_out.append(first)
            return textwrap.indent(cell, "# ")
        # In code that parses, a line that starts with % or != continues an expression.
        if parse(cell):
            return cell
        return _MAGIC.sub(lambda m: m[1] + self._line(m[2]) if m[2] else m[0], cell)

    def _line(self, magic: str) -> str:
        if around := _AROUND_CODE.fullmatch(magic):
            return (around[1] or "") + around[2]
        if variable := re.fullmatch(r"%env +(\w+)[= ] *(.*)", magic):
            return f'__import__("os").environ[{variable[1]!r}] = {variable[2]!r}'
        magic = magic.replace("\\\n", " ")
        if not (_ONLY_DISPLAY.match(magic) or self._installs(magic)):
            self.left_out.append(magic)
        return f"pass  # {magic}"

    def _installs(self, magic: str) -> bool:
        """Whether it is a `pip install` of plain requirements, which become the script's."""
        from packaging.requirements import Requirement

        with suppress(ValueError):
            if pip := _PIP.fullmatch(magic):
                words = (word for word in shlex.split(pip[1], True) if word not in _PIP_FLAGS)
                self._packages += [str(Requirement(word)) for word in words]
                return True
        return False
