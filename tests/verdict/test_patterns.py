import subprocess
import sys
from pathlib import Path

import pytest

from tvmrepro.errors import UsageError
from tvmrepro.verdict.model import Failure
from tvmrepro.verdict.signature import Signature

pytestmark = pytest.mark.slow


def test_a_pattern_that_would_never_end_is_refused():
    endless = Signature(pattern=r"(a|aa)+$")
    assert endless.matches(Failure("exception", "aaa"))
    with pytest.raises(UsageError, match="takes over"):
        endless.matches(Failure("exception", "a" * 200 + "!"))


def test_each_of_our_patterns_is_needed_by_some_input():
    program = Path(__file__).with_name("idle_patterns.py")
    done = subprocess.run([sys.executable, program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
