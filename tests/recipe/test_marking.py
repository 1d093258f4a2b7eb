"""The `sandbox` key goes into any header, and leaves the script the one that it was."""

from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from tvmrepro import api
from tvmrepro.execute.strangers import is_strangers
from tvmrepro.recipe.marking import marked
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import subject_of
from tvmrepro.verdict.fingerprint import Strictness, same_failure
from tvmrepro.verdict.model import Failure

CODE = "import tvm\n\ntvm.work()\n"
TABLE = "[tool.tvmrepro]"


def block(*lines):
    return "".join(f"# {line}\n" for line in ("/// script", *lines, "///"))


def parsed(text):
    return parse_recipe(text, "case")


USUAL = [
    "",
    "#!/usr/bin/env python\n# coding: utf-8\n",
    block('dependencies = ["onnx"]'),
    block(TABLE, 'title = "t"'),
    block(TABLE, "format = 1"),
    block(TABLE, "format = 2", "[tool.tvmrepro.result]"),
    block("[[tool.tvmrepro.signature]]", 'message = "widget"'),
]
ODD = [
    block(TABLE, "sandbox = false"),
    block(TABLE, "'sandbox' = false  # Trust me."),
    block("tool.tvmrepro.sandbox = false", 'dependencies = ["onnx"]'),
    block("tool = {tvmrepro = {sandbox = false, repeat = 2}}"),
    block("tool = 1"),
    block("[tool.other]", "format = 1", TABLE, "repeat = 2"),
    block(TABLE, "title = '''", "format = 1", "sandbox = true", "'''"),
]


@pytest.mark.parametrize("head", USUAL + ODD)
def test_any_header_is_marked_and_keeps_the_rest(head):
    before, after = parsed(head + CODE), parsed(marked(head + CODE))
    assert after.header == msgspec.structs.replace(before.header, sandbox=True, format=3)
    assert after.dependencies == before.dependencies and after.source.endswith(CODE)
    assert marked(after.source) == after.source


@pytest.mark.parametrize("head", USUAL)
def test_mark_leaves_the_hash(head):
    assert parsed(marked(head + CODE)).hash == parsed(head + CODE).hash


def test_lines_that_must_come_first_still_do():
    assert marked(USUAL[1] + CODE).startswith(USUAL[1])


@pytest.mark.parametrize(
    "added", [("format = 1", "sandbox = true"), ("format = 3", "sandbox=false")]
)
def test_key_that_the_user_adds_leaves_the_subject(added):
    before, after = (parsed(block(TABLE, *keys) + CODE) for keys in (["format = 1"], added))
    assert (after.hash, subject_of(after).key) == (before.hash, subject_of(before).key)


def test_failure_is_the_same_a_line_further_down_only_at_the_same_statement():
    first = Failure("wrong-result", "wrong", line=7, statement="check(a)")
    assert same_failure(first, replace(first, line=8), Strictness.ONE_SCRIPT)
    assert not same_failure(
        first, replace(first, line=8, statement="check(b)"), Strictness.ONE_SCRIPT
    )
    assert not same_failure(first, replace(first, line=9), Strictness.ONE_SCRIPT)


@pytest.mark.parametrize("head", ODD[:4])
def test_author_s_header_cannot_turn_it_off(head, script):
    imported = api.import_report(script(head + CODE), Path("bug.py"))
    assert is_strangers(imported.recipe)
    assert is_strangers(parsed(Path("bug.py").read_text()))


@pytest.mark.parametrize(
    ("keys", "theirs"),
    [
        (['credit = "someone"'], True),
        (['reported = "0.18.0"'], True),
        (['credit = "me"', "sandbox = false"], False),
        (['title = "t"', 'link = "https://example.invalid"'], False),
    ],
)
def test_recipe_of_an_earlier_import_is_known_by_its_reporter(keys, theirs):
    assert is_strangers(parsed(block(TABLE, *keys) + CODE)) is theirs


def test_bundled_recipes_and_their_copies_are_ours():
    bundled = api.all_recipes(api.Settings())
    credited = [each for each in bundled if each.header.credit]
    assert credited and not any(map(is_strangers, bundled))
    assert not is_strangers(parsed(credited[0].source + "# A copy.\n"))
