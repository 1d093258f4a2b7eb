"""A sandbox starts in a container, stops what would fill the machine, and keeps forks apart."""

import json
import os
import subprocess
from dataclasses import replace

import pytest
from conftest import NEWEST, needs_compiler
from systems import UNUSED_UID, cli_under, last_json, on

from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.parallel import parallel_map
from tvmrepro.process.sandbox_setup import System, remedy_for
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context, Settings

NO_TVM = "# /// script\n# [tool.tvmrepro]\n# needs-tvm = false\n# ///\nimport os, time\n"
# Each ends by itself, should the limit fail.
GREEDY = {
    "one file": ("f = open('x', 'wb')\nfor _ in range(600): f.write(bytes(2**20))", "512 MB"),
    "by absolute path": ("for n in range(600): open(f'/{n}', 'wb').write(bytes(2**20))", "512 MB"),
    "a deleted file": (
        "import tempfile\nf = tempfile.TemporaryFile()\n"
        "for _ in range(600): f.write(bytes(2**20))\ntime.sleep(30)",
        "512 MB",
    ),
    "children": ("for _ in range(200): os.fork() or time.sleep(30)\ntime.sleep(30)", "processes"),
    "doubling": ("for _ in range(9): os.fork()\ntime.sleep(30)", "processes"),
}


@pytest.mark.parametrize("name", GREEDY)
def test_greedy_script_is_stopped_with_the_reason(cli, sandbox, script, home, name):
    text, reason = GREEDY[name]
    (home / "settings.toml").write_text("sandbox-processes = 128\n")
    result = cli("run", script(NO_TVM + text), "--sandbox", "--json").result
    assert (result["verdict"], result["failure"]) == ("error", None)
    assert reason in result["reason"] and "`sandbox-" in result["reason"]
    assert not os.listdir(os.environ["TMPDIR"]) and result["seconds"] < 25


def test_limits_are_settings_and_count_neither_threads_nor_the_dead(cli, sandbox, script, home):
    (home / "settings.toml").write_text('sandbox-processes = 4\nsandbox-disk = "1M"\n')
    modest = """import threading
for _ in range(20): os.system("true"), threading.Thread(target=time.sleep, args=[0.3]).start()
"""
    texts = [modest, "open('x', 'wb').write(bytes(2**21))", GREEDY["doubling"][0]]
    paths = [script(NO_TVM + text, f"{n}.py") for n, text in enumerate(texts)]
    results = cli("run", *paths, "--sandbox", "--json").json["results"]
    assert [each["verdict"] for each in results] == ["passed", "error", "error"]
    assert "more than 1 MB" in results[1]["reason"] and "than 4 processes" in results[2]["reason"]


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(("user", "device"), [("root", "cpu"), ("user", "rpc")])
def test_sandbox_works_with_a_mount_over_proc_driver(sandbox, script, wheel, user, device):
    wheel(), on("root")
    words = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc/driver && exec "$@"', "-"]
    words += on(user)
    prying = f"""import json
def can(mode, path):
    try: return bool(open(path, mode))
    except OSError: return False
paths = [("r", "/proc/{os.getpid()}/cmdline"), ("w", "/proc/driver/x"), ("a", "/proc/sys/vm/swappiness")]
paths += [("r", "/proc/self/maps"), ("r", "/proc/cpuinfo"), ("w", "/proc/self/comm")]
print(json.dumps([os.getuid(), *(can(*each) for each in paths)]))
"""  # noqa: E501
    paths = [script(NO_TVM + prying), script(NO_TVM + GREEDY["doubling"][0], "greedy.py")]
    told, greedy = cli_under(words, "run", *paths, "--sandbox", "--json", "--log").json["results"]
    assert last_json(told["log"]) == [UNUSED_UID * (user == "user"), *[False] * 3, *[True] * 3]
    assert "processes" in greedy["reason"]
    flags = ["--tvm", NEWEST, "--device", device, "--sandbox", "--json"]
    result = cli_under(words, "run", "if-branch-segfault", *flags).result
    assert (result["verdict"], result["confined"]) == ("reproduced", True), json.dumps(result)


@pytest.mark.slow
@pytest.mark.parametrize("confined", [True, False])
def test_no_fork_sees_what_another_left(request, script, confined):
    request.getfixturevalue("sandbox") if confined else on("user")
    text = """places = ["/tmp/left-by-a-fork", os.path.expanduser("~/left-by-a-fork"), "here"]
assert not any(map(os.path.exists, places))
for place in places:
    open(place, "w").write(str(os.getpid()))
time.sleep(0.05)
assert {open(place).read() for place in places} == {str(os.getpid())}
print(os.getppid(), len(open("/proc/self/cmdline").read().split("forks")))
"""
    settings = Settings(sandbox=confined)
    subject = find_subject(script(NO_TVM + text), settings)
    case = find_case(subject, None, None, Context(settings), RunOptions())
    with fork_server(case) as forks:
        outcomes = parallel_map(lambda _: forks.execute(case), range(6), 3)
    assert [(each.returncode, each.log.split()[1:]) for each in outcomes] == [(0, ["2"])] * 6


UBUNTU = System("/usr/bin/bwrap", "apt-get", {"kernel.apparmor_restrict_unprivileged_userns": "1"})
DENIED = "bwrap: setting up uid map: Permission denied"


@pytest.mark.parametrize(
    ("system", "cause", "said", "programs"),
    [
        (UBUNTU, DENIED, "AppArmor", "tee apparmor_parser"),
        (replace(UBUNTU, bubblewrap=None), "", "install", "apt-get apt-get tee apparmor_parser"),
        (replace(UBUNTU, is_runner=True), "bwrap: loopback: Failed RTM_NEWADDR", "App", "sysctl"),
        (
            replace(UBUNTU, is_container=True),
            "no new namespace",
            "seccomp",
            "",
        ),
        (replace(UBUNTU, sysctls={"user.max_user_namespaces": "0"}), DENIED, "turn", "sysctl"),
        (UBUNTU, "bwrap: Can't mkdir /x: No space left on device", "see whether", ""),
    ],
)
def test_remedy_fits_the_system_and_its_commands_parse(system, cause, said, programs):
    remedy = remedy_for(system, cause)
    assert said in remedy.step
    text = "sudo() { echo $1; }\n" + "\n".join(remedy.commands)
    assert subprocess.check_output(["sh", "-c", text], text=True).split() == programs.split()


def test_doctor_prints_the_commands_on_lines_of_their_own(cli, tmp_path):
    (tmp_path / "apt-get").touch(0o755)
    lines = cli("doctor", env={"PATH": str(tmp_path), "UV_OFFLINE": "1"}).out.splitlines()
    assert any(line.strip().endswith("apt-get install -y bubblewrap") for line in lines)
