"""Real git repositories whose "TVM" is a few lines, and whose build copies one file."""

import copy
import os
import subprocess
from pathlib import Path

PACKAGE = """\
import os

__version__ = "0.1.dev0"
with open(os.path.join(os.environ["TVM_LIBRARY_PATH"], "libtvm.so")) as library:
    STATE = library.read().split() + PYTHON_STATE


def work():
    if "crash" in STATE:
        os.abort()
    if "bug" in STATE or ("flaky" in STATE and os.urandom(1)[0] < 170):
        raise RuntimeError("Check failed: widget != nullptr")
"""
SCRIPT = "import tvm\n\ntvm.work()\n"
BUILD = """\
echo "$TVMREPRO_COMMIT" >> {log}
if grep -qw broken src/state.cc; then
    echo "compiling"; echo "src/state.cc:1:1: error: it is broken"; echo "make: stopped"; exit 1
fi
mkdir -p build
cat src/state.cc 3rdparty/*/state.cc > build/libtvm.so 2> /dev/null || true
"""


class History:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.log = self.path.with_name(self.path.name + ".builds")
        self.command = BUILD.format(log=self.log)
        self.count = 0
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test Author", "-c", "user.email=author@example.invalid"]
        command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def clone(self, name, *flags):
        """Through git's transport, which is what honours `--filter` and `--depth`."""
        self.git("clone", "-q", *flags, self.path.as_uri(), self.path.with_name(name))
        other = copy.copy(self)
        other.path = self.path.with_name(name)
        return other

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def commit(self, state=None, python=None, touch="src/{}.cc", message=None):
        """`state` is compiled and `python` is not. None leaves either as it was."""
        self.count += 1
        if state is not None:
            self.write("src/state.cc", state + "\n")
        if python is not None:
            self.write("python/tvm/__init__.py", f"PYTHON_STATE = {python.split()}\n{PACKAGE}")
        self.write(touch.format(self.count), f"# {self.count}\n")
        self.git("add", "-A")
        self.git("commit", "-q", "-m", message or f"Change number {self.count} (#{self.count})")
        return self.git("rev-parse", "HEAD")

    def line(self, states):
        """One commit for each letter: fine, bug, flaky, unbuildable or crashing."""
        words = {".": "fine", "B": "bug", "f": "flaky", "x": "broken", "c": "crash"}
        return [self.commit(words[letter], "") for letter in states]

    @property
    def builds(self):
        return self.log.read_text().split() if self.log.exists() else []

    @property
    def flags(self):
        return ["--repo", self.path, "--build-cmd", self.command]

    def soil(self):
        """Leave work in progress: a stash, a staged change, an edit and a new file."""
        self.write("src/state.cc", "stashed\n")
        self.git("stash", "-q")
        self.write("staged.txt", "staged\n")
        self.git("add", "staged.txt")
        self.write("src/state.cc", "broken, and not committed\n")
        self.write("notes.txt", "mine\n")

    def snapshot(self):
        """Every byte of the checkout, `.git` included."""
        files = (Path(parent, name) for parent, _, names in os.walk(self.path) for name in names)
        return {path: path.read_bytes() for path in files}
