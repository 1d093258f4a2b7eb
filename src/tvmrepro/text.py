"""Users' text: the one place that reads it from a file, however an editor saved it."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from tvmrepro.errors import UsageError

MAX_BYTES = 8 * 2**20

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODING_LINE = re.compile(rb"\A(?:.*\n)??[ \t]*#.*?coding[:=][ \t]*([-\w.]+)")


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends and no byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}.", "check the path and its permissions"
        ) from error
    return decode(data, str(path))


def decode(data: bytes, name: str) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than {MAX_BYTES // 2**20} MB, too large for a script or a report.",
            "cut it down to the script, and keep weights and logs in files of their own",
        )
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise UsageError(
            f"{name} declares the unknown encoding {encoding}.", "correct its coding line"
        ) from error
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f"{name}, line {line}: this is not {encoding.upper()} text.", "save the file as UTF-8"
        ) from error
    if "\0" in text:
        raise UsageError(f"{name} holds binary data, not text.", "save the file as UTF-8 text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encode_script(source: str) -> bytes:
    """Bytes that Python reads back as `source`, whatever coding line it has."""
    data = source.encode()
    declared = _CODING_LINE.match(data)
    if declared is None:
        return data
    return data[: declared.start(1)] + b"utf-8" + data[declared.end(1) :]


def without_credentials(text: str) -> str:
    """`text` without the user and password of any URL in it."""
    return re.sub(r"://[^/\s@]+@", "://", text)


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    start = data[:200]
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if start[offset::2].count(0) > len(start) / 3:
            return encoding
    declared = _CODING_LINE.match(data[:1000])
    return declared[1].decode() if declared else "utf-8"
