"""`--cluster ADDRESS`, and all that can be wrong with it before Dask is asked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tvmrepro.errors import UsageError
from tvmrepro.progress import Notify

if TYPE_CHECKING:
    from tvmrepro.cluster.pool import Pool

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-f:.]+\]):(\d{1,5})", re.ASCII)


@contextmanager
def connect(address: str, notify: Notify) -> Iterator[Pool]:
    """However the block ends, its tasks are stopped."""
    if not ((found := _ADDRESS.fullmatch(address)) and 0 < int(found[1]) < 65536):
        raise UsageError(
            f"--cluster {address!r} is not a scheduler's address.",
            "give tls://HOST:PORT or tcp://HOST:PORT, or `none` for this machine",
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
