"""The folder that a child process works in, which does not outlast it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """It holds `work` and `tmp`."""
    with tempfile.TemporaryDirectory(
        prefix="tvmrepro-", dir=within, ignore_cleanup_errors=True
    ) as name:
        folder = Path(name).resolve()
        (folder / "work").mkdir()
        (folder / "tmp").mkdir()
        yield folder
