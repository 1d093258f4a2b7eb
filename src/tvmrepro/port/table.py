"""Everything that porting knows about TVM's renames. To teach it one more, add a row.

No row names a version: an install is asked which spellings it has.
"""

from __future__ import annotations

from typing import NamedTuple

PRIM_FUNC = "tvm.script.tir.prim_func"
CALL_TIR = "tvm.relax.call_tir"
VM = "tvm.runtime.vm"

# Each row spells one thing, newest first. Rows combine: where a row holds modules, whatever is
# missing from one of them is looked for in the others, under each of its own spellings.
NAMES: tuple[str, ...] = (
    # Runtime
    "tvm.runtime tvm.runtime.ndarray tvm.nd",
    "tvm.runtime.tensor tvm.runtime.ndarray.array",
    "tvm.runtime.Tensor tvm.runtime.ndarray.NDArray",
    "tvm.runtime.Device tvm.runtime.TVMContext tvm._ffi.runtime_ctypes.Device",
    "tvm.runtime.DataType tvm._ffi.runtime_ctypes.DataType",
    "tvm.runtime.cuda tvm.runtime.gpu",
    "tvm.runtime.vm tvm.runtime.relax_vm",
    "tvm.cuda tvm.gpu",
    "tvm.device tvm.context",
    "tvm.target.Target tvm.target.create",
    # The foreign function interface
    "tvm_ffi tvm.ffi tvm._ffi",
    "tvm.register_global_func tvm.register_func",
    "tvm.register_global_func tvm_ffi.register_global_func tvm._ffi.register_func",
    "tvm_ffi.registry.list_global_func_names tvm._ffi.registry.list_global_func_names",
    "tvm.runtime.ShapeTuple tvm_ffi.Shape tvm.runtime.container.ShapeTuple",
    "tvm_ffi.Function tvm.runtime.PackedFunc tvm.runtime.packed_func.PackedFunc",
    "tvm.ir.Array tvm_ffi.Array tvm.ir.container.Array tvm.container.Array",
    "tvm.ir.Map tvm_ffi.Map tvm.ir.container.Map tvm.container.Map",
    "tvm_ffi.structural_equal tvm.ir.structural_equal tvm.ir.base.structural_equal",
    "tvm_ffi.structural_hash tvm.ir.structural_hash tvm.ir.base.structural_hash",
    "tvm_ffi.get_first_structural_mismatch tvm.ir.base.get_first_structural_mismatch",
    "tvm.TVMError tvm.error.TVMError tvm.base.TVMError tvm._ffi.base.TVMError"
    " builtins.RuntimeError",
    # Tools
    "tvm.support.utils tvm.contrib.utils tvm.contrib.util",
    *(
        f"tvm.support.{module} tvm.contrib.{module}"
        for module in ("cc", "clang", "emcc", "ndk", "nvcc", "popen_pool", "rocm", "tar", "xcode")
    ),
    "tvm.contrib.graph_executor tvm.contrib.graph_runtime",
    "tvm.contrib.tvmjs.dump_tensor_cache tvm.contrib.tvmjs.dump_ndarray_cache",
    "tvm.contrib.tvmjs.load_tensor_cache tvm.contrib.tvmjs.load_ndarray_cache",
    "tvm.topi topi",
    "tvm.sym tvm.arith",
    # TIR, now split into tirx and the schedulable s_tir
    "tvm.tirx tvm.s_tir tvm.tir",
    *(
        f"tvm.tirx.{module} tvm.s_tir.{module} tvm.tir.{module}"
        for module in ("analysis", "stmt", "transform")
    ),
    "tvm.tirx.expr tvm.tir.expr",
    "tvm.tirx.function tvm.tir.function",
    "tvm.s_tir.schedule tvm.tir.schedule",
    "tvm.s_tir.dlight tvm.dlight",
    "tvm.s_tir.meta_schedule tvm.meta_schedule",
    "tvm.s_tir.sblock_scope tvm.tir.block_scope",
    "tvm.s_tir.TensorIntrin tvm.tir.function.TensorIntrin",
    "tvm.s_tir.schedule.SBlockRV tvm.tir.schedule.BlockRV",
    *(
        f"tvm.s_tir.S{name} tvm.tir.{name}"
        for name in ("Block", "BlockRealize", "BlockScope", "BlockDependenceInfo")
    ),
    "tvm.s_tir.stmt.SBlock tvm.tir.stmt.Block",
    "tvm.s_tir.sbijective_layout tvm.tir.bijective_layout",
    "tvm.s_tir.SBijectiveLayout tvm.tir.BijectiveLayout",
    "tvm.s_tir.analysis.get_sblock_access_region tvm.tir.analysis.get_block_access_region",
    "tvm.s_tir.analysis.get_sblock_read_write_region tvm.tir.analysis.get_block_read_write_region",
    "tvm.s_tir.analysis.find_anchor_sblock tvm.tir.analysis.find_anchor_block",
    "tvm.tirx.transform.StmtSimplify tvm.tir.transform.Simplify",
    "tvm.tirx.transform.CommonSubexprElim tvm.tir.transform.CommonSubexprElimTIR",
    "tvm.ir.prim.expr_deep_equal tvm.tir.analysis.expr_deep_equal",
    "tvm.ir.StringImm tvm.tir.StringImm",
    # TVMScript
    "tvm.script.tirx tvm.script.tir",
    "tvm.script.parser.tirx tvm.script.parser.tir",
    "tvm.script.ir_builder.tirx tvm.script.ir_builder.tir",
    *(
        f"{script}.tirx.{new} {script}.tir.{old}"
        for script in ("tvm.script", "tvm.script.parser", "tvm.script.ir_builder")
        for new, old in (("sblock", "block"), ("sblock_attr", "block_attr"), ("Return", "ret"))
    ),
    "tvm.script.tirx.float8_e4m3fn tvm.script.tir.e4m3_float8",
    "tvm.script.tirx.float8_e5m2 tvm.script.tir.e5m2_float8",
    "tvm.script.relax.Any tvm.script.relax.Object",
    "tvm.script.relax.emit_with_ty tvm.script.relax.emit_with_sinfo",
    "tvm.script.relax.func_ret_type tvm.script.relax.func_ret_struct_info",
    # Relax
    "tvm.relax.build tvm.relax.vm.build",
    "tvm.relax.VirtualMachine tvm.relax.vm.VirtualMachine",
    "tvm.relax.VMExecutable tvm.relax.Executable",
    "tvm.relax.Call tvm.relax.expr.Call",
    "tvm.relax.VDevice tvm.ir.VDevice tvm.ir.global_info.VDevice",
    "tvm.relax.DummyGlobalInfo tvm.ir.DummyGlobalInfo",
    "tvm.relax.type tvm.relax.struct_info",
    "tvm.relax.AnyType tvm.relax.ObjectStructInfo",
    "tvm.relax.expr._update_type tvm.relax.expr._update_struct_info",
    "tvm.relax.distributed.DTensorType tvm.relax.distributed.DTensorStructInfo",
    "tvm.relax.transform.UpdateParamType tvm.relax.transform.UpdateParamStructInfo",
    *(
        f"tvm.relax.analysis.{name.format('type')} tvm.relax.analysis.{name.format('struct_info')}"
        for name in (
            "{}_base_check",
            "{}_lca",
            "derive_call_ret_{}",
            "tir_vars_in_{}",
            "definable_tir_vars_in_{}",
        )
    ),
    *(
        f"tvm.relax.backend.{backend}.{library} tvm.relax.backend.contrib.{library}"
        for backend, library in (
            ("cuda", "cublas"),
            ("cuda", "cudnn"),
            ("cuda", "cutlass"),
            ("metal", "coreml"),
            ("rocm", "hipblas"),
        )
    ),
)

