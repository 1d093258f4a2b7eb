"""Scripts that swallow an error, executed here with the guest's notes, and then judged."""

import asyncio
import contextlib
import sys
import types

import msgspec
import pytest

from tvmrepro.guest import caught, journal
from tvmrepro.verdict.judge import judge
from tvmrepro.verdict.model import Outcome
from tvmrepro.verdict.signature import Signature

LIBRARY = {
    "ir/transform.py": "def build(): raise RuntimeError('Check failed: (n > 0) is false')",
    "relax/op/sum.py": "def refuse(): raise ValueError('The axis is out of range')",
    "target/kind.py": "def on_gpu(): raise RuntimeError('Device API cuda is not enabled')",
    "target/tag.py": "def old_target(): raise ValueError('Target kind x86 is not defined')",
    "ir/container.py": "class Map:\n    def __getitem__(self, key): raise KeyError(key)",
}


@pytest.fixture
def judged(monkeypatch, capsys):
    facts = {}
    monkeypatch.setattr(journal, "add", facts.update)
    monkeypatch.setattr(journal, "get", facts.get)

    def run(source, *signatures):
        tvm = types.ModuleType("tvm")
        for file, text in LIBRARY.items():
            exec(compile(text, f"/env/site-packages/tvm/{file}", "exec"), vars(tvm))
        given = {"asyncio": asyncio, "contextlib": contextlib, "pytest": pytest, "sys": sys}
        facts.clear()
        with contextlib.suppress(SystemExit):
            code = caught.compile_with_notes(source.encode(), "case.py", script="case.py")
            exec(code, given | {"tvm": tvm})
        ending = {"returncode": 0, "source": source, "log": capsys.readouterr().out}
        return judge(msgspec.convert(facts | ending, Outcome), signatures)

    return run


TRY = "try:\n    tvm.{}\n"
BUILD, REFUSE = TRY.format("build()"), TRY.format("refuse()")
QUIET = """
class Quiet:
    def __enter__(self): pass
    def __exit__(self, *_): return {}
"""
SWALLOWS = {
    "printed": BUILD + "except Exception as e:\n    print('failed:', e)",
    "passed over": BUILD + "except:\n    pass",
    "by its class": BUILD + "except RuntimeError:\n    pass",
    "kept": BUILD + "except Exception as e:\n    errors = [e]",
    "exits well": BUILD + "except Exception:\n    sys.exit(0)",
    "falls back": BUILD + "except Exception:\n    print('falling back')",
    "tries again": BUILD + "except Exception:\n    lib = dict(opt_level=0)",
    "announced": BUILD + "except Exception as e:\n    if 'n > 0' not in str(e): raise\n"
    "    print('reproduced')",
    "guarded check": BUILD + "except Exception:\n    out = None\nif out: assert out == 1",
    "a refusal, printed": REFUSE + "except ValueError as e:\n    print(e)",
    "suppressed": "with contextlib.suppress(Exception):\n    tvm.build()",
    "nested": "with contextlib.nullcontext():\n with contextlib.suppress(Exception): tvm.build()",
    "own manager": QUIET.format(True) + "with Quiet():\n    tvm.build()",
    "exit stack": "with contextlib.ExitStack() as s:\n    s.push(lambda *_: 1)\n    tvm.build()",
    "return in finally": "def f():\n try: tvm.build()\n finally: return 1\nf()",
    "break in finally": "for _ in 'a':\n try: tvm.build()\n finally:\n  if _: break",
    "exit in finally": BUILD + "finally:\n    sys.exit(0)",
    "gathered": "async def f(): tvm.build()\n"
    "async def main(): await asyncio.gather(f(), return_exceptions=True)\nasyncio.run(main())",
    "own assertion": "try:\n    assert 1 == 2\nexcept AssertionError as e:\n    print(e)",
}


