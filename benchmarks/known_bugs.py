"""The catalogue's evidence, and how well it matches: `record [RECIPE...]` or `match`.

`record` diagnoses the bundled recipes and rewrites recipes/evidence.json, and recipes/causes.json
for those with an ONNX model. With `--repo`, it looks for each fixing commit too, without builds.
`match` diagnoses tests/cases, and counts right, false and missed matches. Each takes up to ten
minutes.
"""

from __future__ import annotations

import argparse
import itertools
import json
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec

from tvmrepro import api
from tvmrepro.execute.baseline import establish
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.guest.models.request import AsGenerated
from tvmrepro.hunt.causes import Cause
from tvmrepro.hunt.isolation import isolate
from tvmrepro.hunt.known import CAUSES, RecordedCause, bundled_causes
from tvmrepro.hunt.servers import serving
from tvmrepro.progress import silent
from tvmrepro.recipe.catalogue import all_recipes, bundled_folder, find_subject
from tvmrepro.recipe.known_bugs import (
    EVIDENCE,
    RecordedBug,
    bundled_evidence,
    lookalikes,
    with_header,
)
from tvmrepro.recipe.model_script import bare_recipe
from tvmrepro.recipe.subject import Subject
from tvmrepro.records.clues import gather
from tvmrepro.settings import Context
from tvmrepro.store.files import write_json
from tvmrepro.subgraphs.trials import SubgraphTrials
from tvmrepro.verdict.duplicates import Clues, group, shared_evidence

RELEASES = ("0.25.0", "0.26.0", "0.27.0.post1")
CASES = Path(__file__).parents[1] / "tests" / "cases"
# Model-labelled, from the issue or the fix that each case and recipe was written after.
TWINS = {
    "bloated_if_branch": "if-branch-segfault",
    "builtin_reshape_alias_wrong": "builtin-reshape-storage-reuse",
    "floor_divide_sigfpe": "floor-divide-sigfpe",
    "if_reshape_chain_segv": "if-branch-segfault",
    "kill_twice_compiled_ice": "kill-twice-compiled-vm",
    "lambda_lift_closure_call": "closure-returned-loses-type",
    "match_cast_alias_wrong": "match-cast-storage-reuse",
    "unroll_huge_hang": "unroll-huge-loop",
    "zero_extent_3d_error_changes": None,
    "zero_extent_transpose_ice": "empty-transpose-divide-by-zero",
    "zero_k_matmul_flaky": "empty-matmul-uninitialised",
    "zero_k_matmul_uninit": "empty-matmul-uninitialised",
}


def examine(name: str | Path, tvm: str, settings: api.Settings, **limits) -> Clues:
    """On the newest release that it fails on."""
    found = api.diagnose(name, tvm=tvm, settings=settings, **limits)
    bisection = None
    if settings.repo and tvm != RELEASES[-1]:
        after = RELEASES[RELEASES.index(tvm) + 1]
        bisection = api.bisect(name, old=tvm, new=after, max_builds=0, settings=settings)
    clues = gather(replace(found.failure, line=None, statement=""), found.diagnosis, bisection)
    workaround = found.diagnosis.workaround
    print(found.recipe, tvm, clues.passes, clues.fix, workaround and workaround.text, flush=True)
    return clues


def record(names: list[str], settings: api.Settings) -> None:
    evidence = {}
    for recipe in all_recipes(api.Settings()):
        failing = [tvm for tvm in RELEASES if tvm in recipe.header.affected]
        if failing and (recipe.name in names or not names):
            clues = examine(recipe.name, failing[-1], settings)
            evidence[recipe.name] = RecordedBug(recipe.hash, failing[-1], clues)
        elif failing and recipe.name in bundled_evidence():
            evidence[recipe.name] = bundled_evidence()[recipe.name]
    write_json(bundled_folder() / EVIDENCE, evidence)
    causes = {}
    for recipe in (each for each in all_recipes(api.Settings()) if "from_onnx" in each.source):
        if recipe.name in evidence and (recipe.name in names or not names):
            cause = cause_of(recipe.name, evidence[recipe.name].tvm)
            causes[recipe.name] = RecordedCause(recipe.hash, recipe.header.fixed, cause)
        elif recipe.name in bundled_causes():
            causes[recipe.name] = bundled_causes()[recipe.name]
    write_json(bundled_folder() / CAUSES, causes)