# Struct info took over the names of Relax's earlier static types, so an install may have the new
# name with another meaning. Old, then new.
STRUCT_INFO: dict[str, str] = {
    "tvm.relax.StructInfo": "tvm.relax.Type",
    "tvm.relax.TensorStructInfo": "tvm.relax.TensorType",
    "tvm.relax.ShapeStructInfo": "tvm.relax.ShapeType",
    "tvm.relax.TupleStructInfo": "tvm.relax.TupleType",
    "tvm.relax.FuncStructInfo": "tvm.relax.FuncType",
    "tvm.relax.PrimStructInfo": "tvm.ir.PrimType",
}

# Further names that stand for struct info, in a script from after that change. New, then old.
TYPE_ALIASES: dict[str, str] = {
    "tvm.relax.ObjectType": "tvm.relax.ObjectStructInfo",
    "tvm.relax.PrimType": "tvm.relax.PrimStructInfo",
    "tvm.ir.Type": "tvm.relax.StructInfo",
    "tvm.ir.TupleType": "tvm.relax.TupleStructInfo",
}

# Replacements that do not hold in reverse, because the right side is older or means more.
ONE_WAY: dict[str, str] = {
    **STRUCT_INFO,
    "tvm.relax.PrimType": "tvm.ir.PrimType",
    "tvm.relax.StringImm": "tvm.ir.StringImm",
    "tvm.relax.expr.StringImm": "tvm.ir.StringImm",
    "tvm.relax.analysis.check_well_formed": "tvm.relax.analysis.well_formed",
    "tvm.script.tirx.sblock_alloc_buffer": "tvm.script.tir.alloc_buffer",
    "tvm.runtime.String": "builtins.str",
    "tvm.runtime.vm.VirtualMachine": "tvm.relax.VirtualMachine",
}

