"""A recipe: one Python file, with its metadata in a PEP 723 block."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from tvmrepro import tomlfile
from tvmrepro.errors import UsageError
from tvmrepro.store.files import digest
from tvmrepro.verdict.signature import ReportedResult, Signature

FORMAT = 3
"""Format 2 adds the `result` table, and a signature's `wording` and `stack`. 3 adds `sandbox`,
`attachments`, a signature's `operator` and `about`, and a result's `right-ir` and `mentions`."""

Feature = Literal["relax", "relay", "llvm", "rpc", "trap"]
DeviceClass = Literal["cpu", "gpu", "rpc", "cuda", "rocm", "opencl", "vulkan", "metal"]

SANDBOX_LINE, FORMAT_LINE, TABLE_LINE = "# sandbox = true", "# format = 3", "# [tool.tvmrepro]"
FIRST_LINE, LAST_LINE = "# /// script", "# ///"
ANY_SANDBOX_LINE = re.compile(r"#\s*sandbox\s*=\s*(true|false)\s*")
_LAST_NEED_IS_TRAP = re.compile(r'(?m)^(# needs = \[.*), "trap"\]$')
_OPENING = re.compile(r"#\s*///\s*script\s*", re.IGNORECASE)
_CLOSING = re.compile(r"#\s*///\s*")
_GUEST_IMPORT = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+tvmrepro\b")


class Header(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """The `[tool.tvmrepro]` table. docs/recipes.md describes each key."""

    format: int = 1
    title: str = ""
    link: str = ""
    credit: str = ""
    expected: str = ""
    attachments: tuple[str, ...] = ()
    issue_repo: str = ""
    needs: tuple[Feature, ...] = ()
    needs_tvm: bool = True
    devices: tuple[DeviceClass, ...] = ()
    device: str | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    memory: str | None = None
    repeat: Annotated[int, msgspec.Meta(ge=1)] = 1
    reported: str = ""
    affected: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    never_seen_failing: bool = False
    signature: tuple[Signature, ...] = ()
    healthy: tuple[Signature, ...] = ()
    result: ReportedResult | None = None
    sandbox: bool | None = None

    @property
    def needs_trap(self) -> bool:
        """Whether it shows only on a CPU that traps an integer division by zero."""
        signals = {(each.signal or "").upper() for each in self.signature}
        return "trap" in self.needs or signals == {"SIGFPE"}

    @property
    def least_format(self) -> int:
        signatures, result = (*self.signature, *self.healthy), self.result or ReportedResult()
        newest = any(each.operator or each.about or each.stage for each in signatures)
        newest = newest or bool(self.attachments or result.right_ir or result.mentions)
        if newest or self.sandbox is not None:
            return 3
        newer = any(each.wording or each.stack for each in signatures)
        return 2 if newer or self.result is not None else 1


class _Block(msgspec.Struct, rename="kebab"):
    dependencies: tuple[str, ...] = ()
    requires_python: str = ""


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str
    header: Header
    dependencies: tuple[str, ...] = ()
    path: Path | None = None
    requires_python: str = ""
    """The block's version specifier, such as `>=3.8,<3.11`."""

    def document(self) -> dict[str, object]:
        header = {key.replace("-", "_"): v for key, v in msgspec.to_builtins(self.header).items()}
        own = {"name": self.name, "path": str(self.path), "dependencies": self.dependencies}
        return own | header

    @property
    def hash(self) -> str:
        return digest(self.unmarked)

    @property
    def unmarked(self) -> str:
        """Its text less the `sandbox` key and a last need of `trap`: it is the same script."""
        plain = self.header.sandbox is None and self.header.format < 3
        text = self.source if plain else _unmarked(self)
        return _LAST_NEED_IS_TRAP.sub(r"\1]", text) if "trap" in self.header.needs else text

    @property
    def picks_own_device(self) -> bool:
        return _GUEST_IMPORT.search(self.source) is None


def parse_recipe(source: str, name: str, path: Path | None = None) -> Recipe:
    """Read the header without running anything. A plain script gets an empty one."""
    where = str(path or name)
    text = block_text(source, where)
    table = tomlfile.parse(text, where)
    tools = table.get("tool", {})
    own = tools.pop("tvmrepro", {}) if isinstance(tools, dict) else {}
    for key in re.findall(r"(?im)^[ \t\[]*(tool\.tvmrepro|dependencies|requires-python)\b", text):
        if key != key.lower():
            raise UsageError(f"{where}: {key} is in the wrong letter case.", f"write {key.lower()}")
    place = {"text": text, "name": where}
    block = tomlfile.convert(table, _Block, newest=FORMAT, **place)
    header = tomlfile.convert(own, Header, newest=FORMAT, **place)
    _check_specifier(block.requires_python, where)
    return Recipe(name, source, header, block.dependencies, path, block.requires_python.strip())


def _unmarked(recipe: Recipe) -> str:
    """Undoes `marked`, and a user's own adding or changing of the key."""
    lines, span = recipe.source.split("\n"), header_lines(recipe.source)
    text = "".join(f"{line}\n" for line in lines[span.start : span.stop])
    # The key comes first only where `marked` had to add the format as well.
    if f"{SANDBOX_LINE}\n{FORMAT_LINE}\n" in text:
        text = text.replace(f"{SANDBOX_LINE}\n{FORMAT_LINE}\n", "")
        text = text.replace(f"{TABLE_LINE}\n{LAST_LINE}\n", f"{LAST_LINE}\n")
        text = text.removeprefix(f"{FIRST_LINE}\n{LAST_LINE}\n")
    least = msgspec.structs.replace(recipe.header, sandbox=None).least_format
    block = [line for line in text.split("\n")[:-1] if not ANY_SANDBOX_LINE.fullmatch(line)]
    lines[span.start : span.stop] = (
        f"# format = {least}" if x == FORMAT_LINE else x for x in block
    )
    return "\n".join(lines)


def _check_specifier(text: str, where: str) -> None:
    if not text:
        return
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise UsageError(
            f"{where}: requires-python {text!r} is not a version specifier.",
            'write it as ">=3.8" or "==3.8.*"',
        ) from None


def header_lines(source: str) -> range:
    """The indexes of the PEP 723 block's lines, fences included. Empty when it has none."""
    lines = source.split("\n")
    start = next((i for i, line in enumerate(lines) if _OPENING.fullmatch(line.strip())), None)
    if start is None:
        return range(0)
    for end in range(start + 1, len(lines)):
        line = lines[end].strip()
        if _CLOSING.fullmatch(line):
            return range(start, end + 1)
        if line and not line.startswith("#"):
            break
    return range(start, start + 1)


def block_text(source: str, where: str) -> str:
    """The block's TOML, padded so that its line numbers are the file's."""
    span = header_lines(source)
    if len(span) == 1 and "\x1b[" in source:
        raise UsageError(
            f"{where} has a terminal's colour codes in it.",
            "copy the file, not what was shown of it",
        )
    if len(span) == 1:
        raise UsageError(
            f"{where}, line {span.start + 1}: the `# /// script` block is never closed.",
            "start each of its lines with `#`, and end it with `# ///`",
        )
    body = source.split("\n")[span.start + 1 : span.stop - 1] if span else []
    return "\n" * (span.start + 1) + "\n".join(line.strip()[1:].removeprefix(" ") for line in body)
