"""The resume state's formats."""

import json

import pytest

from tvmrepro.bisect import state
from tvmrepro.bisect.resume import SearchFlags, find_request
from tvmrepro.errors import StoreError
from tvmrepro.settings import Context, Settings


def test_released_state_moves_beside_other_searches_with_its_reset(home):
    released = {"name": "old", "source": "", "path": None, "device": "cpu", "old": "abc"}
    released |= {"build_cmd": "make", "started": "2"}
    state.remember(state.Request("new", "pass", None, "cpu", started="3"))
    (home / "bisect/unfinished.json").write_text(json.dumps(released | {"format": 1}))
    (home / "bisect/reset-all.json").write_text('{"since": "1", "format": 1}')
    for _ in range(2):
        new, old = state.unfinished(pytest.fail)
        assert (new.name, old) == ("new", state.Request(**released, since="1", judge=1))
        state.forget_verdicts(None)
    assert not (home / "bisect/unfinished.json").exists()


def test_state_from_a_later_version_stops_only_a_bare_bisect(home, script):
    (home / "bisect").mkdir()
    (home / "bisect/search-1.json").write_text(json.dumps({"format": state.FORMAT + 1}))
    with pytest.raises(StoreError, match="has format"):
        find_request(None, SearchFlags(), Context(Settings()))
    assert find_request(script("pass"), SearchFlags(), Context(Settings())).name == "case"


def test_named_recipe_resumes_only_a_search_that_its_flags_agree_with(script):
    path = script("pass")
    state.remember(state.Request("case", "pass", str(path), "cuda", "a", "b", started="1"))

    def resumes(**flags):
        return bool(find_request(path, SearchFlags(**flags), Context(Settings())).started)

    assert resumes() and resumes(old="a", new="b") and resumes(device="CUDA")
    assert not any((resumes(old="a"), resumes(device="cpu"), resumes(releases_only=True)))
