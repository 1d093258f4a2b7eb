"""`reduce` on real wheels and processes."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from conftest import CASES, MIDDLE, NEWEST, TVMREPRO

from tvmrepro import api
from tvmrepro.records import findings

pytestmark = pytest.mark.slow

SIDE = """\
    @R.function
    def side(p: R.Tensor((6,), "float32")):
        q = R.negative(p)
        return q

"""


def bare(install, path):
    """Runs a script with no tvmrepro about."""
    return subprocess.run(
        [install.python, path], env=install.environment(), capture_output=True, text=True
    )


@pytest.fixture
def padded(script):
    text = (CASES / "match_cast_alias_wrong.py").read_text()
    text = text.replace("class Mod:\n", f"class Mod:\n{SIDE}")
    padding = (
        'import json\nnotes = json.dumps([1])\nprint(notes, vm["side"](tvm.runtime.tensor(v)))\n'
    )
    return script(text.replace("np.testing", padding + "np.testing"))


@pytest.mark.long
def test_a_crash_shrinks_to_a_script_that_dies_alike_by_itself(cli, wheel):
    case = CASES / "bloated_if_branch.py"
    answer = cli("reduce", case, "-o", "small.py", "--tvm", NEWEST, "--json").json
    text = Path("small.py").read_text()
    assert answer["finished"] and answer["lines"] == len(text.splitlines()) <= 25
    done = bare(wheel(NEWEST), "small.py")
    assert done.returncode == -signal.SIGSEGV and "StorageObj::AllocTensor" in done.stderr
    assert findings.reduction_for(api.find_recipe(str(case), api.Settings()).hash).script == text
    assert os.listdir(os.environ["TMPDIR"]) == []


@pytest.mark.extended
def test_a_wrong_result_stays_one_that_a_known_healthy_tvm_gets_right(padded, wheel):
    api.run(padded, tvms=[NEWEST])
    found = api.reduce(padded, "small.py", tvm=MIDDLE).reduction
    assert (found.control, found.warnings) == (NEWEST, ())
    assert "side" not in found.script and "json" not in found.script
    assert "Mismatched elements" in bare(wheel(MIDDLE), "small.py").stderr
    assert bare(wheel(NEWEST), "small.py").returncode == 0


@pytest.mark.extended
def test_a_built_program_keeps_one_parameter_of_the_shape_that_the_operator_was_given(wheel):
    text = api.reduce(CASES / "builder_chain.py", "small.py", tvm=NEWEST).reduction.script
    assert len(text.splitlines()) <= 7 and "[5, 7]" in text and "arg_" not in text
    assert "End=6] is invalid" in bare(wheel(NEWEST), "small.py").stderr


def test_a_wrong_result_without_a_control_is_warned_about(script):
    path = script("spare = 1\nprint(spare)\nn = 2\nn *= 3\nassert n == 7\n")
    found = api.reduce(path, "small.py", tvm=NEWEST).reduction
    assert found.script == "n = 2\nn *= 3\nassert n == 7\n"
    assert "--control" in found.warnings[0]


def test_a_control_that_fails_too_is_refused(script):
    with pytest.raises(api.UsageError, match="cannot be the control"):
        api.reduce(script("assert 1 == 2"), "small.py", tvm=MIDDLE, control=NEWEST)


def test_the_same_signal_from_another_statement_is_not_accepted(script):
    path = script("""
        import os
        guard = [1]
        guard.append(2)
        if len(guard) < 2:
            os.abort()
        (os.abort)()
    """)
    assert api.reduce(path, "small.py", tvm=NEWEST).reduction.script == "import os\n(os.abort)()\n"


def test_what_holds_only_in_a_fork_is_not_handed_over(script):
    path = script("""
        import os, sys
        import numpy
        print(numpy.pi)
        sys.modules["numpy"] and os.abort()
    """)
    result = api.reduce(path, "small.py", tvm=NEWEST).reduction.script
    assert "import numpy" in result and "print" not in result


def test_the_input_is_never_the_output(cli, script):
    path = script("import os\nos.abort()\n")
    Path("link.py").symlink_to(path)
    ran = cli("reduce", path, "-o", "link.py", "--tvm", NEWEST)
    assert ran.code == 2 and "the script itself" in ran.err
    assert path.read_text() == "import os\nos.abort()\n"


def test_the_time_limit_leaves_a_failing_script(script, wheel):
    path = script("import os\nspare = 1\nos.abort()\n")
    assert not api.reduce(path, "small.py", tvm=NEWEST, time_limit=1e-9).finished
    assert bare(wheel(NEWEST), "small.py").returncode == -signal.SIGABRT


def test_ctrl_c_leaves_the_best_script_and_nothing_else(script):
    path = script("""
        import os, time
        def spare():
            return 1
        seconds = [600]
        seconds.insert(0, 0)
        seconds[0] and os.mkdir("stuck") or time.sleep(seconds[0]) or os.abort()
    """)
    command = [*TVMREPRO, "reduce", path, "-o", "small.py", "--tvm", NEWEST]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tool:
        while not any("stuck" in folders for _, folders, _ in os.walk(os.environ["TMPDIR"])):
            assert tool.poll() is None
            time.sleep(0.02)
        family = psutil.Process(tool.pid).children(recursive=True)
        tool.send_signal(signal.SIGINT)
        assert "small.py" in tool.stderr.read()
    assert tool.returncode == 130
    assert "spare" not in Path("small.py").read_text()
    assert not any(each.is_running() for each in family)
    assert os.listdir(os.environ["TMPDIR"]) == []
