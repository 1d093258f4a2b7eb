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
_DLIGHT = "s_tir/dlight/test_"
_FRONTENDS = {
    "onnx": "from_onnx",
    "from_exported_program": "from_exported_program",
    "from_fx": "from_fx",
    "dynamo": "relax_dynamo",
    "tflite": "from_tflite",
    "stablehlo": "from_stablehlo",
    "nn_exporter": "export_tvm",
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
    "relax/test_transform_apply_default_schedule": f"{_DLIGHT}gpu_fallback",
    f"{_DLIGHT}gpu_rms_norm": f"{_DLIGHT}gpu_rmsnorm",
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
    bug = _Bug(evidence, source)
    choices = (choice for rule in _RULES for choice in rule(bug))
    stem, why = next(choices, ("runtime/test_runtime_error", "nothing points to one part of TVM"))
    return SuiteFile(f"{_ROOT}{_IRREGULAR.get(stem, stem)}.py", why)


def pass_file(name: str, package: str = "relax") -> str:
    """`name` may start with its package, as those of TIR's passes do."""
    prefix, _, bare = name.rpartition(".")
    start = _PASS_FILES.get(prefix.partition(".")[0] or package, _PASS_FILES["relax"])
    return start + _snake_case(bare).replace("data_type", "datatype")


def _snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"\W", "", words).lower()


class _Bug:
    """What the rules choose by."""

    def __init__(self, evidence: Evidence, source: str) -> None:
        assert evidence.run.failure is not None
        self.evidence, self.source = evidence, source
        self.found, self.failure = evidence.diagnosis, evidence.run.failure
        self.passes = {name: path.removeprefix("tvm.") for name, path in passes_in(source).items()}
        self.stack = " ".join((*self.failure.frames, *(self.found.frames if self.found else ())))

    def uses(self, word: str) -> bool:
        return re.search(rf"\b(?:{word})\b", self.source) is not None

    def file_of(self, name: str) -> str:
        return pass_file(name, self.passes.get(name, "relay" if self.uses("relay") else "relax"))


_Choices = Iterator[tuple[str, str]]
"""Files, each with the reason for it."""


def _dlight_rule(bug: _Bug) -> _Choices:
    rule, culprit = (bug.found.rule, bug.found.culprit) if bug.found else (None, None)
    if rule and rule.family in ("gpu", "cpu") and (rule.at_fault or not culprit):
        why = f"{rule} is the guilty rule" if rule.at_fault else f"it passes without {rule}"
        yield f"{_DLIGHT}{rule.family}_{_snake_case(rule.name)}", why


def _guilty_pass(bug: _Bug) -> _Choices:
    if bug.found and (name := bug.found.culprit):
        yield bug.file_of(name), f"{name} is the guilty pass"


def _frontend(bug: _Bug) -> _Choices:
    operator = bug.found and bug.found.operator
    why = f"{operator.type} is the guilty operator" if operator else "it uses that frontend"
    for frontend, function in _FRONTENDS.items():
        if bug.uses(function):
            yield f"relax/test_frontend_{frontend}", why


def _rpc(bug: _Bug) -> _Choices:
    if bug.evidence.without_rpc in ("passes", "cannot-run"):
        stem = (
            "relax/test_vm_build" if "VirtualMachine" in bug.source else "runtime/test_runtime_rpc"
        )
        yield stem, "it takes RPC to show the bug"


def _schedule_primitive(bug: _Bug) -> _Choices:
    for stem, names in _PRIMITIVES.items():
        for name in names:
            if name in bug.failure.functions and "Schedule" in bug.source:
                yield f"s_tir/schedule/test_tir_schedule_{stem}", f"it fails in {name}"


def _likely_pass(bug: _Bug) -> _Choices:
    for name in bug.found.suspects if bug.found else ():
        yield bug.file_of(name), f"it passes without {name}"
    for name in bug.passes:
        if len(bug.passes) == 1 or name in bug.stack:
            yield bug.file_of(name), f"it applies {name}"


def _parser(bug: _Bug) -> _Choices:
    if "tvm::script::" in bug.stack or (bug.found and bug.found.stage == "parse"):
        relax, tir = "relax/test_tvmscript_parser", "tvmscript/test_tvmscript_parser_tir"
        yield relax if bug.uses("relax") else tir, "it fails while TVMScript is parsed"


def _graph(bug: _Bug) -> _Choices:
    if bug.uses("relay"):
        yield "relay/test_vm", "it uses Relay"
    if bug.uses("relax") and "CodeGen" not in bug.stack:
        operators = operators_of(bug.evidence, bug.source)
        if len(operators) == 1 and bug.failure.kind == "wrong-result":
            yield "relax/test_relax_operators", f"it runs only {operators[0]}"
        yield "relax/test_vm_build", "it uses Relax, and no pass is known to be guilty"


def _kernel(bug: _Bug) -> _Choices:
    if re.search(r"\b(compile|build)\(", bug.source):
        kind = parse_device(bug.evidence.run.device).kind
        yield (
            f"codegen/test_target_codegen_{'llvm' if kind == 'cpu' else kind}",
            "it builds a kernel",
        )
    if re.search(r"\b(te|topi)\.", bug.source):
        yield "te/test_te_tensor", "it uses tensor expressions"
    if bug.uses("tirx?"):
        yield "tirx-base/test_tir_base", "it uses TIR"


_RULES = (
    _dlight_rule,
    _guilty_pass,
    _frontend,
    _rpc,
    _schedule_primitive,
    _likely_pass,
    _parser,
    _graph,
    _kernel,
)
"""The most telling first."""
