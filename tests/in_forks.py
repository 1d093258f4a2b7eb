"""Many scripts for the price of one `import tvm`."""

from dataclasses import replace

from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.forks import fork_server
from tvmrepro.execute.runner import run_case
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.settings import Context, Settings


def run_in_forks(paths, release):
    """As `api.run`, for scripts that need the same packages."""
    context, options = Context(Settings()), RunOptions(repeat=1)
    subjects = [find_subject(path, context.settings) for path in paths]
    cases = [find_case(each, release, None, context, options) for each in subjects]
    with fork_server(replace(cases[0], source="import tvm.relax")) as forks:
        return [run_case(case, options, done=forks.execute(case)).run for case in cases]
