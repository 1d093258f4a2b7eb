"""What several threads are the first to use."""

import subprocess
import sys

import pytest

# The slow import holds open the moment in which sysconfig's table exists and is still empty.
FIRST_USE = """\
import sys, time

class Slow:
    def find_spec(self, name, *_):
        time.sleep(0.2 * name.startswith("_sysconfigdata"))

sys.meta_path.insert(0, Slow())
from tvmrepro.install.uv import Uv
from tvmrepro.parallel import parallel_map

print(*parallel_map(lambda uv: uv.run("--version"), [Uv() for _ in range(3)], 3))
"""


@pytest.mark.slow
def test_threads_can_be_the_first_to_look_for_uv():
    done = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert done.stdout.count("uv ") == 3, done.stderr


# msgspec reads a type's fields through Python, where a second thread can find the type half read.
DECODING = """\
import sys, threading
import msgspec
from tvmrepro.verdict.model import Outcome, Raised

table = msgspec.to_builtins(Outcome(0, raised=Raised("Error", (), "")))
second = threading.Thread(target=msgspec.convert, args=(table, Outcome))

def interrupt(frame, event, _):
    if frame.f_code.co_name == "get_dataclass_info" and Raised in frame.f_locals.values():
        sys.setprofile(None)
        second.start()
        second.join(1)

sys.setprofile(interrupt)
msgspec.convert(table, Outcome)
second.join()
"""

# The collector runs Python code in the middle of a parse, and so lets another thread begin one.
PARSING = """\
import gc, time, warnings
from tvmrepro.diagnose.workaround import paste
from tvmrepro.importing.snippets import parse
from tvmrepro.parallel import parallel_map
from tvmrepro.verdict.checks import Checks

source = "assert f(g(h([1, 2, 3])))\\n" * 200
filters = list(warnings.filters)

def work(depth):
    if depth:
        return work(depth - 1)
    return paste("", source), parse(source).body, Checks(source)._nodes[0]

gc.callbacks.append(lambda *_: time.sleep(0.001))
parallel_map(work, range(6), 6)
assert warnings.filters == filters
"""

# Each name of the API, and the late imports of each module, in a thread of its own.
IMPORTING = """\
import ast, pathlib, random, sys, threading, time
from tvmrepro import api
from tvmrepro.parallel import parallel_map

work = [f"api.{name}" for name in api.__all__]
work += ["import rich.console", "import rich.text"]
top = pathlib.Path(api.__file__).parent
for path in sorted(top.rglob("*.py")):
    if path.relative_to(top).parts[0] not in ("guest", "cli", "cluster"):
        tree = ast.parse(path.read_text())
        functions = (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
        nodes = (node for function in functions for node in ast.walk(function))
        late = [ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom)]
        own = f"import tvmrepro.{path.parent.name}".removesuffix(".tvmrepro")
        work += ["\\n".join([own, *late])] if late else []
random.Random(0).shuffle(work)
together = threading.Barrier(len(work))

class Slow:
    def find_spec(self, name, *_):
        time.sleep(0.02 if name.startswith("tvmrepro.port") else 0.001)

def start(code):
    together.wait()
    exec(code, {"api": api})

sys.meta_path.insert(0, Slow())
parallel_map(start, work, len(work))
"""


@pytest.mark.parametrize("use", ["DECODING", "PARSING", "IMPORTING"])
@pytest.mark.slow
def test_threads_can_do_at_once_what_none_has_done_before(use):
    done = subprocess.run([sys.executable, "-c", globals()[use]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
