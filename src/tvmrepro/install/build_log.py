"""A build's log. However much is printed, it keeps the start, the first error and the end."""

from __future__ import annotations

import re
from pathlib import Path

MAX_BYTES = 4 * 2**20
_ERROR = re.compile(
    rb"(?i:\berror\b *:)|CMake Error|^\w+Error: |undefined reference to|undefined symbol:"
    rb"|: (command )?not found$",
    re.MULTILINE,
)


class BuildLog:
    """Written as the build goes, so that it can be followed. Use it in a `with` block."""

    def __init__(self, path: Path, most: int = MAX_BYTES) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._most = most
        self._file = path.open("wb", buffering=0)
        self._settled = b""
        """The part before the latest gap, which stays."""
        self._gap = b""
        self._dropped = 0
        self._has_error = False

    def __enter__(self) -> BuildLog:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, chunk: bytes) -> None:
        if self._file.tell() + len(chunk) <= self._most:
            self._file.write(chunk)
            return
        text = self._shortened(self._path.read_bytes() + chunk)
        self._file.seek(0)
        self._file.truncate()
        self._file.write(text)

    def _shortened(self, text: bytes) -> bytes:
        part = self._most // 8
        if not self._settled:
            self._settled = text[: _line_start(text, part)]
            self._has_error = _ERROR.search(self._settled) is not None
        rest = text[len(self._settled) + len(self._gap) :]
        cut = _line_start(rest, len(rest) - 2 * part)
        if not self._has_error and (error := _ERROR.search(rest, 0, cut)):
            start = _line_start(rest, max(error.start() - part // 8, 0))
            end = min(_line_start(rest, error.start() + part), cut)
            self._settled += _gap(self._dropped + start) + rest[start:end]
            self._has_error, self._dropped = True, -end
        self._dropped += cut
        self._gap = _gap(self._dropped)
        return self._settled + self._gap + rest[cut:]

    def first_error(self) -> str:
        """Failing that, the last line."""
        text = self._path.read_bytes()
        error = _ERROR.search(text)
        start = text.rfind(b"\n", 0, error.start() if error else len(text.rstrip())) + 1
        line, _, rest = text[start:].decode(errors="replace").partition("\n")
        if line.rstrip().endswith(":"):
            # CMake puts the cause on the line after.
            line = " ".join([line.rstrip(), rest.partition("\n")[0].strip()])
        return line.strip()[:500]


def _line_start(text: bytes, position: int) -> int:
    """`position` itself, in a line too long to be one."""
    earliest = max(position - 2000, 0)
    found = text.rfind(b"\n", earliest, position)
    return found + 1 if found >= 0 or earliest == 0 else position


def _gap(size: int) -> bytes:
    return f"[{size} bytes left out]\n".encode() if size else b""
