"""`tvmrepro port`, for Python programs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from tvmrepro.errors import UsageError
from tvmrepro.install.model import Install
from tvmrepro.port import Rewrite, port_for
from tvmrepro.port.missing import Missing, missing_apis
from tvmrepro.source.script import Script
from tvmrepro.store.files import write_atomically
from tvmrepro.text import encode_script, read_text


@dataclass(frozen=True)
class PortedFile:
    text: str
    rewrites: tuple[Rewrite, ...]
    missing: tuple[Missing, ...]
    """What the result still names and the install lacks. A run fails only if it gets there."""


def port_file(script: Path, install: Install, output: Path | None = None) -> PortedFile:
    """Port the file at `script`, without running or changing it, and write it to `output`."""
    ported = port_for(read_source(script, output), install)
    missing = missing_apis(Script(ported.text), install)
    if output is not None:
        _write(output, encode_script(ported.text))
    return PortedFile(ported.text, ported.rewrites, missing)


def read_source(script: Path, output: Path | None = None) -> str:
    """The script's text. Raises if it is not Python, or if `output` cannot take the result."""
    source = read_text(script)
    try:
        Script(source)
    except SyntaxError as error:
        raise UsageError(
            f"{script}, line {error.lineno}: this is not valid Python ({error.msg}).",
            "correct it; for an issue or a mail, use `tvmrepro import`",
        ) from error
    except (RecursionError, MemoryError) as error:
        raise UsageError(
            f"{script} nests too deeply to parse.", "split its longest expression"
        ) from error
    if output is not None and output.is_dir():
        raise UsageError(f"{output} is a folder.", "give -o the name of a file")
    if output is not None and output.exists() and output.samefile(script):
        raise UsageError(f"{output} is the script itself.", "give -o another name")
    return source


def _write(output: Path, data: bytes) -> None:
    # Renaming onto /dev/stdout or a pipe would replace it.
    if output.exists() and not output.is_file():
        output.write_bytes(data)
    else:
        write_atomically(output.resolve(), data)
