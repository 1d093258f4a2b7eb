"""What a draft opens with, and how it is titled, from stored runs alone."""

from dataclasses import replace

import pytest

from tvmrepro import api
from tvmrepro.git.model import CommitInfo
from tvmrepro.install.model import Facts, Identity
from tvmrepro.install.releases import Release
from tvmrepro.markdown.render import Markdown
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.records import findings, runs
from tvmrepro.records.findings import Bisection, Diagnosis, Likely, Operator, Workaround
from tvmrepro.records.runs import Run
from tvmrepro.records.standing import representative_run, standing_of
from tvmrepro.report import gathering, reduced_model
from tvmrepro.report.form import prefilled_form
from tvmrepro.report.printed_script import PrintedScript
from tvmrepro.report.standalone import Standalone
from tvmrepro.report.steps import steps
from tvmrepro.store.ids import new_id
from tvmrepro.verdict.failure import of_exception
from tvmrepro.verdict.model import Failure, Raised, Verdict

VERSIONS = ("0.9.0", "0.10.0", "0.11.0")
VERDICTS = {
    "F": Verdict.REPRODUCED,
    "P": Verdict.PASSED,
    "O": Verdict.OTHER_FAILURE,
    "N": Verdict.NOT_APPLICABLE,
    "U": Verdict.UNCHECKED,
    "E": Verdict.ERROR,
}
CRASH = Failure("signal", "SIGSEGV in tvm::a::Pool::Take", "SIGSEGV", ("tvm::a::Pool::Take",))
OTHER = Failure("exception", "ValueError: no such layout", exception="ValueError")
NUMPY = "AssertionError: Not equal to tolerance rtol=1e-07, atol=0; Mismatched elements: 1 / 2"
WRONG = Failure("wrong-result", NUMPY, exception="AssertionError", detail=NUMPY)
FIX = CommitInfo("1" * 40, "Mend it (#77)", "author", "2026-01-01", 77)
SCRIPT = "from tvm.script import relax as R\nR.minimum(1, 2)\n"


@pytest.fixture(autouse=True)
def index(monkeypatch):
    monkeypatch.setattr(gathering, "list_releases", lambda _: tuple(map(Release, VERSIONS)))


def stored(marks, source=SCRIPT, failure=CRASH, **fields):
    """One run for each release that has a mark, stored newest first."""
    made = []
    for version, mark in reversed(list(zip(VERSIONS, marks, strict=True))):
        if mark != "-":
            facts = Facts(packages={"apache-tvm-ffi": f"0.1.{version[2:-2]}"})
            tvm = Identity("release", version, version, version, facts=facts)
            run = Run(
                new_id(),
                "",
                "case",
                parse_recipe(source, "").hash,
                tvm,
                "cpu",
                VERDICTS[mark],
                "why",
            )
            seen = {"F": failure, "O": OTHER}.get(mark)
            run = replace(
                run,
                **{
                    "failure": seen,
                    "runs": 17 if mark == "P" else 1,
                    "reproduced_runs": int(mark == "F"),
                }
                | fields,
            )
            runs.save(run, script=source, executed=source, log="")
            made.append(run)
    return made


def reply(made):
    return api.draft_report(representative_run(made), reply=True, verify=False)


def header(*lines):
    return "".join(f"# {line}\n" for line in ("/// script", "[tool.tvmrepro]", *lines, "///"))


