"""CUDA with no toolkit. The stand-in driver only says which cards exist: no kernel runs here."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import NEWEST, OLDEST, needs_compiler

from tvmrepro.guest import gpu_loading
from tvmrepro.install import cuda
from tvmrepro.recipe.catalogue import bundled_folder
from tvmrepro.settings import Context, Settings

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the wheels have CUDA only on Linux"),
    pytest.mark.skipif(gpu_loading.main(None)["present"], reason="this machine has a driver"),
]

DETECTION = """
int cuDriverGetVersion(int *version) { *version = SUPPORTS; return 0; }
int cuDeviceGetName(char *name, int size, int card) { name[0] = 'X', name[1] = 0; return 0; }
int cuGetErrorName(int error, const char **name) { *name = "STAND_IN"; return 0; }
int cuInit(int flags) { return 100; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cudaGetDeviceCount(int *count) { *count = 2; return 0; }
int cudaDeviceGetAttribute(int *value, int attribute, int card) {
  enum { MAJOR = 75, MINOR = 76 };
  *value = attribute == MAJOR ? 8 : attribute == MINOR ? 9 * card : 1024;
  return 0;
}
"""
PLAIN = """
import tvm
from tvm import relax
from tvm.script import relax as R

@R.function
def main(v: R.Tensor((64,), "float16")):
    return R.exp(v)

executable = relax.build(tvm.IRModule({"main": main}), "llvm", relax_pipeline="default_build")
"""
KEEP_CUBIN = """
import pathlib, shutil, tvm
assert shutil.which("nvcc") is None
compile_kernels = tvm.get_global_func("tvm_callback_cuda_compile")

@tvm.register_global_func("tvm_callback_cuda_compile", override=True)
def keep(*arguments):
    cubin = compile_kernels(*arguments)
    pathlib.Path("kernels.cubin").write_bytes(bytes(cubin))
    shutil.copyfile("/proc/self/maps", "maps")
    return cubin
"""


@pytest.fixture
def driver(tmp_path, wheel):
    """Variables under which there are two cards, of compute versions 8.0 and 8.9, and no nvcc."""

    def make(supports=13000):
        library = Path(wheel().identity.facts.file).parent / "lib" / "libtvm_runtime_cuda.so"
        older = Path(wheel(OLDEST).identity.facts.file).parent / "lib" / library.name
        content = (library.read_bytes() + older.read_bytes()).decode("latin-1")
        names = {
            n for n in re.findall(r"\0(cu[A-Z]\w+)(?=\0)", content) if n + "(" not in DETECTION
        }
        refusals = "".join(f"int {name}() {{ return 100; }}\n" for name in names)
        folder = tmp_path / "driver"
        folder.mkdir()
        (folder / "driver.c").write_text(DETECTION + refusals)
        command = ["cc", "-shared", "-fPIC", f"-DSUPPORTS={supports}", "-Wl,-soname,libcuda.so.1"]
        subprocess.run([*command, "driver.c", "-o", "libcuda.so.1"], cwd=folder, check=True)
        return {"LD_LIBRARY_PATH": str(folder), "PATH": str(folder)}

    return make


def test_without_a_driver_or_a_build_nothing_is_fetched_and_the_loader_is_quoted(cli, script):
    ran = cli("run", script("import tvm"), "--tvm", NEWEST, "--device", "cuda", "--json")
    assert ran.result["verdict"] == "not-applicable" and "CUDA 13" not in ran.err
    assert "libcuda.so.1: cannot open shared object file" in ran.result["reason"]
    checks = {c["subject"]: c for c in cli("doctor", "--tvm", NEWEST, "--json").json["checks"]}
    assert "libcuda.so.1: cannot open" in checks["cuda"]["detail"]


@needs_compiler
def test_driver_older_than_the_wheel_fetches_nothing(wheel, driver):
    assert cuda.with_cuda(wheel(), driver(12040), Context(Settings(), pytest.fail)) == wheel()


@needs_compiler
@pytest.mark.parametrize(
    ("tvm", "name", "device", "arch"),
    [(NEWEST, "if-branch-segfault", "cuda", 80), (OLDEST, "plain", "cuda:1", 89)],
)
def test_nvidias_wheels_compile_a_cubin_for_the_chosen_card(
    cli, script, driver, wheel, home, tvm, name, device, arch
):
    source = PLAIN
    if name != "plain":
        source = (bundled_folder() / f"{name}.py").read_text().partition("\nvm = ")[0]
    variables = driver()
    if tvm != OLDEST:  # For the oldest, tvmrepro has to preload it.
        variables["LD_PRELOAD"] = "libcuda.so.1"
    path = script(KEEP_CUBIN + source)
    result = cli("run", path, "--tvm", tvm, "--device", device, "--json", env=variables).result
    assert (result["verdict"], result["device"]) == ("passed", device), result["reason"]
    assert result["ran_on"] is None and "nothing was seen to run" in result["warnings"][0]

    record = home / "runs" / result["id"]
    (cubin,) = (each.read_bytes() for each in record.rglob("kernels.cubin"))
    cuda_machine = 190
    assert cubin[:4] == b"\x7fELF" and cubin[18] == cuda_machine
    assert f"-arch sm_{arch} ".encode() in cubin
    (maps,) = (each.read_text() for each in record.rglob("maps"))
    loaded = set(re.findall(r"/\S*/lib(?:nvrtc|cudart)\.so\S*", maps))
    assert len(loaded) == 2 and all("/site/nvidia/" in each for each in loaded)
    packages = json.loads((record / "run.json").read_text())["tvm"]["facts"]["packages"]
    assert "nvidia-cuda-nvrtc" in packages
    assert not list(Path(wheel(tvm).identity.facts.file).parents[1].glob("nvidia*"))


@needs_compiler
@pytest.mark.extended
def test_a_card_that_is_not_among_those_there_runs_nothing(cli, script, driver):
    variables = driver() | {"LD_PRELOAD": "libcuda.so.1"}
    path = script("import tvm\ntvm.runtime.empty((1,), 'int8', tvm.cuda(5))")
    result = cli("run", path, "--tvm", NEWEST, "--device", "cuda:5", "--json", env=variables).result
    assert result["verdict"] == "not-applicable" and "no cuda device 5" in result["reason"]


@needs_compiler
def test_kernel_that_calls_a_cpu_library_is_not_given_to_the_gpu(cli, script, driver):
    source = "import tvm\nfrom tvm import te, topi\na = te.placeholder((8,))\n"
    source += 'tvm.compile(te.create_prim_func([a, topi.sort(a)]), "llvm")'
    variables = driver() | {"LD_PRELOAD": "libcuda.so.1"}
    flags = ("--tvm", NEWEST, "--device", "cuda", "--json")
    result = cli("run", script(source), *flags, env=variables).result
    assert result["verdict"] == "not-applicable" and "tvm.contrib.sort" in result["reason"]
