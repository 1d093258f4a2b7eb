"""Which file of TVM's suite a regression test belongs in, by the names that TVM gives them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tvmrepro.execute.devices import parse_device
from tvmrepro.report.evidence import Evidence
from tvmrepro.report.topics import operators_of, passes_in

_ROOT = "tests/python/"
_TIR = "tirx-transform/test_tir_transform_"
_S_TIR = "s_tir/transform/test_s_tir_transform_"
_FRONTENDS = {
    "onnx": r"\bfrom_onnx\b",
    "from_exported_program": r"\bfrom_exported_program\b",
    "from_fx": r"\bfrom_fx\b",
    "dynamo": r"\brelax_dynamo\b",
    "tflite": r"\bfrom_tflite\b",
    "stablehlo": r"\bfrom_stablehlo\b",
    "nn_exporter": r"\bexport_tvm\b",
}
_PASS_FILES = {
    "relax": "relax/test_transform_",
    "relay": "relay/test_pass_",
    "tir": _TIR,
    "tirx": _TIR,
    "s_tir": _S_TIR,
}
# Files that are not named after their pass or primitive.
_IRREGULAR = {
    "relax/test_transform_call_tir_rewrite": "relax/test_transform",
    "relax/test_transform_to_non_dataflow": "relax/test_transform",
    "relax/test_transform_remove_purity_checking": "relax/test_transform",
    "relax/test_transform_eliminate_common_subexpr": "relax/test_transform_cse",
    "relax/test_transform_convert_to_dataflow": "relax/test_transform_convert_dataflow",
    "relax/test_transform_run_codegen": "relax/test_transform_codegen_pass",
    "relax/test_transform_kill_after_last_use": "relax/test_kill_after_last_use",
    "relax/test_transform_lower_alloc_tensor": "relax/test_lower_alloc_tensor",
    "relax/test_transform_dataflow_use_inplace_calls": "relax/test_dataflow_inplace",
    "relax/test_transform_vm_shape_lower": "relax/test_backend_transform_shape_lower",
    "relax/test_transform_lower_runtime_builtin": "relax/test_vm_builtin_lower",
    "relax/test_transform_decompose_ops_for_inference": "relax/test_transform_decompose_ops",
    "relax/test_transform_decompose_ops_for_training": "relax/test_transform_decompose_ops",
    "relax/test_transform_expand_tuple_arguments": "relax/test_transform_expand_tuple_args",
    "relax/test_transform_fast_math_transform": "relax/test_fast_math_transform",
    "relax/test_transform_remove_redundant_reshape": "relax/test_remove_redundant_reshape",
    "relax/test_transform_realize_v_device": "relax/test_transform_realize_vdevice",
    "relax/test_transform_update_v_device": "relax/test_transform_update_vdevice",
    "relax/test_transform_lazy_get_input": "relax/test_transform_lazy_transform_params",
    "relax/test_transform_lazy_set_output": "relax/test_transform_lazy_transform_params",
    f"{_TIR}bf16_compute_legalize": f"{_TIR}bf16_legalize",
    f"{_TIR}bf16_storage_legalize": f"{_TIR}bf16_legalize",
    f"{_TIR}fp8_compute_legalize": f"{_TIR}fp8_legalize",
    f"{_TIR}fp8_storage_legalize": f"{_TIR}fp8_legalize",
    f"{_TIR}force_narrow_index_to_int32": f"{_TIR}force_narrow_index_to_i32",
    f"{_S_TIR}compact_buffer_allocation": f"{_S_TIR}compact_buffer_region",
    f"{_S_TIR}hoist_if_then_else": f"{_S_TIR}hoist_if",
    f"{_S_TIR}lower_thread_allreduce": f"{_S_TIR}lower_thread_all_reduce",
    f"{_TIR}vectorize_loop": f"{_TIR}vectorize",
    f"{_TIR}stmt_simplify": f"{_TIR}simplify",
}
_PRIMITIVES = {
    "split_fuse": ("split", "fuse"),
    "cache_read_write": ("cache_read", "cache_write", "cache_inplace"),
    "compute_at": ("compute_at", "reverse_compute_at"),
    "compute_inline": ("compute_inline", "reverse_compute_inline"),
    "for_kind": ("parallel", "vectorize", "bind", "unroll"),
    "reduction": ("decompose_reduction",),
    "partition": ("loop_partition",),
    **{
        name: (name,)
        for name in (
            *("reorder", "rfactor", "tensorize", "blockize", "transform_layout", "reindex"),
            *("merge", "pad_einsum", "rolling_buffer", "storage_align", "set_scope"),
            *("decompose_padding", "cache_index"),
        )
    },
}


@dataclass(frozen=True)
class SuiteFile:
    path: str
    """From the top of TVM's tree."""
    why: str