@pytest.mark.parametrize(
    ("marks", "status", "opening"),
    [
        ("FFF", "fails", "Still fails on TVM 0.11.0 (the newest release), as on 0.9.0 and 0.10.0."),
        ("NOF", "fails", "Fails on TVM 0.11.0 (the newest release). On 0.10.0 the script fails in"),
        ("FF-", "fails", "Fails on TVM 0.10.0, as on 0.9.0. The newest release, 0.11.0, was not"),
        ("-FN", "fails", "Fails on TVM 0.10.0. It could not be run on 0.11.0 (the newest"),
        (
            "FPP",
            "fixed",
            "Fixed in TVM 0.10.0. The script fails on 0.9.0, and passes on 0.10.0 and",
        ),
        (
            "PFP",
            "fixed",
            "Fixed in TVM 0.11.0. The script fails on 0.10.0, and passes on 0.11.0 (the newest "
            "release). It also passes on 0.9.0",
        ),
        ("FPO", "fixed", "Fixed in TVM 0.10.0."),
        ("F-P", "fixed", "Fixed in or before TVM 0.11.0."),
        ("PFF", "regressed", "Regressed in TVM 0.10.0. The script passes on 0.9.0, and fails on"),
        ("FPF", "regressed", "Regressed in TVM 0.11.0."),
        ("PNF", "regressed", "Regressed in or before TVM 0.11.0."),
        ("PPP", "not-seen", "Not reproduced: the script passes on TVM 0.9.0, 0.10.0 and 0.11.0"),
        ("FFO", "undecided", "Fails on TVM 0.9.0 and 0.10.0, and may or may not be fixed"),
        ("PPO", "undecided", "Neither reproduced nor ruled out. The script passes on TVM 0.9.0"),
        ("UUU", "undecided", "Neither reproduced nor ruled out. On 0.9.0, 0.10.0 and 0.11.0"),
        ("NNN", "undecided", "Neither reproduced nor ruled out. It could not be run on"),
        ("EEE", "undecided", "Neither reproduced nor ruled out. It could not be run on"),
    ],
)
def test_reply_opens_with_the_answer_and_leaves_nothing_to_fill_in(marks, status, opening):
    made = stored(marks)
    draft = reply(made)
    assert draft.text.startswith(opening) and "TODO" not in draft.text and draft.issue is None
    assert draft.standing.status == standing_of(made, VERSIONS[-1]).status == status
    assert ("could you add" in draft.text.lower()) == ("F" not in marks and "E" not in marks)


def test_reply_tells_of_a_result_that_is_wrong_elsewhere_and_asks_for_no_script():
    other = Failure("wrong-result", "TVM gave [1, 0]; onnxruntime gave [1, 2]")
    verdict, rule = Verdict.OTHER_FAILURE, "shown/result/reference-differs/wrong-elsewhere"
    text = reply(stored("P--") + stored("-FF", failure=other, verdict=verdict, rule=rule)).text
    assert text.startswith("The values that were reported as wrong are right on TVM `0.11.0`")
    assert "passes on 0.9.0" in text and "a separate regression" in text
    assert "could you" not in text.lower()


def test_reply_tells_of_a_refusal_that_took_the_failure_s_place_and_asks_for_no_script():
    lacks = Failure("exception", "ValueError: A dynamic k is not supported", exception="ValueError")
    made = stored("FFF", failure=lacks, verdict=Verdict.OTHER_FAILURE, rule="failed/another-bug")
    text = reply(made).text
    assert text.startswith("The reported failure is not reached on TVM `0.11.0`, which refuses")
    assert "regression" not in text and "could you" not in text.lower()


def test_comment_on_the_failing_run_names_the_fix_and_how_to_get_it():
    failing = stored("FPP")[-1]
    likely = Likely(FIX, "0.9.0", "applied", "It flips.")
    found = Bisection("c", "cpu", "range", "", "fix", *VERSIONS[:2], likely=likely)
    findings.save(failing.script_hash, found)
    text = api.draft_report(failing.id, comment=True, verify=False).text
    assert text.startswith(f"Fixed in TVM 0.10.0, likely by {FIX.id} (apache/tvm#77).")
    assert "`pip install apache-tvm==0.11.0 apache-tvm-ffi==0.1.11`" in text
    assert "may not be needed" in " ".join(api.draft_report(failing.id, verify=False).warnings)


