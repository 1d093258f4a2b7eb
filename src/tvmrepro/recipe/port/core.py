"""From a script and the facts about an install to the edits that it needs. No I/O."""

from __future__ import annotations

from tvmrepro.recipe.port.calls import port_calls
from tvmrepro.recipe.port.facts import Facts
from tvmrepro.recipe.port.literals import port_literals
from tvmrepro.recipe.port.members import port_members
from tvmrepro.recipe.port.names import port_names
from tvmrepro.recipe.port.plan import Edit, Plan
from tvmrepro.recipe.port.tir_vars import port_tir_vars
from tvmrepro.recipe.port.tvmscript import port_tvmscript
from tvmrepro.source.script import Script, is_tvm


def plan_edits(script: Script, facts: Facts) -> list[Edit]:
    names = script.imported_names()
    if not any(is_tvm(name) or name.partition(".")[0] == "tvmrepro" for name in names):
        return []
    plan = Plan(script, facts)
    if "load_json" in script.source:
        from tvmrepro.recipe.port.metadata import port_metadata

        port_metadata(plan)
    for rules in (
        port_calls,
        port_tir_vars,
        port_tvmscript,
        port_members,
        port_literals,
        port_names,
    ):
        rules(plan)
    return plan.edits
