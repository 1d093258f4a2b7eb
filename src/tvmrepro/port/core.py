"""From a script and an install's dialect to the edits that it needs. No I/O."""

from __future__ import annotations

from collections.abc import Iterable

from tvmrepro.port import table
from tvmrepro.port.calls import port_calls
from tvmrepro.port.dialect import Dialect, is_within
from tvmrepro.port.dtypes import port_dtypes
from tvmrepro.port.fixtures import supply_fixtures
from tvmrepro.port.literals import port_literals
from tvmrepro.port.members import port_members
from tvmrepro.port.names import port_names
from tvmrepro.port.plan import EditPlan, NodeEdit
from tvmrepro.port.printed import port_printed
from tvmrepro.port.struct_info import port_types_back
from tvmrepro.port.tir_vars import port_tir_vars
from tvmrepro.port.tvmscript import port_tvmscript
from tvmrepro.source.script import Script, is_tvm


def plan_edits(script: Script, dialect: Dialect, conftests: Iterable[str] = ()) -> list[NodeEdit]:
    names = script.imported_names()
    if not any(is_tvm(name) or name.partition(".")[0] == "tvmrepro" for name in names):
        return []
    if _means_relax_vm(script) and dialect.has("tvm.relay"):
        dialect = dialect.without(table.VM)
    plan = EditPlan(script, dialect)
    if "load_json" in script.source:
        from tvmrepro.port.metadata import port_metadata

        port_metadata(plan)
    port_calls(plan)
    port_types_back(plan)
    supply_fixtures(plan, conftests)
    for rules in (
        port_tir_vars,
        port_tvmscript,
        port_members,
        port_dtypes,
        port_literals,
        port_printed,
        port_names,
    ):
        rules(plan)
    return plan.edits


def _means_relax_vm(script: Script) -> bool:
    """For as long as TVM had Relay, `tvm.runtime.vm` was Relay's VM."""
    names = {*script.imported_names(), *(found.path for _, found in script.references())}
    parts = {part for name in names for part in name.split(".")}
    return (
        any(is_within(name, table.VM) for name in names)
        and not parts & {"relay", "relax_vm"}
        and bool(parts & {"relax", "tensor", "Tensor", "VMInstrumentReturnKind"})
    )
