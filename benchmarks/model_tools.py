"""Running a few lines beside the newest TVM and onnx, for the benchmarks of models."""

import subprocess

from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.recipe.model import parse_recipe
from tvmrepro.recipe.subject import Extras, Subject
from tvmrepro.settings import Context, Settings


def onnx_case(tvm="latest", *more):
    extras = Extras(packages=("onnx", "onnxruntime", *more))
    subject = Subject(parse_recipe("", "packages"), extras)
    return find_case(subject, tvm, None, Context(Settings()), RunOptions(timeout=60))


def variables(case):
    return case.install.environment() | {"ORT_DISABLE_TELEMETRY": "1"}


def beside_tvm(text, *arguments, case=None):
    """What it prints."""
    case = case or onnx_case()
    words = [case.install.python, "-c", text, *map(str, arguments)]
    return subprocess.check_output(words, env=variables(case), text=True)
