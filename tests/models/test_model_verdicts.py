"""Verdicts on real models. One fork server runs each table, since loading TVM is most of a run."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx_models import NETWORK, text, write_models

from tvmrepro.execute.forks import fork_server
from tvmrepro.guest.models.request import Verify, arguments_for
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.subject import Extras
from tvmrepro.settings import Settings
from tvmrepro.verdict.model import Category
from tvmrepro.verdict.of_model import last_reply, replies_in

pytestmark = pytest.mark.slow

RELU = text("g (float[3] x) => (float[3] y) { y = Relu (x) }")
DYNAMIC = text("""
    g (float[batch,n] x, float[batch,n] z) => (float[batch,n] y) { y = Add (x, z) }""")
IS_INF = text("g (float[2] x) => (bool[2] y) { y = IsInf <detect_positive = 0> (x) }")
# Each step multiplies the last one's rounding by about four.
CHAOTIC = text(
    "g (float[32] t0) => (float[32] t16) <float k = {9.0}> {"
    + "".join(f"s{i} = Mul (t{i}, k)\n t{i + 1} = Sin (s{i})\n" for i in range(16))
    + "}"
)
WEIGHTS = ",".join(str(i * i * 37 % 255 - 127) for i in range(64 * 16))

MODELS = {
    # onnxruntime gives other results for it when it is left to optimise.
    "quantised.onnx": text(f"""
        g (float[4,64] x) => (float[4,16] y)
        <float s = {{0.01}}, uint8 z = {{128}}, int8 wz = {{0}}, int8[64,16] w = {{{WEIGHTS}}}> {{
            q = QuantizeLinear (x, s, z)
            d = DequantizeLinear (q, s, z)
            dw = DequantizeLinear (w, s, wz)
            y = MatMul (d, dw)
        }}"""),
    "relu.onnx": RELU,
    "network.onnx": NETWORK,
    "chaotic.onnx": CHAOTIC,
    "masked.onnx": text("""
        g (float[1,4,7] x) => (float[1,4,10] y)
        <float[3] s = {1,1,1.5}, float[4,1] mask = {0,-1e9,-1e9,-1e9}>
        { m = Add (x, mask)\n y = Resize <mode = "linear"> (m, "", s) }"""),
    "by_zero.onnx": text("""
        g (int64[2] x) => (int64[2] y) <int64[2] d = {0, 1}> { y = Mod (x, d) }"""),
    "cast_in_branch.onnx": text("""
        g (float[4] x) => (int32[4] y) <bool c = {1}, float k = {1e20}> {
        y = If <then_branch = a () => (int32[4] p) { m = Mul (x, k)\n p = Cast <to = 6> (m) },
                else_branch = b () => (int32[4] q) { q = Cast <to = 6> (x) }> (c) }"""),
    # The references round its coordinates differently.
    "long_resize.onnx": text("""
        g (float[1,4,384] x) => (float[1,4,499] y) <float[3] s = {1,1,1.3}>
        { y = Resize <mode = "linear"> (x, "", s) }"""),
    "half_sum.onnx": text("""
        g (float16[32,4096] a, float16[4096,32] b) => (float16[32,32] y) { y = MatMul (a, b) }"""),
    "needs_positive.onnx": text("g (float[9] x) => (float[9] y) { a = Log (x)\n y = Relu (a) }"),
    "indices.onnx": (
        text(
            "g (int64[20] i, int64[20] d) => (float[20,2] y, int64[20] q) "
            "{ y = Gather (table, i)\n q = Div (i, d) }"
        ),
        "weight('table', 3, 2)",
    ),
    "shape.onnx": text("g (float[2,3] x) => (int64[2] y) { y = Shape (x) }"),
    "no_output_shape.onnx": (RELU, "model.graph.output[0].type.tensor_type.ClearField('shape')"),
    "dynamic.onnx": DYNAMIC,
    "same_padding.onnx": text("""
        g (float[n,1,h,w] x) => (float[n,1,oh,ow] y) <float[1,1,2,2] k = {1,2,3,4}>
        { y = Conv <auto_pad = "SAME_UPPER", strides = [2,2], kernel_shape = [2,2]> (x, k) }"""),
    "cache.onnx": text("""
        g (float[b,new] x, float[b,past] p, float[b,"past + new"] mask) => (float[b,all] y)
        { c = Concat <axis = 1> (p, x)\n y = Mul (c, mask) }"""),
    # TVM takes all unnamed sizes for one, which they are only at first.
    "unnamed.onnx": text("g (float[2,?,?] x) => (float[2,?,?] y) { y = Relu (x) }"),
    "external/m.onnx": (
        text("g (float[2,40] x) => (float[2,40] y) { y = MatMul (x, w) }"),
        "weight('w', 40, 40); saving = dict(save_as_external_data=True, location='m.bin')",
    ),
    "random.onnx": text("""
        g (float[9] x) => (float[9] y) <float r = {0.5}, bool t = {1}>
        { y = Dropout (x, r, t) }"""),
    "nan.onnx": text("""
        g (float[4] x) => (float[4] y) <float[4] c = {-1,1,-1,1}>
        { m = Mul (x, x)\n n = Mul (m, c)\n s = Sqrt (n)\n y = Max (s, x) }"""),
    "unsupported.onnx": text("g (float[3] x) => (float[3] y) { y = Celu (x) }"),
    "invalid.onnx": text("g (float[3] x, float[4] z) => (float[3] y) { y = Add (x, z) }"),
    "unsorted.onnx": text("g (float[3] x) => (float[3] y) { y = Relu (a)\n a = Neg (x) }"),
    "import_error.onnx": text("g (float[3] x, int64[3] n) => (float[3] y) { y = Pow (x, n) }"),
    "wrong_shape.onnx": text("""
        g (float[2,3] x, float[3] s) => (float[2,3] y, float[2,1] mean)
        { y, mean = LayerNormalization (x, s) }"""),
    "given_right/model.onnx": (
        RELU,
        "x = np.float32([-1, 0, 2]); data('input_0', x); data('output_0', x.clip(0))",
    ),
    "given_wrong/model.onnx": (
        IS_INF,
        "data('input_0', np.float32([np.inf, -np.inf])); data('output_0', [False, True])",
    ),
    "given_otherwise/model.onnx": (
        RELU,
        "x = np.float32([-1, 0, 2]); data('input_0', x); data('output_0', x + 1)",
    ),
}
VERDICTS = {
    "quantised.onnx": ("passed", "agrees with onnxruntime"),
    "relu.onnx": ("passed", "agrees with onnxruntime"),
    "network.onnx": ("reproduced", "The first wrong node is Resize (up)"),
    "network.onnx --atol 1": ("passed", "agrees"),
    "long_resize.onnx": ("reproduced", "Resize: against onnxruntime"),
    "masked.onnx": ("reproduced", "The first wrong node is Resize"),
    "by_zero.onnx": ("unchecked", "Mod divides an integer by zero"),
    "cast_in_branch.onnx": ("unchecked", "holds a Cast that is given a value that int32 cannot"),
    "chaotic.onnx": ("passed", "only by rounding: each node alone is right"),
    "half_sum.onnx": ("passed", "only by rounding"),
    "half_sum.onnx --rtol 0.001": ("reproduced", "MatMul: against onnxruntime"),
    "needs_positive.onnx": ("passed", "agrees"),
    "indices.onnx": ("passed", "agrees"),
    "shape.onnx": ("passed", "agrees"),
    "no_output_shape.onnx": ("passed", "agrees"),
    "dynamic.onnx": (
        "passed",
        "sizes batch=1, n=16; --shape gives others. Its second size was batch=2, n=11",
    ),
    "dynamic.onnx --shape batch=3": ("passed", "sizes batch=3, n=16;"),
    "dynamic.onnx --input x=x.npy": ("passed", "agrees"),
    "same_padding.onnx": ("reproduced", "Its dynamic sizes were left symbolic."),
    "same_padding.onnx --fixed-shapes --pipeline zero": ("passed", "fixed. The pipeline was zero."),
    "cache.onnx --shape mask=2,7": ("passed", "Its second size was"),
    "unnamed.onnx": ("reproduced", "This is at its second size."),
    "text.onnxtxt": ("passed", "agrees"),
    "linked/m.onnx": ("passed", "agrees"),
    "random.onnx": ("unchecked", "Dropout (y) is random"),
    "nan.onnx": ("unchecked", "Max (y) is given NaN"),
    "unsupported.onnx": ("not-applicable", "does not support Celu"),
    "invalid.onnx": ("other-failure", "The model is invalid"),
    "unsorted.onnx": ("other-failure", "The model is invalid"),
    "import_error.onnx": ("reproduced", "imports the model (Pow y)"),
    "wrong_shape.onnx": ("reproduced", "output mean has the shape (), not (2, 1)"),
    "given_right": ("passed", "agrees with the test data"),
    "given_wrong": ("reproduced", "True for False"),
    "given_otherwise": ("unchecked", "TVM agrees with onnxruntime, and not with the test data"),
}
PRINTED_SCRIPTS = (
    "same_padding.onnx --fixed-shapes --pipeline zero",
    "text.onnxtxt",
    "linked/m.onnx",
    "quantised.onnx",
    "chaotic.onnx",
    "shape.onnx",
    "random.onnx",
    "half_sum.onnx",
)
MISTAKES = {
    "cut.onnx": "cut.onnx is cut short",
    "cut.onnxtxt": "is not in ONNX's text form: [ParseError at position (line: 2",
    "relu.onnx --pipeline one": "The pipeline one is not one of this TVM's. use one of zero",
    "cache.onnx --shape x=1,2 --shape p=1,3 --shape mask=1,4": "make past + new 4, which does not",
    "short/m.onnx": "The weights of m.onnx cannot be read whole",
    "dynamic.onnx --input y=x.npy": "--input y is not an input of the model. its inputs are x (",
    "dynamic.onnx --input x=doubles.npy": "holds float64, and the model takes x (float32[batch",
    "dynamic.onnx --input x=text.npy": "--input x cannot be read",
    "relu.onnx --input x=x.npy": "--input x has the shape (2, 5), and the model takes",
    "relu.onnx --shape x=4": "--shape x has the shape (4,), and the model takes x (float32[3])",
    "dynamic.onnx --shape x=2,3 --shape z=2,4": "makes n 4, and elsewhere it is 3",
    "dynamic.onnx --shape x=999999,999999": "over the limit of 1 GiB",
    "indices.onnx --input i=far.npy": "does not run on these inputs",
}


def subject_for(line):
    name, *words = line.replace(" --fixed-shapes", "").split()
    flags = list(zip(words[::2], words[1::2], strict=True))
    many = [[value for flag, value in flags if flag == each] for each in ("--input", "--shape")]
    one = [
        float(dict(flags)[each]) if each in dict(flags) else None for each in ("--rtol", "--atol")
    ]
    how = ("--fixed-shapes" in line, dict(flags).get("--pipeline"))
    return find_subject(name, Settings(), Extras.from_flags(None, None, None, *many, *one, *how))


@pytest.mark.long
def test_each_model_gets_its_verdict_and_each_mistake_its_cause():
    base = write_models({**MODELS, "short/m.onnx": MODELS["external/m.onnx"]})
    Path("cut.onnx").write_bytes(Path("network.onnx").read_bytes()[:300])
    Path("text.onnxtxt").write_text(RELU, "utf-8-sig", newline="\r\n")
    Path("cut.onnxtxt").write_text(RELU[:-3])
    Path("linked").mkdir()
    for name in ("linked/m.onnx", "linked/m.bin", "m.onnx", "m.bin"):
        Path(name).symlink_to(Path("external", Path(name).name).absolute())
    os.truncate("short/m.bin", 100)
    np.save("x.npy", np.asfortranarray(np.arange(10, dtype=">f4").reshape(2, 5)))
    np.save("doubles.npy", np.ones((2, 5)))
    np.save("far.npy", np.full(20, 99))
    Path("text.npy").write_text("1 2 3")
    subjects = {line: subject_for(line) for line in (*VERDICTS, *MISTAKES)}
    cases = {n: replace(base, subject=s, source=s.recipe.source) for n, s in subjects.items()}
    with fork_server(cases["relu.onnx"]) as forks:
        outcomes = {line: forks.execute(case) for line, case in cases.items()}
        batch = ("relu.onnx", "unsupported.onnx", "by_zero.onnx", "relu.onnx")
        tasks = arguments_for(*(Verify(os.path.abspath(name)) for name in batch))
        crashed = forks.execute(cases["relu.onnx"], {"arguments": tasks})
    judged = {line: case.judge(outcomes[line]) for line, case in cases.items()}

    def seen(line, words):
        found = judged[line]
        said = " ".join((found.reason, found.hint, *found.warnings))
        return words if words in said else said

    got = {n: (judged[n].verdict.value, seen(n, words)) for n, (_, words) in VERDICTS.items()}
    assert got == VERDICTS
    assert {line: seen(line, words) for line, words in MISTAKES.items()} == MISTAKES
    assert {judged[line].category for line in MISTAKES} == {Category.BAD_INPUT}
    assert not judged["dynamic.onnx --input x=x.npy"].warnings

    # Of several models in one process, all that was known outlives its crash.
    told = [(each.stage, [f.kind for f in each.findings]) for each in replies_in(crashed)]
    assert told == [("done", ["right"]), ("done", ["unsupported"]), ("run", [])]
    assert crashed.returncode < 0

    # The printed scripts of these pass too, under plain Python. One process imports TVM for all.
    printed = [last_reply(outcomes[name]).script for name in PRINTED_SCRIPTS]
    command = [base.install.python, "-c", "import sys\nfor each in sys.argv[1:]: exec(each, {})"]
    variables = base.install.environment() | {"ORT_DISABLE_TELEMETRY": "1"}
    plain = subprocess.run([*command, *printed], env=variables, capture_output=True, text=True)
    assert all(printed) and plain.returncode == 0, plain.stderr