def test_earlier_fix_is_not_blamed_for_a_bug_that_came_back():
    made = stored("FPF")
    findings.save(
        made[0].script_hash, Bisection("c", "cpu", "found", "", "fix", "0" * 40, FIX.id, FIX)
    )
    text = api.draft_report(made[-1], comment=True, verify=False).text
    assert text.startswith("Regressed in TVM 0.11.0. ") and "apache-tvm==0.10.0" in text


@pytest.mark.parametrize(("version", "named"), [("0.11.dev0", True), ("0.4.dev0", False)])
def test_commit_is_named_only_if_it_lies_between_the_releases(version, named):
    made = stored("PPF")
    stored("--F", tvm=Identity("commit", FIX.id, "k", version, FIX.id))
    found = Bisection("c", "cpu", "found", "", "regression", "0" * 40, FIX.id, FIX)
    findings.save(made[0].script_hash, found)
    assert reply(made).text.startswith(f"Regressed in TVM 0.11.0, by {FIX.id}") == named


@pytest.mark.parametrize(
    ("marks", "opening"),
    [("FPP", "Seems fixed in"), ("PPF", "Seems to have regressed in"), ("PPP", "Not reproduced")],
)
def test_reply_says_what_its_passes_rule_out(marks, opening):
    made = stored(marks, runs=1)
    few = reply(made)
    assert few.standing.status == "undecided" and few.text.startswith(opening)
    assert "was run only once" in few.text and "--repeat 16" in " ".join(few.warnings)
    enough = reply(made + stored(marks.replace("F", "-"), runs=16))
    assert enough.standing.status != "undecided" and "--repeat" not in " ".join(enough.warnings)
    assert "17 of 17 runs, which rules out a bug that shows in 24% of runs or more" in enough.text


def test_one_pass_does_not_fix_a_rare_failure():
    made = stored("F--", runs=20, reproduced_runs=2) + stored("--P")
    assert reply(made).standing.status == "undecided"
    assert reply(made + stored("--P", runs=80)).standing.status == "fixed"


def test_commit_that_fails_after_a_fixed_release_is_not_called_fixed():
    main = Identity("commit", "main", "k", "0.12.dev0", "2" * 40)
    (run,) = stored("--F", tvm=main)
    stored("FPP")
    text = api.draft_report(run, comment=True, verify=False).text
    assert text.startswith("This still fails on TVM `2222222222`. Of the releases, it fails on")
    assert "To upgrade" not in text
    rows = [line.split("`")[1] for line in text.split("\n") if line.startswith("| `")]
    assert rows == [*VERSIONS, "2222222222"]


@pytest.mark.parametrize(
    ("local", "said", "blamed"),
    [
        ("", "was not tried without RPC", False),
        ("F", "RPC is not the cause", False),
        ("P", "points to RPC", True),
    ],
)
def test_rpc_is_blamed_only_when_the_case_passes_without_it(local, said, blamed):
    (run,) = stored("--F", failure=replace(CRASH, in_server=True), device="rpc")
    stored(f"--{local or '-'}")
    draft = api.draft_report(run, verify=False)
    assert said in draft.body and ("RPC" in draft.title) == blamed


@pytest.mark.parametrize(
    "own", ["[Bug][TE] It is", "[bug] [Bug] [TE] It is", "[TE][BUG] It is", "Bug: [TE] It is"]
)
def test_title_has_one_prefix(own):
    (run,) = stored("--F", header(f'title = "{own}"', 'expected = "No crash."') + SCRIPT)
    draft = api.draft_report(run, verify=False)
    assert draft.title == "[Bug] [TE] It is" and "No crash." in draft.body