def suite_file(evidence: Evidence, source: str) -> SuiteFile:
    if own := re.search(rf"(?:^|/)({_ROOT}.*\.py)$", evidence.run.path or ""):
        return SuiteFile(own[1], "the test comes from there")
    stem, why = next(_candidates(evidence, source))
    return SuiteFile(f"{_ROOT}{_IRREGULAR.get(stem, stem)}.py", why)


def pass_file(name: str, package: str = "relax") -> str:
    """`name` may start with its package, as those of TIR's passes do."""
    prefix, _, bare = name.rpartition(".")
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", bare)
    start = _PASS_FILES.get(prefix.partition(".")[0] or package, _PASS_FILES["relax"])
    return start + re.sub(r"\W", "", words).lower().replace("data_type", "datatype")


def _candidates(evidence: Evidence, source: str) -> Iterator[tuple[str, str]]:
    """The best first."""
    found, failure = evidence.diagnosis, evidence.run.failure
    assert failure is not None
    dialect = "relay" if re.search(r"\brelay\b", source) else "relax"
    applied = {name: path.removeprefix("tvm.") for name, path in passes_in(source).items()}
    stack = " ".join((*failure.frames, *(found.frames if found else ())))
    if found and found.culprit:
        yield (
            pass_file(found.culprit, applied.get(found.culprit, dialect)),
            f"{found.culprit} is the guilty pass",
        )
    for frontend, call in _FRONTENDS.items():
        if re.search(call, source):
            operator = found and found.operator
            why = f"{operator.type} is the guilty operator" if operator else "it uses that frontend"
            yield f"relax/test_frontend_{frontend}", why
    if evidence.without_rpc in ("passes", "cannot-run"):
        stem = "relax/test_vm_build" if "VirtualMachine" in source else "runtime/test_runtime_rpc"
        yield stem, "it takes RPC to show the bug"
    for stem, names in _PRIMITIVES.items():
        for name in names:
            if name in failure.functions and "Schedule" in source:
                yield f"s_tir/schedule/test_tir_schedule_{stem}", f"it fails in {name}"
    for name in found.suspects[:1] if found else ():
        yield pass_file(name, applied.get(name, dialect)), f"it passes without {name}"
    for name, package in applied.items():
        if len(applied) == 1 or name in stack:
            yield pass_file(name, package), f"it applies {name}"
    relax = re.search(r"\brelax\b", source)
    if "tvm::script::" in stack or (found and found.stage == "parse"):
        stem = "relax/test_tvmscript_parser" if relax else "tvmscript/test_tvmscript_parser_tir"
        yield stem, "it fails while TVMScript is parsed"
    if dialect == "relay":
        yield "relay/test_vm", "it uses Relay"
    if relax and "CodeGen" not in stack:
        operators = operators_of(evidence, source)
        if len(operators) == 1 and failure.kind == "wrong-result":
            yield "relax/test_relax_operators", f"it runs only {operators[0]}"
        yield "relax/test_vm_build", "it uses Relax, and no pass is known to be guilty"
    if re.search(r"\b(compile|build)\(", source):
        kind = parse_device(evidence.run.device).kind
        yield (
            f"codegen/test_target_codegen_{'llvm' if kind == 'cpu' else kind}",
            "it builds a kernel",
        )
    if re.search(r"\b(te|topi)\.", source):
        yield "te/test_te_tensor", "it uses tensor expressions"
    if re.search(r"\btirx?\b", source):
        yield "tirx-base/test_tir_base", "it uses TIR"
    yield "runtime/test_runtime_error", "nothing points to one part of TVM"
