import pytest

from tvmrepro.errors import UsageError
from tvmrepro.verdict import signature
from tvmrepro.verdict.model import Failure


def test_a_pattern_that_would_never_end_is_refused(monkeypatch):
    monkeypatch.setattr(signature, "_PATTERN_SECONDS", 0.05)
    endless = signature.Signature(pattern=r"(a|aa)+$")
    assert endless.matches(Failure("exception", "aaa"))
    with pytest.raises(UsageError, match="takes over"):
        endless.matches(Failure("exception", "a" * 200 + "!"))
