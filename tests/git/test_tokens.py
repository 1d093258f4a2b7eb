"""git, and so the user's credential helper, has GitHub's tokens only for their own host."""

import os
import shutil
from pathlib import Path

import pytest

from tvmrepro.git.client import Git, GitFailed
from tvmrepro.git.repository import Repository

PUBLIC = {"GH_TOKEN", "GITHUB_TOKEN"}
ENTERPRISE = {"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
MIRROR = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "url.https://mirror.invalid/.insteadOf",
    "GIT_CONFIG_VALUE_0": "https://github.com/",
}
# It stands in for the commands that would connect, so nothing is sent anywhere.
SPY = """\
#!/bin/sh
case " $* " in *" fetch "*|*" clone "*) env > {folder}/remote; exit 1;; esac
[ "$1" = version ] || env >> {folder}/local
exec {git} "$@"
"""


@pytest.mark.parametrize(
    ("remote", "beside", "expected"),
    [
        ("https://github.com/apache/tvm", {}, PUBLIC),
        ("https://me@github.com/apache/tvm", {}, PUBLIC),
        ("https://github.com/apache/tvm", MIRROR, set()),
        ("http://github.com/apache/tvm", {}, set()),
        ("https://github.com@other.invalid/tvm", {}, set()),
        ("https://other.invalid/https://github.com/tvm", {}, set()),
        ("https://git.invalid/tvm", {}, set()),
        ("https://git.invalid/tvm", {"GH_HOST": "git.invalid"}, ENTERPRISE),
    ],
)
@pytest.mark.slow
def test_git_has_only_the_tokens_of_the_remote(script, monkeypatch, remote, beside, expected):
    spy = script(SPY.format(folder=Path.cwd(), git=shutil.which("git")), "bin/git")
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{spy.parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("GH_HOST", "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (dict.fromkeys(PUBLIC | ENTERPRISE, "a-token") | beside).items():
        monkeypatch.setenv(name, value)

    def tokens_in(name):
        pairs = (line.partition("=") for line in Path(name).read_text().splitlines())
        return {variable for variable, _, value in pairs if value == "a-token"}

    git = Git(Path("own.git").absolute())
    git.run("init", "--bare")
    for connect in (lambda: Repository(remote), lambda: git.fetch(remote, ["main"])):
        with pytest.raises(GitFailed):
            connect()
        assert tokens_in("remote") == expected
    assert tokens_in("local") == set()