def cause_of(name: str, tvm: str) -> Cause:
    """As a hunt would isolate it, had it drawn the recipe's model."""
    context, options = Context(api.Settings()), RunOptions()
    extras = api.Extras(packages=("onnx", "onnxruntime"))
    case = find_case(find_subject(name, context.settings, extras), tvm, None, context, options)
    bare = find_case(Subject(bare_recipe(), extras), tvm, None, context, options)
    with establish(case, options, 1, silent) as baseline, serving(bare.install, bare) as server:
        (trial,) = server.check([AsGenerated(SubgraphTrials(baseline, silent).whole().model)])
        assert trial.failure, f"{name}: {trial.judgement.reason}"
        return isolate(trial, server, None).cause


def case_clues(settings: api.Settings) -> dict[str, Clues]:
    outcomes, found = json.loads((CASES / "outcomes.json").read_text()), {}
    for name in TWINS:
        seen = outcomes[name]
        failing = tuple(tvm for tvm in RELEASES if seen.get(tvm, "passed") != "passed")
        limits = {"memory": "600M", "timeout": 40} if seen[failing[-1]] == "timeout" else {}
        clues = examine(CASES / f"{name}.py", failing[-1], settings, **limits)
        passing = tuple(tvm for tvm in RELEASES if seen.get(tvm) == "passed")
        found[name] = replace(clues, fails_on=failing, passes_on=passing)
    return found


def tally(what: str, pairs) -> None:
    """Each pair is its names, whether they are one bug, and whether they were matched."""
    kinds = {(1, 1): "right", (0, 1): "false", (1, 0): "missed", (0, 0): "rightly apart"}
    judged = [(names, kinds[one, bool(matched)]) for names, one, matched in pairs]
    counts = Counter(kind for _, kind in judged)
    print(f"{what}: " + ", ".join(f"{counts[kind]} {kind}" for kind in kinds.values()))
    for names, kind in judged:
        if kind in ("false", "missed"):
            print(f"  {kind}: {' and '.join(names)}")


def count(cases: dict[str, Clues]) -> None:
    recipes = all_recipes(api.Settings())

    def against_recipes(clues: dict[str, Clues], twins):
        for name, each in clues.items():
            found = {bug.name for bug in lookalikes(each, recipes) if not bug.only_possible}
            for other in (recipe.name for recipe in recipes if recipe.name != name):
                yield (name, other), twins.get(name) == other, other in found

    known = {
        recipe.name: with_header(bundled_evidence()[recipe.name].clues, recipe)
        for recipe in recipes
        if recipe.name in bundled_evidence()
    }
    for label, view in (
        ("all clues", lambda clues: clues),
        ("the failure alone", lambda clues: Clues(clues.failure)),
    ):
        seen = {name: view(clues) for name, clues in cases.items()}
        tally(f"cases and recipes, {label}", against_recipes(seen, TWINS))
        tally(
            f"recipes and recipes, {label}",
            against_recipes({name: view(clues) for name, clues in known.items()}, {}),
        )
        tally(
            f"cases and cases, {label}",
            (
                (
                    (a, b),
                    TWINS[a] is not None and TWINS[a] == TWINS[b],
                    shared_evidence(seen[a], seen[b]),
                )
                for a, b in itertools.combinations(seen, 2)
            ),
        )
    seconds = []
    for copies in (100, 1000):
        # Each copy has its own fix: the worst case, of many bugs that share every other key.
        many = [replace(x, fix=f"{n:07x}") for n in range(copies) for x in known.values()]
        started = time.process_time()
        group(many)
        seconds.append(time.process_time() - started)
    print(f"grouping ten times the reports takes {seconds[1] / seconds[0]:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("record", "match"))
    parser.add_argument("recipes", nargs="*")
    parser.add_argument("--repo", help="a clone of TVM")
    parser.add_argument("--jobs", type=int)
    parser.add_argument(
        "--keep", type=Path, help="a file that keeps the cases' clues for next time"
    )
    given = parser.parse_args()
    settings = api.Settings(repo=given.repo, jobs=given.jobs)
    if given.job == "record":
        record(given.recipes, settings)
    elif given.keep and given.keep.exists():
        count(msgspec.json.decode(given.keep.read_bytes(), type=dict[str, Clues]))
    else:
        cases = case_clues(api.Settings(jobs=given.jobs))
        if given.keep:
            write_json(given.keep, cases)
        count(cases)


if __name__ == "__main__":
    main()