def test_wrong_result_is_titled_and_searched_by_what_is_guilty(github):
    (run,) = stored("--F", failure=WRONG)
    client = api.connect_github(api.load_settings())
    cure = Workaround("Leave it out.", "skip('FuseOps')")
    for diagnosis, title, query in (
        (None, "Wrong result from minimum", "minimum"),
        (
            Diagnosis("0.11.0", "run", "", "FuseOps", workaround=cure),
            "Wrong result from FuseOps",
            "FuseOps",
        ),
        (
            Diagnosis("0.11.0", "run", "", operator=Operator("Resize", "up")),
            "Wrong result from Resize (node up)",
            "Resize",
        ),
    ):
        if diagnosis:
            findings.save(run.script_hash, diagnosis)
        draft = api.draft_report(run, verify=False)
        queries = api.find_duplicates(draft, client).queries
        assert (draft.title, queries[0]) == (f"[Bug] {title}", query)
        assert not {"equal", "tolerance", "rtol", "atol"} & set(" ".join(queries).split())
        assert ("skip('FuseOps')" in draft.body) == (query == "FuseOps")
    assert "The operator at fault is `Resize` (node `up`)." in draft.body


@pytest.mark.parametrize(
    ("message", "refused"),
    [
        ('NVRTC compilation failed:\nk.cu(9): error: no "f"\n  y = f(x);', True),
        ("NVRTC compilation failed:\nptxas error : too much shared data", True),
        ("Check failed: the second module has no schedule", False),
    ],
)
def test_kernels_are_said_to_be_refused_only_if_their_compiler_did_so(message, refused):
    failure = of_exception(Raised("RuntimeError", (), message))
    (run,) = stored("--F", failure=failure, environment={"cuda_compiler": "NVRTC 13"})
    printed = PrintedScript(Standalone(SCRIPT), "confirmed")
    evidence = gathering.gather(run, api.Settings())
    text = Markdown(None).page(list(steps(evidence, printed, with_script=True)))
    assert "which has no GPU" in text
    assert ("kernels were refused" in text) == ("only beside a GPU" in text) == refused


def test_known_bug_is_named_with_its_issue():
    top = "tvm::runtime::memory::StorageObj::AllocTensor"
    draft = reply(stored("--F", failure=Failure("signal", f"SIGSEGV in {top}", "SIGSEGV", (top,))))
    assert "apache/tvm/issues/17348" in draft.body
    assert "if-branch-segfault" in draft.document()["known"]


def test_clean_refusal_is_said_before_the_error():
    note = "TVM refused this program cleanly."
    body = api.draft_report(stored("--F", failure=OTHER, warnings=(note,))[0], verify=False).body
    assert body.index(note) < body.index("### Expected")


@pytest.mark.parametrize(
    ("marks", "reported", "opening"),
    [
        ("PPP", "0.8.0", "Probably fixed: it was reported on 0.8.0, and the script passes"),
        ("PPP", "0.10.dev0", "Probably fixed"),
        ("--P", "0.10.0", "Probably fixed"),
        ("PPP", "0.10.0", "Not reproduced"),
        ("PPP", "0.12.dev0", "Not reproduced"),
        ("PPP", "1234567", "Not reproduced"),
        ("OPP", "0.8.0", "Not reproduced"),
        ("UUU", "0.8.0", "Neither"),
    ],
)
def test_pass_is_probably_a_fix_only_of_an_older_tvm_that_was_not_tried(marks, reported, opening):
    text = reply(stored(marks, header(f'reported = "{reported}"') + SCRIPT)).text
    assert text.startswith(opening) and "your version" not in text
    assert ("To upgrade" in text) == opening.startswith("Probably")


def test_reply_asks_only_what_the_report_has_not_said():
    told = header('reported = "0.11.0"', 'signature = [{ message = "no such pool" }]')
    asked, spared = (reply(stored("PPP", each + SCRIPT)).text for each in ("", told))
    for question in ("your version", "full output", "If it still fails"):
        assert question in asked and question not in spared


