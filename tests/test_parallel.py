"""What several threads are the first to use."""

import subprocess
import sys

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


def test_threads_can_be_the_first_to_look_for_uv():
    done = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True)
    assert done.stdout.count("uv ") == 3, done.stderr
