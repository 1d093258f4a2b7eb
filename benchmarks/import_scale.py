"""CPU time and peak memory of `import`, for reports of one size and of ten times that.

Each is imported in a process of its own. Start-up is not counted.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPT = "import tvm\nfrom tvm import relax\n\nrelax.build(tvm.IRModule(), 'llvm')\n"
BINDING = '        lv{0}: R.Tensor((1, 64), "float32") = R.add(x, R.const({0}, "float32"))\n'
HEAD = "@I.ir_module\nclass Module:\n    @R.function\n    def main(x: R.Tensor((1, 64))):\n"


def fenced(text):
    return f"```python\n{text}```\n\n"


def repeated(line, size):
    return "".join(line.format(number) for number in range(size // len(line.format(10_000))))


def module(size):
    return f"{HEAD}{repeated(BINDING, size)}        return x\n"


SHAPES = {
    "fenced IR beside the script": lambda size: fenced(module(size)) + fenced(SCRIPT),
    "IR in the script": lambda size: fenced(f"import tvm\n{module(size)}tvm.compile(Module)\n"),
    "many fences of IR": lambda size: fenced(module(5000)) * (size // 5000) + fenced(SCRIPT),
    "a log": lambda size: (
        fenced(repeated("[12:00:00] pass {0}: shape = (1, {0})\n", size)) + SCRIPT
    ),
    "prose": lambda size: repeated("It gave {0} where I wanted [1, 2].\n\n", size) + SCRIPT,
}


def measure(report):
    from tvmrepro.importing.importer import import_report

    started = time.process_time()
    import_report(report, report.with_suffix(".py"), force=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([time.process_time() - started, peak / 1024]))


def main():
    print("| Report | 0.5 MB | 5 MB | Ratio | Peak at 5 MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.md")
        for name, make in SHAPES.items():
            rows = []
            for size in (500_000, 5_000_000):
                report.write_text(f"# A crash\n\nSegmentation fault\n\n{make(size)}")
                rows.append(json.loads(subprocess.check_output([sys.executable, __file__, report])))
            (small, _), (large, peak) = rows
            figures = f"{small:.2f} s | {large:.2f} s | {large / small:.1f} | {peak:.0f} MB"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1])) if sys.argv[1:] else main()
