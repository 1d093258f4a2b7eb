"""`--cluster ADDRESS`, and all that can be wrong with it before Dask is asked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tvmrepro.errors import UsageError
from tvmrepro.progress import Notify
from tvmrepro.settings import Settings

if TYPE_CHECKING:
    from tvmrepro.cluster.pool import Pool

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", re.ASCII)


@contextmanager
def connect(address: str, settings: Settings, notify: Notify) -> Iterator[Pool]:
    """However the block ends, its tasks are stopped."""
    if not ((found := _ADDRESS.fullmatch(address)) and 0 < int(found[1]) < 65536):
        raise UsageError(
            f"--cluster {address!r} is not a scheduler's address.",
            "give tls://HOST:PORT or tcp://HOST:PORT, or `none` for this machine",
        )
    if settings.writable and "writable" not in settings.from_files:
        raise UsageError(
            "--writable names a path on this machine, which no worker of a cluster can write to.",
            "leave it out, and find what the script wrote in the run's record; or pass "
            "`--cluster none`",
        )
    notify(f"Connecting to {address}")
    try:
        from tvmrepro.cluster.pool import open_pool
    except ImportError as error:
        raise UsageError(
            f"--cluster needs Dask, which cannot be imported: {error}.",
            "in tvmrepro's checkout, run pip install '.[cluster]'",
        ) from None
    with open_pool(address, notify) as pool:
        yield pool