# Classes that became functions: the same when called, but no use to `isinstance`.
CONSTRUCTORS: dict[str, str] = {
    "tvm.relax.DataTypeImm": "tvm.script.relax.dtype",
    "tvm.relax.Constant": "tvm.relax.const",
    "tvm.relax.expr.Constant": "tvm.relax.const",
}

# Modules that scripts use without an import, because some TVM happened to load them.
PRELOADED = ("tvm.testing", "tvm.topi", "tvm.rpc", "tvm.relax", "tvm.script", "tvm.contrib.cblas")


class Keyword(NamedTuple):
    """A keyword argument's spellings. The signature of `witness` shows the one in use."""

    spellings: str
    witness: str
    #: The last names of the TVM functions that take it; empty for any of them.
    callees: str = ""


KEYWORDS = (
    Keyword("out_ty out_sinfo", CALL_TIR),
    Keyword("ty_args sinfo_args", "tvm.relax.Call"),
    Keyword("ty struct_info", "tvm.relax.Var", "Var DataflowVar ExternFunc MatchCast match_cast"),
    Keyword("name name_hint", "tvm.relax.Var", "Var DataflowVar"),
    Keyword("ret_ty ret_struct_info", "tvm.relax.Function"),
    Keyword("check_ty check_struct_info", "tvm.relax.analysis.well_formed"),
    Keyword("show_all_ty show_all_struct_info", "tvm.IRModule.script"),
    Keyword("relax_pipeline pipeline", "tvm.relax.build", "build compile"),
    Keyword("ty dtype", "tvm.tirx.Var", "Var"),
    Keyword("device ctx", "tvm.runtime.tensor", "tensor array empty"),
    Keyword("index dev_id", "tvm.device", "device"),
)


class Member(NamedTuple):
    """An attribute's spellings, newest first. `sample` is an expression that should have one."""

    spellings: str
    sample: str
    #: Spellings that are ordinary words: ported only on a value that is known to come from TVM.
    ordinary: str = ""
    #: Some of TVM's classes kept the other spelling, so only the running script can choose.
    partial: bool = False


_VAR = "tvm.relax.Var('x')"
_TENSOR = "tvm.runtime.Tensor if hasattr(tvm.runtime, 'Tensor') else tvm.nd.NDArray"
_SCHEDULE = "(getattr(tvm, 's_tir', None) or tvm.tir).Schedule"
_MODULE = "tvm.runtime.Module"
MEMBERS = (
    Member("numpy asnumpy", _TENSOR),
    Member("ty struct_info struct_info_", "tvm.relax.const(1)"),
    Member("has_ty has_struct_info", "tvm.relax.dpl.wildcard()"),
    Member("ty_args sinfo_args", f"tvm.relax.Call({_VAR}, [])"),
    Member("ret_ty ret_struct_info", "tvm.relax.Function([], tvm.relax.const(1))"),
    Member("name name_hint", _VAR, ordinary="name", partial=True),
    Member("imports imported_modules", _MODULE, ordinary="imports"),
    Member("inspect_source get_source", _MODULE),
    Member("kind type_key", _MODULE, ordinary="kind", partial=True),
    Member("write_to_file save", _MODULE, ordinary="save", partial=True),
    Member("get_sblock get_block", _SCHEDULE),
    Member("index device_id", "tvm.cpu()", ordinary="index", partial=True),
    Member("dlpack_device_type() device_type", "tvm.cpu()", partial=True),
)


class Shim(NamedTuple):
    """An expression that does the work of a lost API, wherever the install has `needs`."""

    code: str
    needs: str
    imports: str = "tvm"