def test_reply_leads_with_the_cause_and_says_nothing_of_a_step_that_found_none():
    made = stored("FFF")
    nothing = Diagnosis("0.11.0", "run", "It still fails if any one of 18 passes is disabled.")
    findings.save(made[0].script_hash, nothing)
    findings.save(made[0].script_hash, Bisection("c", "cpu", "no-change", "", None, *VERSIONS[::2]))
    text = reply(made).text
    assert text.startswith("Still fails")
    assert not any(word in text for word in ("Diagnosis", "18 passes", "Bisection"))
    findings.save(made[0].script_hash, replace(nothing, operator=Operator("IsInf", "")))
    text = reply(made).text
    assert text.startswith("The operator at fault is `IsInf`.") and "18 passes" not in text


def test_reply_says_that_an_unspecified_result_may_be_no_bug():
    made = stored("FFF", failure=WRONG)
    node = findings.NodeFacts(0, "undecided", excuse="ONNX does not specify it")
    found = Diagnosis("0.11.0", "run", "", operator=Operator("Relu", ""), node=node)
    findings.save(made[0].script_hash, found)
    opening = "The operator at fault is `Relu`. That may be no bug. ONNX does not specify it."
    assert reply(made).text.startswith(opening)


def test_no_one_operator_is_blamed_where_several_must_come_together():
    node = findings.NodeFacts(2, "later", together_with=(Operator("Tile", "private"),))
    found = Diagnosis("0.11.0", "compile", "", operator=Operator("Cast", "c"), node=node)
    made = stored("FFF")
    findings.save(made[0].script_hash, reduced_model.diagnosis_of(found))
    text = reply(made).text
    assert text.startswith("It fails at `Cast`, and only together with `Tile`.")
    assert "private" not in text


def test_reply_names_one_fixing_release_and_counts_only_its_callers_runs():
    made = stored("F-P")
    stored("--P", runs=5)
    findings.save(made[0].script_hash, Bisection("c", "cpu", "range", "", "fix", *VERSIONS[:2]))
    counted = [run.id for run in made]
    text = api.draft_report(made[-1], reply=True, verify=False, counted=counted).text
    assert text.startswith("Fixed in TVM 0.10.0.") and "17 of 17" in text
    assert "Bisection" not in text


def test_missing_feature_is_a_feature_request_unless_it_once_worked():
    said = "The following operators are not supported for frontend ONNX: Celu"
    lacks = Failure("exception", f"OpNotImplemented: {said}", exception="OpNotImplemented")
    made = stored("-FF", failure=replace(lacks, detail=said))
    fixed = stored("FPP", f"{SCRIPT}pass\n", failure=replace(lacks, detail=said))
    draft = api.draft_report(made[0], verify=False)
    assert draft.title == "[Feature Request] Support Celu" and "TODO" not in draft.body
    assert "template=feature-tracking.md" in prefilled_form(draft, "https://github.com").url
    assert reply(made).text.startswith("This is a missing feature rather than a bug: TVM lacks")
    assert "rather than a bug: TVM lacked `Celu`." in reply(fixed).text
    stored("P--")
    assert api.draft_report(made[0], verify=False).title.startswith("[Bug] ")


def test_same_signal_in_the_same_pass_is_named_as_a_possible_duplicate():
    made = stored("--F")
    findings.save(made[0].script_hash, Diagnosis("0.11.0", "run", "", "StaticPlanBlockMemory"))
    text = reply(made).text
    assert "possibly a duplicate of <https://github.com/apache/tvm/issues/17348>" in text
    assert "the SIGSEGV in the pass StaticPlanBlockMemory" in text


def test_title_names_an_operator_that_the_error_spells_out():
    fields = 'span=None, name="relax.mean", arguments=(ir.Arg(name="x"),), support_level=10'
    said = f"ValueError: In ir.Op({fields}), the axis is out of range."
    (run,) = stored("--F", failure=replace(OTHER, message=said))
    assert "In relax.mean, the axis is out of range" in api.draft_report(run, verify=False).title
