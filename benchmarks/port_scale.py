"""CPU time to port 500 lines and 5,000, for several kinds of script: `[TVM]`.

Only the porting is timed, so that no fixed cost hides its growth, and no result is cached.
"""

from __future__ import annotations

import sys
import time
import uuid

from tvmrepro.install.model import Install
from tvmrepro.install.spec import find_install
from tvmrepro.port import port_for
from tvmrepro.settings import Context, load_settings

LINES, TIMES, LIMIT, ROUNDS = 500, 10, 12, 3
HEAD = "import numpy as np, pytest, tvm\nfrom tvm import te\nfrom tvm.script import tir as T\n"
KINDS = {
    "version tests": """
old = tvm.__version__ < "0.{n}"
if old or hasattr(tvm, "nd"):
    x = tvm.nd.array([{n}])
y = tvm.nd.array([{n}])
""",
    "one name, rebound": """
x = tvm.nd.array(np.ones({n}), tvm.device(target))
target = "llvm -num-cores={n}"
print(x.asnumpy(), x.device.index)
""",
    "imports and tests": """
import tvm.testing
@tvm.testing.requires_llvm
def test_{n}(target, dev):
    assert tvm.ir.structural_equal(np.ones(1, te.placeholder(({n},)).dtype), 1)
""",
    "TVMScript": """
@T.prim_func
def f{n}(a: T.Buffer(({n},), "int32")):
    with T.block("b"):
        x = a[0] + 1
""",
    "TVMScript in strings": """
tvm.script.from_source('''# {fresh}
@T.prim_func
def f{n}(a: T.Buffer(({n},), "int32")):
    with T.block("b"):
        a[0] = 1
''')
""",
}


def seconds(piece: str, lines: int, install: Install) -> float:
    piece, fresh = piece.lstrip("\n"), uuid.uuid4()
    pieces = (piece.format(n=n + 1, fresh=fresh) for n in range(lines // piece.count("\n")))
    source = f"# {fresh}\n{HEAD}{''.join(pieces)}"
    started = time.process_time()
    ported = port_for(source, install)
    spent = time.process_time() - started
    assert len(ported.rewrites) >= lines // 10
    return spent


def main() -> int:
    install = find_install(
        sys.argv[1] if sys.argv[1:] else "0.27.0.post1", Context(load_settings())
    )
    ratios = []
    for kind, piece in KINDS.items():
        rounds = [
            [seconds(piece, n, install) for n in (LINES, LINES * TIMES)] for _ in range(ROUNDS)
        ]
        small, large = map(min, zip(*rounds, strict=True))
        ratios.append(large / small)
        print(f"{kind:22}{small:6.2f} s{large:7.2f} s   ratio {ratios[-1]:.1f}", flush=True)
    return max(ratios) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
