"""What release 0.1.0 offered is still offered. An addition passes; a removal or change fails."""

import subprocess
import sys
from pathlib import Path

import pytest
from tour import tour

HERE = Path(__file__).parent


def lost(snapshot, today):
    released = (HERE / snapshot).read_text(encoding="utf-8").splitlines()
    assert released
    return "\n".join(sorted(set(released) - set(today)))


def test_commands_flags_and_signatures_are_kept():
    today = subprocess.check_output([sys.executable, HERE / "declared.py"], text=True)
    gone = lost("declared.txt", today.splitlines())
    assert not gone, f"No longer true:\n{gone}"


@pytest.mark.slow
def test_exit_codes_and_json_keys_are_kept(tmp_path, home, github):
    for shared in (home / "cache").iterdir():
        shared.unlink()  # The tour prunes the cache, so it must have its own.
    gone = lost("tour.txt", tour([sys.executable, "-m", "tvmrepro"], tmp_path, github))
    assert not gone, f"No longer true:\n{gone}"
