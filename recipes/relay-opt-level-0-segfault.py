# /// script
# [tool.tvmrepro]
# format = 1
# title = "Compiling for the Relay VM at opt_level=0 segfaults"
# link = "https://github.com/apache/tvm/issues/10324"
# expected = "The module compiles, or the compiler refuses it with an error."
# needs = ["relay", "llvm"]
# affected = ["308d320a66"]
# fixed = ["221329f880", "d101c50a79"]
#
# [[tool.tvmrepro.signature]]
# signal = "SIGSEGV"
# statement = "relay.vm.compile"
#
# [[tool.tvmrepro.healthy]]
# message = "Calls out of a let block are not supported"
# ///
"""Level 0 skips ToANormalForm, so ManifestAlloc meets a call outside any let scope."""

import tvm
from tvm import relay

from tvmrepro import guest

v = relay.var("v", shape=(relay.Any(), 4), dtype="float32")
mod = tvm.IRModule.from_expr(relay.Function([v], relay.multiply(v, v)))

with tvm.transform.PassContext(opt_level=0):
    relay.vm.compile(mod, guest.target())
