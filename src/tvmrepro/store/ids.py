"""Ids that sort by time, for runs and for whatever must be placed among them."""

from __future__ import annotations

import os
from datetime import datetime, timezone


def new_id() -> str:
    now = datetime.now(timezone.utc)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{os.urandom(3).hex()}"
