"""A finding has one wording, on a terminal and in Markdown."""

from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from tvmrepro import api
from tvmrepro.blocks import Code, Link, Paragraph, Prose, Table
from tvmrepro.cli import output, terminal
from tvmrepro.git.model import CommitInfo
from tvmrepro.markdown.redact import Private, Redactor
from tvmrepro.markdown.render import Markdown
from tvmrepro.recipe.known_bugs import KnownBug
from tvmrepro.records.findings import Bisection, Diagnosis, NodeFacts, Operator, Reduction, Rule
from tvmrepro.report.findings import cause
from tvmrepro.triage.pages import Page
from tvmrepro.triage.state import Step, Steps
from tvmrepro.verdict.model import Failure, Verdict
from tvmrepro.verify.outcome import BeforeAfter, Observation

SECRET = "correct horse battery"
MARKDOWN = Markdown(Redactor(Private(secrets=(SECRET,))))
COMMIT = CommitInfo("1" * 40, f"Mend [bold]{SECRET}", "Ada Author", "2026-01-01", 77)
NODE = NodeFacts(1, "frontend", worst=(("[0]", "0.125", "0.375"),), errors=(0.0, 0.5))
TEST = BeforeAfter(
    "t.py::a", Observation(Verdict.REPRODUCED, SECRET), Observation(Verdict.PASSED), "fixed"
)
FINDINGS = {
    "fixed by": Bisection("x", "cpu", "found", "", "fix", "2" * 40, COMMIT.id, COMMIT),
    "The operator at fault is": Diagnosis(
        "0.26.0", "run", SECRET, operator=Operator("Resize", "up"), node=NODE
    ),
    "reduced from a script of 40 lines to 2.": Reduction("0.26.0", "a\nb\n", 40, SECRET),
    "looks like a known bug": KnownBug("fold", SECRET, "", ("the pass Fold",)),
    "This change fixes it.": api.Verification("a.diff", "fixes", "", "0.26.0", "applied", (TEST,)),
}


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setattr(output, "console", output.console.__wrapped__)

    def show(found):
        terminal.show(api.describe(found))
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("words", FINDINGS)
def test_both_have_the_same_words_and_only_markdown_is_redacted(shown, words):
    screen, page = shown(FINDINGS[words]), MARKDOWN.page(api.describe(FINDINGS[words]))
    assert words in screen and words in page
    assert SECRET in screen and SECRET not in page


@pytest.mark.parametrize(
    ("words", "private"), [("fixed by", "Ada Author"), ("The operator at fault is", "0.375")]
)
def test_authors_and_a_models_values_stay_on_the_terminal(shown, words, private):
    assert private in shown(FINDINGS[words])
    assert private not in MARKDOWN.page(api.describe(FINDINGS[words]))


@pytest.mark.parametrize(
    ("at_fault", "words"),
    [
        (True, "The dlight rule at fault is `gpu.GEMV`. It was scheduling `f`."),
        (False, "is `P`. The failure goes away without the dlight rule `gpu.GEMV`, which"),
    ],
)
def test_only_a_rule_at_fault_stands_in_for_its_pass(at_fault, words):
    found = Diagnosis("0.26.0", "compile", "", "P", rule=Rule("GEMV", "gpu", "f", at_fault))
    page = MARKDOWN.page(api.describe(found))
    assert words in page and ("`P`" in page) != at_fault
    assert "`f` in the full script." in MARKDOWN.page([Paragraph(*cause(found, reduced=True))])


def test_a_terminal_takes_no_text_for_markup(shown):
    assert "Mend [bold]correct" in shown(FINDINGS["fixed by"])


@pytest.mark.parametrize(
    "text",
    [
        Prose(f"a {SECRET}", limit=14),
        Code("correct horse\nbattery", first_line=True),
        Prose(f"It said: {SECRET}", after="It said: correct"),
        Link(f"https://example.org/{SECRET}", SECRET),
        Link(f"https://example.org/{SECRET.replace(' ', '%20')}"),
    ],
)
def test_text_is_redacted_before_it_is_cut(text):
    assert "hors" not in MARKDOWN.page([Paragraph(text)])


def test_a_bar_in_a_cell_is_shown_and_ends_no_cell():
    page = MARKDOWN.page([Table(("A", "B"), [(Prose("x | y"), Code("p | q"))])])
    html = MarkdownIt().enable("table").render(page)
    assert "<td>x | y</td>" in html and "<td><code>p ¦ q</code></td>" in html


def test_triages_page_has_the_same_words_too(tmp_path):
    bisection, diagnosis, reduction, bug, _ = FINDINGS.values()
    failure = Failure("exception", "")
    steps = Steps(
        diagnose=Step(api.Diagnosed("x", diagnosis, failure, ())),
        bisect=Step(bisection),
        reduce=Step(api.Reduced("x", reduction, failure, True, 1, 1.0, ())),
    )
    state = SimpleNamespace(steps=steps, bisection=bisection)
    case = api.Triaged("x.md", "fixed", "", tmp_path, known=(bug,))
    page = Page(case, state, Redactor(Private(secrets=(SECRET,))), {}).text({})
    assert all(words in page for words in list(FINDINGS)[:-1])
    assert not any(private in page for private in (SECRET, "Ada Author", "0.375"))