@pytest.mark.parametrize("source", SWALLOWS.values(), ids=SWALLOWS)
def test_swallowed_error_is_the_bug_or_with_another_signature_another_failure(judged, source):
    alone, described = judged(source), judged(source, Signature(signal="SIGSEGV"))
    assert (alone.verdict.value, described.verdict.value) == ("reproduced", "other-failure")
    assert alone.rule.startswith("shown/caught-error/tvms-fault/")


HEALTHY = {
    "says so": REFUSE + "except Exception:\n    print('refused, as expected')",
    "checks it": BUILD + "except Exception as e:\n    assert 'n > 0' in str(e)",
    "sorts it": BUILD + "except Exception as e:\n    if 'n > 0' not in str(e): raise",
    "else": BUILD + "except Exception:\n    pass\nelse:\n    raise SystemExit(1)",
    "never": BUILD + "    assert False\nexcept RuntimeError:\n    pass",
    "flag": f"raised = False\n{BUILD}except Exception:\n    raised = True\nassert raised",
    "kept to check": BUILD + "except Exception as e:\n    said = str(e)\nassert 'n > 0' in said",
    "listed": f"seen = []\n{BUILD}except Exception as e:\n    seen.append(e)\nassert seen",
    "predicate": "def ok():\n try: tvm.build()\n except Exception: return False\nassert not ok()",
    "raises": "with pytest.raises(RuntimeError):\n    tvm.build()",
    "cleans up": "def f():\n try: tvm.build()\n except Exception:\n  print('-')\n  raise\n"
    "pytest.raises(RuntimeError, f)",
    "wrapped": "def f():\n try: tvm.build()\n except Exception as e: raise OSError from e\n"
    "with pytest.raises(OSError): f()",
    "awaited": "async def f(): tvm.build()\nwith pytest.raises(Exception): asyncio.run(f())",
    "let through": QUIET.format(False)
    + "with pytest.raises(Exception):\n with Quiet(): tvm.build()",
    "foreseen refusal": REFUSE + "except ValueError:\n    pass",
    "other name": "try:\n    f = tvm.nd.array\nexcept AttributeError:\n    f = tvm.build",
    "other name, told": "try:\n f = tvm.nd\nexcept Exception as e:\n print(e)\n f = tvm.build",
    "other spelling": TRY.format("old_target()") + "except Exception:\n    tvm.Map()",
    "other arguments": REFUSE + "except Exception:\n    tvm.Map()",
    "spellings in turn": "for f in (tvm.refuse, tvm.Map):\n try:\n  f()\n  break\n"
    " except Exception: continue",
    "other device": TRY.format("on_gpu()") + "except Exception:\n    tvm.Map()",
    "looks up": TRY.format("Map()['a']") + "except KeyError:\n    print('none')",
    "own error": "try:\n    int('a')\nexcept ValueError as e:\n    print(e)",
    "no cache": "try:\n    open('cache')\nexcept FileNotFoundError:\n    cache = None",
    "optional": "try:\n    import absent\nexcept ImportError:\n    absent = None",
    "quiet finally": "def f():\n try: pass\n finally: return 1\nf()",
}


@pytest.mark.parametrize("source", HEALTHY.values(), ids=HEALTHY)
def test_error_that_a_healthy_script_meets_is_no_bug(judged, source):
    assert judged(source).verdict.value == "passed"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("tvm.on_gpu()", "not-applicable"),
        ("tvm.relay", "not-applicable"),
        ("bild()", "other-failure"),
    ],
)
def test_script_that_never_reached_its_step_has_not_passed(judged, step, expected):
    source = f"try:\n    {step}\nexcept Exception as e:\n    print(e)"
    assert judged(source).verdict.value == expected


