"""The bundled recipes: their headers, their signatures, and what the docs say of them."""

import ast
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST, needs_compiler

from tvmrepro import api
from tvmrepro.check.news import Status
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"
RECIPES = all_recipes(Settings())


def test_each_recipe_says_what_it_is_and_where_it_was_seen():
    for recipe in RECIPES:
        header = recipe.header
        assert header.title and header.expected and header.signature, recipe.name
        assert header.link.startswith("https://"), recipe.name
        assert not set(header.affected) & set(header.fixed), recipe.name
        if header.needs_tvm:
            assert bool(header.affected) != header.never_seen_failing, recipe.name
        ast.parse(recipe.source, feature_version=(3, 7))
    assert sum(not recipe.header.never_seen_failing for recipe in RECIPES) >= 20


def test_status_table_in_the_docs_is_current(cli):
    table = cli("list", "--markdown").out
    assert len(table.splitlines()) == len(RECIPES) + 2
    page = (DOCS / "catalogue.md").read_text()
    assert table in page, "paste the output of `tvmrepro list --markdown` into docs/catalogue.md"


@needs_compiler
@pytest.mark.slow
def test_newest_release_has_no_news_and_no_signature_matches_a_neighbour():
    """One test, because both halves need a run of the whole catalogue."""
    newest = api.check(tvm=NEWEST)
    assert [(each.run.recipe, each.run.reason) for each in newest.news + newest.errors] == []
    skipped = [each.recipe for each in newest.results if each.status is Status.SKIPPED]
    assert all("relay" in r.header.needs or not r.header.needs_tvm for r in skipped)

    since_fixed = [r.name for r in RECIPES if OLDEST in r.header.affected and r.header.fixed]
    oldest = api.check(*since_fixed, tvm=OLDEST)
    assert {each.run.verdict for each in oldest.results} == {api.Verdict.REPRODUCED}

    runs = [each.run for each in newest.results + oldest.results]
    failures = {run.recipe: run.failure for run in runs if run.verdict is api.Verdict.REPRODUCED}
    assert len(failures) >= 20
    for name, failure in failures.items():
        matching = [r.name for r in RECIPES if any(s.matches(failure) for s in r.header.signature)]
        assert matching == [name]