def _skip_without(feature: str, test: str = "") -> Shim:
    test = test or f"has_{feature}"
    return Shim(
        f"pytest.mark.skipif(not tvm.testing.env.{test}(), reason='needs {feature}')",
        f"tvm.testing.env.{test}",
        "pytest tvm.testing.env",
    )


_EVERY_TARGET = "[t for t, _ in tvm.testing.enabled_targets()]"
SHIMS: dict[str, Shim] = {
    **{
        f"tvm.testing.requires_{feature}": _skip_without(feature)
        for feature in (
            *("llvm", "gpu", "multi_gpu", "cuda", "cudagraph", "cublas", "cudnn", "nccl", "nvptx"),
            *("rocm", "hipblas", "matrixcore", "metal", "opencl", "vulkan", "hexagon"),
        )
    },
    "tvm.testing.requires_cuda_compute_version": Shim(
        "lambda *v: pytest.mark.skipif(not tvm.testing.env.has_cuda_compute(*v),"
        " reason='needs a newer GPU')",
        "tvm.testing.env.has_cuda_compute",
        "pytest tvm.testing.env",
    ),
    "tvm.testing.uses_gpu": Shim("lambda test: test", "tvm.testing"),
    "tvm.testing.parametrize_targets": Shim(
        "lambda *a: a[0] if a and callable(a[0]) else pytest.mark.parametrize('target', ["
        "pytest.param(t, marks=pytest.mark.skipif(not tvm.testing.device_enabled(t), reason=t))"
        f" for t in a or {_EVERY_TARGET}])",
        "tvm.testing.device_enabled",
        "pytest tvm.testing",
    ),
    # One fixture steps through the rows, and one for each column reads from it.
    "tvm.testing.parameters": Shim(
        "lambda *rows, ids=None: (lambda row: globals().update({row: pytest.fixture(params=rows,"
        " ids=ids)(lambda request: request.param)}) or [pytest.fixture(eval('lambda %s: %s[%d]'"
        " % (row, row, i))) for i in range(len(rows[0]))])('_row%d' % len(globals()))",
        "tvm.testing.parameter",
        "pytest",
    ),
    "tvm.compile": Shim(
        "lambda mod, target=None, **k: (tvm.relax.build if isinstance(mod, tvm.IRModule) and any("
        "isinstance(f, tvm.relax.Function) for f in mod.functions.values()) else tvm.build)"
        "(mod, target=target, **k)",
        "tvm.relax.build",
        "tvm.relax",
    ),
    "tvm.device_from_target": Shim(
        "lambda target, index=None:"
        " tvm.device(tvm.target.Target(target).get_target_device_type(), index or 0)",
        "tvm.device",
    ),
    "tvm.target.cuda": Shim("lambda: tvm.target.Target('cuda')", "tvm.target.Target"),
}

# Calls that make a scalar for Relax. The two differ in its class, and in the dtype of a float.
_PRIM_VALUE = Shim(
    "lambda value, span=None: tvm.relax.prim_value(tvm.runtime.const(value, 'float32')"
    " if isinstance(value, float) else int(value) if isinstance(value, int) else value)",
    "tvm.relax.prim_value",
    "tvm.relax",
)
SCALARS: dict[str, Shim] = {
    "tvm.relax.PrimValue": _PRIM_VALUE,
    "tvm.relax.expr.PrimValue": _PRIM_VALUE,
    "tvm.relax.prim_value": Shim(
        "lambda value, dtype=None: tvm.relax.PrimValue(tvm.runtime.const(value, dtype or"
        " {bool: 'bool', int: 'int64'}.get(type(value), 'float64'))"
        " if isinstance(value, (int, float)) else value)",
        "tvm.relax.PrimValue",
        "tvm.relax",
    ),
}

# `tvm.device` as it was while it also took targets.
DEVICE_OR_TARGET = Shim(
    "lambda d, *a, **k: tvm.device(tvm.target.Target(d).get_target_device_type()"
    " if str(d).startswith(('llvm', 'nvptx', '{')) or str(d) == 'c' else d, *a, **k)",
    "tvm.target.Target",
)

# The fixtures that TVM's pytest plugin supplied for as long as it had `parametrize_targets`.
FIXTURES: dict[str, Shim] = {
    "target": Shim(
        f"pytest.fixture(name='target', params={_EVERY_TARGET})(lambda request: request.param)",
        "tvm.testing.enabled_targets",
        "pytest tvm.testing",
    ),
    "dev": Shim(
        "pytest.fixture(name='dev')(lambda target:"
        " tvm.device(tvm.target.Target(target).get_target_device_type(), 0))",
        "tvm.testing.enabled_targets",
        "pytest tvm",
    ),
}

