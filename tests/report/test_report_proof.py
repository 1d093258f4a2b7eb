"""A draft says that its script was run only if plain Python showed the failure."""

import time

import pytest
from conftest import NEWEST
from corpus.entries import ENTRIES

from tvmrepro import api
from tvmrepro.records import findings
from tvmrepro.records.findings import Reduction
from tvmrepro.verdict.model import Failure, Outcome
from tvmrepro.verdict.plain import shown_plainly, with_printed_error

CLAIM = "This exact text was run"
ERROR = Failure(
    "exception",
    "ValueError: TopK k must be a constant",
    exception="ValueError",
    detail="TopK k must be a constant",
)
APART = Failure(
    "wrong-result",
    "TVM gave [True, False, True] (bool, shape (3,)); "
    "onnxruntime gave [False, False, True] (bool, shape (3,))",
)
CRASH = Failure("signal", "SIGFPE", "SIGFPE")
TRACEBACK = 'Traceback (most recent call last):\n  File "/s.py", line 1, in <module>\n    {}\n{}\n'


@pytest.mark.parametrize(
    ("expected", "status", "log", "shown"),
    [
        (ERROR, 1, TRACEBACK.format("f()", ERROR.message), True),
        (ERROR, 1, TRACEBACK.format("f()", "NameError: name 'f' is not defined"), False),
        (ERROR, 1, "", False),
        (ERROR, 0, "import failed: TopK k must be a constant\n", True),
        (ERROR, 0, "import failed\n", False),
        (APART, 0, "onnxruntime: [False False  True]\nTVM: [ True False  True]\n", True),
        (APART, 0, "[False False  True]\n[ True False  True]\n", True),
        (APART, 0, "TVM: [ True False  True]\n", False),
        (APART, 0, "onnxruntime: [False False  True]\nTVM: [False False  True]\n", False),
        (APART, 0, "", False),
        (CRASH, -8, "", True),
        (CRASH, -11, "", False),
    ],
)
def test_failure_is_shown_only_by_how_it_ends_or_what_it_prints(expected, status, log, shown):
    outcome = with_printed_error(Outcome(status, log, "f()\n"), "/s.py")
    assert (shown_plainly(outcome, expected) is not None) == shown


def header(signature):
    keys = (
        "/// script",
        "[tool.tvmrepro]",
        "needs-tvm = false",
        f"signature = [{signature}]",
        "///",
    )
    return "".join(f"# {line}\n" for line in keys)


@pytest.mark.slow
def test_reduced_script_that_has_lost_its_prints_gives_way_to_the_whole_one(script):
    values = "got, wanted = [5.0, 6.0], [7.0, 6.0]\n"
    prints = 'print("tvm:", got)\nprint("numpy:", wanted)\n'
    (run,) = api.run(script(header('{ kind = "wrong-result" }') + values + prints))
    findings.save(run.script_hash, Reduction("none", values, 8))
    draft = api.draft_report(reply=True)
    assert draft.script == values + prints and draft.script_status == "confirmed"
    assert f"{CLAIM} under plain Python" in draft.text and "exits with status 0" in draft.text


@pytest.mark.slow
def test_hidden_error_is_raised_again(script):
    code = "try:\n    int('three')\nexcept Exception:\n    pass\n"
    code = code.replace("int('three')", "raise RuntimeError('the widget broke')")
    (run,) = api.run(script(header('{ message = "the widget broke" }') + code))
    draft = api.draft_report(run, reply=True)
    assert run.verdict is api.Verdict.REPRODUCED and draft.script == f"{code}    raise\n"
    assert CLAIM in draft.text and "A `raise` was added" in draft.text


@pytest.mark.slow
def test_failure_that_needs_our_watchers_is_not_claimed(script):
    code = "import sys\nassert not any(name.startswith('tvm' + 'repro') for name in sys.modules)\n"
    api.run(script(header('{ kind = "wrong-result" }') + code))
    for draft in (api.draft_report(reply=True), api.draft_report()):
        assert draft.script_status == "differs" and CLAIM not in draft.text


@pytest.mark.slow
def test_plain_run_cannot_write_the_users_files(script, tmp_path):
    diary = script("mine", "diary.txt")
    code = "import os\nopen(os.environ['DIARY'], 'w').write('lost')\nassert False\n"
    extras = api.Extras(variables={"DIARY": str(diary)})
    api.run(script(header('{ kind = "wrong-result" }') + code), extras=extras)
    api.draft_report()
    assert diary.read_text() == "mine"


@pytest.mark.slow
def test_reply_quotes_the_failure_of_the_script_that_it_prints(script):
    check = "assert not any(values), f'{len(values)} values are wrong'\n"
    (run,) = api.run(script(header('{ kind = "wrong-result" }') + f"values = [1] * 40\n{check}"))
    findings.save(run.script_hash, Reduction("none", f"values = [1] * 2\n{check}", 7))
    draft = api.draft_report(reply=True)
    assert "2 values are wrong" in draft.text and "40 values" not in draft.text
    assert draft.run.failure == run.failure


@pytest.mark.slow
def test_difference_that_only_a_watcher_saw_is_not_offered_as_a_script():
    subject = ENTRIES["silent_reduced_script"].subject("report")
    (run,) = api.run(subject.recipe.path, tvms=[NEWEST])
    silent = "".join(x for x in subject.recipe.source.splitlines(True) if not x.startswith("print"))
    findings.save(run.script_hash, Reduction(NEWEST, silent, 40))
    draft = api.draft_report(run, reply=True)
    assert draft.script.count("print(") == 2 and CLAIM in draft.text


@pytest.mark.slow
def test_run_that_confirms_a_reduction_is_the_drafts_proof_once(script):
    code = "import time\nspare = 1\nassert not time.time_ns(), time.time_ns()\n"
    path = script(header('{ kind = "wrong-result" }') + code)
    (run,) = api.run(path)
    api.reduce(path, "small.py")
    now = time.time_ns()
    first, second = (api.draft_report(run, reply=True) for _ in range(2))
    ran_at = [int(each.search_text[0].split()[-1]) for each in (first, second)]
    assert CLAIM in first.text and "spare" not in first.script and ran_at[0] < now < ran_at[1]
