"""What counts as news, and how `check` tells it."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import NEWEST
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tvmrepro import api
from tvmrepro.check.expectation import expectation
from tvmrepro.check.junit import junit_xml
from tvmrepro.check.news import Checked, Checkup, Status, compare
from tvmrepro.check.shards import Shard
from tvmrepro.check.tables import summary
from tvmrepro.errors import UsageError
from tvmrepro.install.model import Identity
from tvmrepro.recipe.catalogue import bundled_folder
from tvmrepro.recipe.model import Header, Recipe
from tvmrepro.records.runs import Run, history
from tvmrepro.verdict.model import Failure, Verdict

FAILS, PASSES = {"reproduced"}, {"passed"}
ANYTHING = {verdict.value for verdict in Verdict}
COMMIT = "68ba2b31c2" + "0" * 30
seeded = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def tvm(version="0.26.0", commit=None):
    return Identity("release", "", version=version, commit=commit)


def run_of(verdict, reason="", failure=None, name="case"):
    return Run("id", "", name, "", tvm(), "cpu", verdict, reason, failure)


@pytest.mark.parametrize(
    ("affected", "fixed", "version", "expected"),
    [
        ("0.25.0", "0.26.0", "0.25.0", FAILS),
        ("0.25.0", "v0.26", "0.26.0", PASSES),
        ("0.25.0", "0.26.0", "0.28.0", PASSES),
        ("0.25.0 0.26.0", "", "0.28.0", FAILS),
        ("0.25.0 0.27.0", "", "0.26.0", FAILS),
        ("0.9.0", "0.10.0", "0.11.0", PASSES),
        ("0.25.0", "0.26.0", "0.25.0.post1", FAILS | PASSES),
        ("0.25.0 0.27.0", "0.26.0", "0.28.0", FAILS),
        ("0.26.0", "", "0.25.0", ANYTHING),
        ("0.25.0", "0.26.0", None, PASSES),
        ("68BA2B31C2", "0.26.0", "0.27.dev0", FAILS),
        ("308d320a66", "221329f880", "0.28.0", PASSES),
        ("0.25.0", "1234567", "0.28.0", PASSES),
        ("308d320a66", "", "0.28.0", FAILS),
        ("", "", "0.28.0", FAILS),
        ("0.26.0", "0.26.0", "0.26.0", set()),
    ],
)
def test_expected_status_is_inferred_from_the_nearest_records(affected, fixed, version, expected):
    header = Header(affected=tuple(affected.split()), fixed=tuple(fixed.split()))
    assert {v.value for v in expectation(header, tvm(version, COMMIT)).verdicts} == expected


def test_first_failure_of_a_recipe_never_seen_failing_is_news_on_any_version():
    recipe = Recipe("case", "", Header(never_seen_failing=True, fixed=("0.27.0",)))
    assert compare(recipe, run_of(Verdict.REPRODUCED)).status is Status.REGRESSED


@pytest.mark.parametrize(
    ("affected", "failure", "status"),
    [
        (("0.25.0",), Failure("exception", "no such API"), Status.NO_LONGER_RUNS),
        (("0.25.0",), None, Status.SKIPPED),
        (("0.27.0",), Failure("exception", "no such API"), Status.SKIPPED),
        ((), Failure("exception", "no such API"), Status.SKIPPED),
    ],
)
def test_not_applicable_is_news_only_for_a_recipe_that_used_to_run(affected, failure, status):
    recipe = Recipe("case", "", Header(affected=affected))
    assert compare(recipe, run_of(Verdict.NOT_APPLICABLE, failure=failure)).status is status


@seeded
@given(st.lists(st.text(max_size=3), unique=True), st.integers(1, 40))
def test_shards_cover_each_recipe_once_in_whatever_order_they_find_them(names, count):
    recipes = [Recipe(name, "", Header()) for name in names]
    shards = [Shard(i, count).take(recipes[:: 1 if i % 2 else -1]) for i in range(1, count + 1)]
    assert sorted(recipe.name for shard in shards for recipe in shard) == sorted(names)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


NASTY = ["]]>", "<a b='", "\0", "\x1b[31m", "\udcff", "\uffff", "|", "`", "\n", "\\", "[a](b)", "*"]
hostile = st.lists(st.sampled_from([*NASTY, "_", "&amp;", "~~", " "]) | st.text()).map("".join)


def checkup_of(text):
    recipe = Recipe(
        text, "", Header(link=f"https://example.org/{text}".encode(errors="ignore").decode())
    )
    run = run_of(Verdict.OTHER_FAILURE, text, name=text)
    expected = expectation(recipe.header, run.tvm)
    return Checkup(tuple(Checked(recipe, run, expected, status, text) for status in Status))


@seeded
@given(hostile)
@pytest.mark.slow
def test_xml_is_valid_whatever_the_text(text):
    suite = ElementTree.fromstring(junit_xml(checkup_of(text)))[0]
    for count, tag in [("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]:
        assert int(suite.get(count)) == len(suite.findall(f"testcase/{tag}"))
    if text.isprintable():
        assert suite[0].get("name") == text


@seeded
@given(hostile)
@pytest.mark.slow
def test_summary_keeps_any_text_in_its_cell(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(summary(checkup_of(text)))
    assert sum(token.type == "td_open" for token in tokens) == 7 * 5
    kinds = {child.type for token in tokens for child in token.children or ()}
    assert kinds <= {"text", "code_inline", "link_open", "link_close"}
    if text.isprintable() and "`" not in text and len(text) < 300:
        last_cell = [token for token in tokens if token.type == "inline"][-1]
        assert "".join(c.content for c in last_cell.children) == " ".join(text.split())


def altered(script, name, old, new, as_name):
    source = (bundled_folder() / f"{name}.py").read_text()
    assert old in source
    return script(source.replace(old, new), f"mine/{as_name}.py")


def test_falsified_records_are_news(cli, script):
    # A fix is believed only after many runs, so this one is its header alone.
    fixed = altered(script, "empty-transpose-divide-by-zero", "# fixed =", "# # fixed =", "fixed")
    fixed.write_text("".join(fixed.read_text().partition("\n# ///\n")[:2]))
    altered(script, "kill-inside-dataflow", "# affected =", "# fixed =", "back")
    altered(script, "lifted-parameter-as-output", "var_arg_map_", "something else", "changed")
    altered(script, "combine-matmul-vector", "CombineParallelMatmul()", "Gone()", "stale")
    done = cli(
        *("check", "mine", "relay-opt-level-0-segfault", "--tvm", NEWEST, "--json"),
        *("--junit", "out/junit.xml", "--markdown", "out/summary.md"),
    )
    assert done.code == 1
    news = {each["recipe"]: each["status"] for each in done.json["news"]}
    assert news == {
        "fixed": "newly-fixed",
        "back": "regressed",
        "changed": "failing-differently",
        "stale": "no-longer-runs",
    }
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["5", "4", "1"]
    assert "Var twice is not defined" in suite.find("testcase[@name='changed']/system-out").text
    text = Path("out/summary.md").read_text()
    assert "| newly fixed | recorded as failing on 0.25.0 |" in text
    assert "relay" not in text
    assert {run.origin for run in history()} == {"check"}


def test_only_news_is_printed_and_a_binary_log_leaves_the_xml_valid(cli, script):
    script("raise AssertionError('still there')\n", "mine/quiet.py")
    header = f'# /// script\n# [tool.tvmrepro]\n# fixed = ["{NEWEST}"]\n# ///\n'
    noise = "import os\nos.write(1, bytes(range(256)) + b']]><x>')\nassert False\n"
    script(header + noise, "mine/[noisy].py")
    done = cli("check", "mine", "--tvm", NEWEST, "--junit", "junit.xml")
    assert done.code == 1
    assert "regressed  [noisy]" in done.out
    assert "quiet" not in done.out
    assert "]]><x>" in ElementTree.parse("junit.xml").find(".//system-out").text


def test_failed_install_is_never_no_news(cli):
    Path("apache_tvm-0.26.0-py3-none-any.whl").write_text("not a wheel")
    done = cli(
        *("check", "if-branch-segfault", "floor-divide-sigfpe", "--junit", "junit.xml"),
        *("--tvm", "apache_tvm-0.26.0-py3-none-any.whl"),
    )
    assert done.code == 3
    assert "Incomplete" in done.out
    assert "no news" not in done.out.lower()
    assert ElementTree.parse("junit.xml").getroot().get("errors") == "2"


def test_shards_of_a_command_line_run_each_recipe_once(cli, script):
    for name in "abc":
        script("assert False\n", f"mine/{name}.py")
    shards = [api.check("mine", "mine/a.py", tvm=NEWEST, shard=f"{i}/4") for i in (1, 2, 3)]
    assert [[each.run.recipe for each in s.results] for s in shards] == [["a"], ["b"], ["c"]]
    empty = cli("check", "mine", "--tvm", NEWEST, "--shard", "4/4", "--json")
    assert (empty.code, empty.json["results"]) == (0, [])


@pytest.mark.parametrize(
    ("more", "keywords", "cause"),
    [
        ([], {"shard": "0/2"}, "does not name a shard"),
        ([], {"shard": "3/2"}, "does not name a shard"),
        ([], {"shard": "half"}, "does not name a shard"),
        ([], {"junit": Path("case.py")}, "is a recipe"),
        ([], {"junit": Path()}, "is a folder"),
        ([], {"tvm": [NEWEST] * 3}, "compares two TVMs"),
        (["empty"], {}, "holds no recipes"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(script, more, keywords, cause):
    path = script("pass\n")
    Path("empty").mkdir()
    with pytest.raises(UsageError, match=cause):
        api.check(path, *more, **{"tvm": NEWEST} | keywords)
    assert (path.read_text(), list(history())) == ("pass\n", [])
