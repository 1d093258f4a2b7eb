"""Users' text: the one place that reads it from a file, however an editor saved it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from tvmrepro.errors import UsageError

MAX_BYTES = 8 * 2**20
HIDDEN = "<token>"
"""What stands for a secret in a stored record."""
COLOUR_CODE = r"\x1b\[[0-9;:?]*[a-zA-Z]"
DIRECTION_CONTROLS = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
"""For a character class. They make a line read in another order than it has."""

_CONTROL = re.compile(
    rf"{COLOUR_CODE}|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029{DIRECTION_CONTROLS}]"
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
    text = data.decode() if data.isascii() and b"\0" not in data else _detected(data)
    if text is None or "\0" in text:
        raise UsageError(f"{name} holds binary data, not text.", "save the file as UTF-8 text")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _detected(data: bytes) -> str | None:
    import charset_normalizer  # Only now, because it would cost every run 10 ms.

    best = charset_normalizer.from_bytes(data, **_candidates(data)).best()
    return None if best is None else str(best)


def _candidates(data: bytes) -> dict[str, Any]:
    """The library judges by what looks like prose, and would take terse code for Chinese."""
    from charset_normalizer.utils import any_specified_encoding

    if b"\0" in data:
        return {"cp_isolation": ["utf_16", "utf_32", "utf_16_le", "utf_16_be"], "threshold": 0.9}
    declared = any_specified_encoding(data) or "cp1252"
    # Samples of one character all look alike, so the first encoding that fits is taken.
    first_fit = {"preemptive_behaviour": False, "steps": 1, "chunk_size": 1, "threshold": 9}
    return {"cp_isolation": ["ascii", "utf_8", "utf_16", declared], **first_fit}


def encode_script(source: str) -> bytes:
    """Bytes that Python reads back as `source`, whatever coding line it has."""
    data = source.encode()
    declared = _CODING_LINE.match(data)
    if declared is None:
        return data
    return data[: declared.start(1)] + b"utf-8" + data[declared.end(1) :]


def printable(text: str) -> str:
    """`text` without the controls by which a log could drive a terminal or mislead its reader."""
    return _CONTROL.sub("", text)


def without_credentials(text: str) -> str:
    """`text` without the user and password of any URL in it."""
    return re.sub(r"://[^/\s@]+@", "://", text)