TELLS = "except Exception as e:\n    print('without it:', e)\n"
ON_GPU = TRY.format("on_gpu()") + TELLS
IN_TURN = (
    "for step in ({}):\n try:\n  step()\n  print('accepted')\n except Exception as e: print(e)"
)
PROBES = {
    "look-up": TRY.format("relay") + TELLS + "print('done')",
    "another case works": IN_TURN.format("tvm.Map, tvm.old_target"),
    "in a function": "def run(step):\n step()\n print('ran')\nfor each in (tvm.Map, tvm.on_gpu):\n"
    " try: run(each)\n except Exception as e: print(e)",
    "handler returns": "def f(step):\n try: step()\n except Exception as e: print(e); return\n"
    " print('accepted')\nf(tvm.Map)\nf(tvm.old_target)",
    "work follows": ON_GPU + "def main(): tvm.Map()\nmain()",
    "checked before": "def allclose(): return True\nassert allclose()\n" + ON_GPU,
}
NO_PROBES = {
    "all its work": ON_GPU + "print('done')",
    "only set up": "made = tvm.Map()\n" + ON_GPU,
    "no case works": IN_TURN.format("tvm.on_gpu, tvm.old_target"),
    "each step fails": ON_GPU + TRY.format("old_target()") + TELLS,
    "work depends on it": "made = None\n" + ON_GPU + "if made: tvm.Map()",
    "returns": "def f():\n try: tvm.relay\n except Exception as e: print(e); return\n"
    " print('fine', tvm.Map())\nf()",
    "leaves later": "made = None\n" + ON_GPU + "if not made: sys.exit()\ntvm.Map()",
    "leaves": TRY.format("relay") + TELLS + "    sys.exit()\ntvm.Map()",
}


@pytest.mark.parametrize("source", PROBES.values(), ids=PROBES)
def test_script_that_does_without_a_feature_passes_unless_a_bug_is_described(judged, source):
    alone, described = judged(source), judged(source, Signature(signal="SIGSEGV"))
    assert (alone.verdict.value, described.verdict.value) == ("passed", "not-applicable")
    assert "caught this and went on" in alone.warnings[0]


@pytest.mark.parametrize("source", NO_PROBES.values(), ids=NO_PROBES)
def test_script_whose_real_work_met_a_missing_feature_has_not_passed(judged, source):
    assert judged(source).verdict.value == "not-applicable"


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        ("if not device.exist:\n  print('no')\n  return", "not-applicable"),
        ("if not os.path.exists('a.onnx'):\n  sys.exit()", "not-applicable"),
        ("if len(sys.argv) != -1:\n  print('usage')\n  sys.exit(0)", "not-applicable"),
        ("try:\n  import absent\n except ImportError:\n  return", "not-applicable"),
        ("if len(sys.argv):\n  dict()\n  return", "passed"),
        ("if not device.exist:\n  return 'llvm'", "passed"),
        ("if not []:\n  print('fine')\n  sys.exit(0)", "passed"),
    ],
)
def test_only_a_guard_on_the_surroundings_is_giving_up(judged, guard, expected):
    source = f"import os\nclass device: exist = False\ndef main():\n {guard}\n sys.exit()\nmain()"
    assert judged(source).verdict.value == expected


TRACEBACK = """Traceback (most recent call last):
  File "/work/child.py", line 3, in <module>
    tvm.compile(mod)
  File "/env/site-packages/tvm/driver/build.py", line 9, in compile
    return build(mod)
{}
"""


@pytest.mark.parametrize(
    ("error", "rest", "expected"),
    [
        ("tvm.error.InternalError: Divide by zero", "", "reproduced"),
        ("RuntimeError: Device API cuda is not enabled", "", "not-applicable"),
        ("tvm.error.InternalError: Divide by zero", "assert done.returncode", "passed"),
        ("tvm.error.InternalError: Divide by zero", "from tvm import rpc", "passed"),
    ],
)
def test_traceback_of_a_child_is_judged_unless_the_script_awaits_it(error, rest, expected):
    source = f"import subprocess, tvm\n{rest}"
    assert judge(Outcome(0, TRACEBACK.format(error), source)).verdict.value == expected


def test_death_of_a_child_that_the_script_ignores_is_the_bug():
    outcome = Outcome(0, source="import subprocess, tvm", child_signals=(8,))
    assert judge(outcome).failure.signal == "SIGFPE"
    assert judge(outcome, [Signature(message="no storage")]).verdict.value == "other-failure"
