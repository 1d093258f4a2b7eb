import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import NEWEST
from uv import find_uv_bin

pytestmark = pytest.mark.slow


def test_built_wheel_runs_the_main_job_outside_the_checkout(tmp_path, shared_cache):
    def uv(*arguments):
        env = {"UV_CACHE_DIR": str(shared_cache / "uv" / "downloads")} | os.environ
        subprocess.run([find_uv_bin(), "-q", *arguments], check=True, env=env)

    uv(
        "build",
        "--python",
        sys.executable,
        "--out-dir",
        tmp_path / "dist",
        Path(__file__).parents[1],
    )
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", *tmp_path.glob("dist/*.whl"))
    command = ["env/bin/tvmrepro", "run", "if-branch-segfault", "--tvm", NEWEST]
    assert "SIGSEGV" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    installed = {path.name for path in Path("env").glob("lib/*/site-packages/*")}
    assert "tvmrepro" in installed and not installed & {"tvm", "numpy"}
