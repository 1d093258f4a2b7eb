# /// script
# [tool.tvmrepro]
# format = 1
# title = "Unrolling a very long loop takes all of the machine's memory"
# link = "https://github.com/apache/tvm/issues/17561"
# expected = "The compiler finishes, or refuses to unroll the loop."
# needs = ["llvm"]
# devices = ["cpu"]
# timeout = 40
# memory = "600M"
# affected = ["0.25.0", "0.26.0", "0.27.0.post1"]
#
# [[tool.tvmrepro.signature]]
# kind = "memory"
# statement = "tvm.compile(fill"
#
# # On a slow machine, time runs out first.
# [[tool.tvmrepro.signature]]
# kind = "timeout"
# statement = "tvm.compile(fill"
#
# [[tool.tvmrepro.healthy]]
# kind = "exception"
# pattern = "(?i)unroll"
# ///
"""UnrollLoop makes one copy of the body for each iteration, with no limit."""

import tvm
from tvm.script import tirx as T

from tvmrepro import guest


@T.prim_func(s_tir=True)
def fill(out: T.Buffer((8,), "int32")):
    for i in T.unroll(1000000000):
        out[i % 8] = i


tvm.compile(fill, target=guest.target())
