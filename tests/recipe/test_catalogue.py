"""The bundled recipes: their headers, their signatures, and what the docs say of them."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST, RELEASES, needs_compiler

from tvmrepro import api
from tvmrepro.check.news import Status
from tvmrepro.recipe.catalogue import all_recipes
from tvmrepro.recipe.known_bugs import bundled_evidence, lookalikes
from tvmrepro.settings import Settings
from tvmrepro.verdict.duplicates import Clues
from tvmrepro.verdict.fingerprint import Strictness, same_failure

DOCS = Path(__file__).parents[2] / "docs"
RECIPES = all_recipes(Settings())


def test_each_recipe_says_what_it_is_and_where_it_was_seen():
    for recipe in RECIPES:
        header = recipe.header
        assert header.title and header.expected and header.signature, recipe.name
        assert header.link.startswith("https://") or header.credit, recipe.name
        assert not set(header.affected) & set(header.fixed), recipe.name
        if header.needs_tvm:
            assert bool(header.affected) != header.never_seen_failing, recipe.name
        ast.parse(recipe.source, feature_version=(3, 7))
    assert sum(not recipe.header.never_seen_failing for recipe in RECIPES) >= 20


def test_each_recipe_that_a_release_fails_has_evidence_that_fits_no_other():
    evidence = bundled_evidence()
    wanted = {r.name: r.hash for r in RECIPES if set(RELEASES) & set(r.header.affected)}
    found = {name: each.hash for name, each in evidence.items()}
    assert found == wanted, "run `python benchmarks/known_bugs.py record RECIPE`"
    for name, each in evidence.items():
        for clues in (each.clues, Clues(each.clues.failure)):
            assert {bug.name for bug in lookalikes(clues, RECIPES)} <= {name}


def test_status_table_in_the_docs_is_current(cli):
    table = cli("list", "--markdown").out
    assert len(table.splitlines()) == len(RECIPES) + 2
    page = (DOCS / "catalogue.md").read_text()
    assert table in page, "paste the output of `tvmrepro list --markdown` into docs/catalogue.md"


@needs_compiler
@pytest.mark.long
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
    for run in runs:
        if (shipped := bundled_evidence().get(run.recipe)) and shipped.tvm == run.tvm.label:
            # Some of its frames are a debugger's.
            recorded = replace(shipped.clues.failure, frames=run.failure.frames)
            assert same_failure(recorded, run.failure, Strictness.VARIANT), run.recipe
            assert run.failure.frames[:1] in ((), shipped.clues.failure.frames[:1]), run.recipe