# Prefixes of the strings that name pass options, operators, attributes and global functions.
KEY_PREFIXES = (
    "tirx.StmtSimplify tirx.Simplify tir.Simplify",
    "tirx. s_tir. prim. tir.",
    "vm.builtin.tensor_cache. vm.builtin.ndarray_cache.",
)
# Function attributes, which no registry lists.
ATTRIBUTE_KEYS = ("noalias", "is_scheduled", "is_entry_func", "is_global_func", "is_host_func")
# With the above, the attributes that were `1` or `T.bool(True)` and are now `True`.
FLAG_KEYS = ("Primitive", "force_pure", *ATTRIBUTE_KEYS)

DTYPES = ("float8_e4m3fn e4m3_float8", "float8_e5m2 e5m2_float8")
KNOWS_DTYPE = "tvm.runtime.DataType({!r}) is not None"

TARGET_KINDS = ("llvm", "c", "cuda", "nvptx", "rocm", "opencl", "vulkan", "metal", "webgpu")

# Behaviour that no name reveals. Each is true where it evaluates to something true.
TAKES_TARGET_OPTIONS = "tvm.target.Target('c -keys=cpu') is not None"
TAKES_TARGET_JSON = """tvm.target.Target('{"kind": "c"}') is not None"""
TAKES_TARGET_AS_DEVICE = "tvm.device('llvm') is not None"
PRINTS_DEVICE_WITH_COLON = "str(tvm.cpu(0)) == 'cpu:0'"
TELLS_VOID_FROM_NONE = f"tvm.relax.op.matmul({_VAR}, {_VAR}).attrs.out_dtype is None"
DTYPE_IS_A_TYPE = "isinstance(tvm.relax.const(1).ty.dtype, tvm.ir.PrimType)"
TE_DTYPE_IS_A_TYPE = "isinstance(tvm.te.placeholder((1,)).dtype, tvm.ir.PrimType)"
HAS_A_MISSING_TYPE = f"{_VAR}.ty.is_missing()"
# Words in printed IR: newer, older, and the check that holds where the newer one is printed.
PRINTED = (
    ("R.Any", "R.Object", "tvm.relax.AnyType"),
    ("AnyType", "ObjectType", "tvm.relax.AnyType"),
    ("Expr(value", "PrimExpr(value", "tvm.ir.is_prim_expr"),
    ("T.sblock", "T.block", "tvm.s_tir"),
    ("out_ty", "out_sinfo", "not hasattr(tvm.relax, 'StructInfo')"),
    ("ty_args", "sinfo_args", "not hasattr(tvm.relax, 'StructInfo')"),
)
# The same for more than a word, and forwards only: a pattern, its replacement and the check.
PRINTED_FORMS = (
    (
        r"""\bR\.Prim\(\\?["'](\w+)\\?["']\)""",
        r"T.\1",
        "'R.Prim' not in str(tvm.relax.Var('x', tvm.ir.PrimType('int8')).ty)",
    ),
    (r"\b((?:Dataflow)?Var\(\s*)name_hint=", r"\1name=", f"not hasattr({_VAR}, 'name_hint')"),
)
CHECKS = (
    *(check for *_, check in (*PRINTED, *PRINTED_FORMS)),
    HAS_A_MISSING_TYPE,
    TE_DTYPE_IS_A_TYPE,
    DTYPE_IS_A_TYPE,
    TAKES_TARGET_OPTIONS,
    TAKES_TARGET_JSON,
    TAKES_TARGET_AS_DEVICE,
    PRINTS_DEVICE_WITH_COLON,
    TELLS_VOID_FROM_NONE,
    *(KNOWS_DTYPE.format(dtype) for row in DTYPES for dtype in row.split()),
)

# What the rules ask about beyond the rows above.
OTHER_NAMES = (
    "tvm.relax.dpl",
    PRIM_FUNC,
    "tvm.script.tirx.local_scalar",
    "tvm.script.tirx.decl_buffer",
    "tvm.script.tirx.allocate",
    "tvm.script.tir.allocate",
    "tvm.script.parser.tirx.sblock_alloc_buffer",
    "tvm.script.ir_builder.tirx.sblock_alloc_buffer",
)
