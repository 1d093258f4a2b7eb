"""Seeded ONNX graphs, with nodes in them that TVM 0.27.0.post1 is known to fail at."""

import random

# Each takes and gives a float[n,2,3]. The node that is called `{y}_at` is at fault.
FAULTS = {
    ("Celu", "unsupported"): "[{y}_at] {y} = Celu ({x})",
    ("LpNormalization", "unsupported"): "[{y}_at] {y} = LpNormalization ({x})",
    ("Resize", "wrong-result"): """
        [{y}_at] {y}_wide = Resize <mode = "linear"> ({x}, "", scales)
        {y} = Slice ({y}_wide, start, three, last)""",
    ("ReduceMax", "exception"): """
        {y}_big = Greater ({x}, half)
        [{y}_at] {y}_any = ReduceMax ({y}_big, last)
        {y} = Where ({y}_any, {x}, {x})""",
    ("Div", "exception"): """
        {y}_shape = Shape ({x})
        [{y}_at] {y}_same = Div ({y}_shape, ones)
        {y} = Reshape ({x}, {y}_same)""",
}
SOUND = ("{y} = Sin ({x})", "{y} = Tanh ({x})", "{y} = Add ({x}, {other})")
CONSTANTS = """<float[3] scales = {1,1,1.5}, float half = {0.5}, int64[1] start = {0},
    int64[1] three = {3}, int64[1] last = {2}, int64[3] ones = {1,1,1}>"""


def planted(seed, size, faults):
    """A model's text, and the names of their nodes by operator and kind."""
    draw, names, lines, truth = random.Random(seed), ["x"], [], {}
    places = draw.sample(range(size), faults)
    for place in range(size):
        fault = draw.choice(sorted(FAULTS)) if place in places else None
        line = FAULTS[fault] if fault else draw.choice(SOUND)
        lines.append(line.format(x=names[-1], other=draw.choice(names), y=f"t{place}"))
        names.append(f"t{place}")
        if fault:
            truth.setdefault(fault, set()).add(f"t{place}_at")
    head = f"g (float[n,2,3] x) => (float[n,2,3] {names[-1]}) {CONSTANTS}"
    return "\n".join(['<ir_version: 9, opset_import: ["" : 20]>', head, "{", *lines, "}"]), truth
