"""What 0.1.0 and 797dfdb offered still holds. An addition passes; a removal or change fails."""

import subprocess
import sys
from pathlib import Path

import pytest
from tour import tour

HERE = Path(__file__).parent


def lost(snapshot, today):
    texts = [(HERE / f"{snapshot}{n}.txt").read_text(encoding="utf-8") for n in ("", "2")]
    assert all(texts)
    released = "".join(texts).splitlines()
    return "\n".join(sorted(set(released) - set(today)))


@pytest.mark.slow
def test_commands_flags_and_signatures_are_kept():
    today = subprocess.check_output([sys.executable, HERE / "declared.py"], text=True)
    gone = lost("declared", today.splitlines())
    assert not gone, f"No longer true:\n{gone}"


@pytest.mark.long
def test_exit_codes_and_json_keys_are_kept(tmp_path, home, github):
    for shared in (home / "cache").iterdir():
        shared.unlink()  # The tour prunes the cache, so it must have its own.
    gone = lost("tour", tour([sys.executable, "-m", "tvmrepro"], tmp_path, github))
    assert not gone, f"No longer true:\n{gone}"
