"""`tvmrepro reduce`, for Python programs."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tvmrepro.errors import StoreError, TvmreproError, UsageError
from tvmrepro.execute.baseline import Baseline, establish, own_mistake
from tvmrepro.execute.case import RunOptions, find_case
from tvmrepro.execute.strangers import is_strangers
from tvmrepro.install.spec import find_patches, parse_spec
from tvmrepro.parallel import parallel_map
from tvmrepro.progress import Notify, Progress, silent
from tvmrepro.recipe.catalogue import find_subject
from tvmrepro.recipe.marking import marked
from tvmrepro.recipe.model_flags import names_onnx
from tvmrepro.recipe.model_script import marked_model
from tvmrepro.recipe.subject import NO_EXTRAS, Extras, Subject
from tvmrepro.records import findings
from tvmrepro.records.findings import Reduction
from tvmrepro.records.runs import Requester
from tvmrepro.reduce.control import Control, choose_control
from tvmrepro.reduce.imported_models import imports_a_model
from tvmrepro.reduce.models import Candidates, reduce_model
from tvmrepro.reduce.oracle import Oracle
from tvmrepro.reduce.search import Move, Scope, moves_for, shrink
from tvmrepro.reduce.variant import Variant, first_variant
from tvmrepro.settings import Context, Settings
from tvmrepro.source.script import parse
from tvmrepro.source.telemetry import without_telemetry
from tvmrepro.store.outputs import Output
from tvmrepro.subgraphs.chosen import case_of_blocker, is_part
from tvmrepro.text import encode_script
from tvmrepro.verdict.model import Failure, Verdict

DEFAULT_SECONDS = 900.0


@dataclass(frozen=True)
class Reduced:
    recipe: str
    reduction: Reduction
    failure: Failure
    finished: bool
    """False when the time limit ended it."""
    tests: int
    seconds: float
    rewrites: tuple[str, ...]
    output: Path | None = None

    def document(self) -> dict[str, object]:
        found = self.reduction
        return {
            "recipe": self.recipe,
            "tvm": found.tvm,
            "control": found.control,
            "output": str(self.output),
            "original_lines": found.original_lines,
            "lines": len(found.script.splitlines()),
            "original_nodes": found.original_nodes or None,
            "nodes": len(found.operators) or None,
            "operators": found.operators,
            "kept_values": found.kept_values,
            "finished": self.finished,
            "tests": self.tests,
            "seconds": round(self.seconds, 1),
            "failure": asdict(self.failure),
            "warnings": found.warnings,
            "rewrites": self.rewrites,
        }


class _OutOfTime(Exception):
    pass


def reduce(
    recipe: str | Path,
    output: str | Path,
    *,
    tvm: str | None = None,
    control: str | None = None,
    device: str | None = None,
    time_limit: float = DEFAULT_SECONDS,
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | None = None,
    port: bool = True,
    extras: Extras = NO_EXTRAS,
    patch: Sequence[str] = (),
    revert: Sequence[str] = (),
    settings: Settings | None = None,
    notify: Notify = silent,
    on_saved: Callable[[str], None] = silent,
    force: bool = False,
    blocker: str | None = None,
) -> Reduced:
    """Shrink a failing script into `output`, which always holds the best script so far.

    A model is written once, as a script that holds it or, for a name in `.onnx`, as a model.
    A pipe gets only the last script. `on_saved` is given each one that is written. The result is
    stored for `report`. `blocker` names one of those that `diagnose` listed for a model.
    """
    started = time.monotonic()
    context = Context.of(settings, notify)
    subject = find_subject(recipe, context.settings, extras)
    # Wrong usage is found before anything is installed.
    target = _output_for(Path(output), subject, force, notify)
    if control is not None:
        parse_spec(control)
    if not time_limit > 0:
        raise UsageError(f"--time-limit {time_limit:g} is not a time.", "give seconds above 0")
    patches = find_patches(patch, revert, context)
    options = RunOptions(repeat, timeout, memory, port, origin=Requester.REDUCE, patches=patches)
    if blocker is None:
        case = find_case(subject, tvm, device, context, options)
    else:
        flagged = extras != NO_EXTRAS
        case = case_of_blocker(subject, blocker, tvm, device, context, options, flagged=flagged)
    theirs = case.confined or is_strangers(subject.recipe)

    def as_saved(text: str) -> str:
        return marked(text) if theirs else text

    def save(text: str) -> None:
        text = as_saved(without_telemetry(text))
        target.write(encode_script(text))
        on_saved(text)

    def save_onnx(model: bytes) -> None:
        target.write(marked_model(model) if theirs else model)

    save_model = save_onnx if _is_onnx(Path(output)) else None
    save_each = silent if target.is_stream else save
    with establish(
        case, options, context.settings.jobs, notify, unsupported_fails=True
    ) as baseline:
        reduced = reduce_baseline(
            baseline, control, time_limit, context, options, save_each, save_model
        )
    if target.is_stream and not save_model:
        save(reduced.reduction.script)
    saved = replace(reduced.reduction, script=as_saved(reduced.reduction.script))
    return replace(reduced, reduction=saved, seconds=time.monotonic() - started, output=target.path)


def reduce_baseline(
    baseline: Baseline,
    control: str | None,
    time_limit: float,
    context: Context,
    options: RunOptions,
    save: Callable[[str], None],
    save_model: Callable[[bytes], object] | None = None,
) -> Reduced:
    """`save` is given the best script so far, unless `save_model` wants an ONNX model instead.

    The result is stored for `report`.
    """
    started, case = time.monotonic(), baseline.case
    subject, found = case.subject, case.recipe
    if baseline.judgement.verdict not in (Verdict.REPRODUCED, Verdict.NOT_APPLICABLE):
        raise own_mistake(baseline)
    wanted = control or is_part(subject)
    with ExitStack() as stack:
        named = choose_control(control, baseline, context, options, stack) if wanted else None
        trials = Candidates(baseline, context.notify, named)
        small = reduce_model(trials, started + time_limit, required=bool(save_model))
        if small is not None:
            reduction, failure, tests = small.reduction, small.failure, trials.count
            if save_model:
                save_model(small.onnx)
            else:
                save(reduction.script)
        else:
            tries = options.repeat or found.header.repeat
            first = _first_variant(baseline, tries)
            healthy = named or choose_control(None, baseline, context, options, stack)
            scope = _scope(first, baseline, healthy)
            oracle = Oracle(baseline, first, healthy, tries if baseline.flaky else 1)
            save(baseline.case.source)
            search = _Search(oracle, baseline, time.monotonic() + time_limit, save, context.notify)
            moves = moves_for(first.script, scope, oracle.emitted_types)
            best, finished = search.run(first, moves)
            failure, tests = baseline.failure, oracle.tests
            reduction = Reduction(
                tvm=case.install.identity.label,
                script=without_telemetry(best),
                original_lines=len(found.source.splitlines()),
                control=healthy.label if healthy else None,
                warnings=_warnings(baseline, scope, silent=oracle.visible.is_silent),
                finished=finished,
            )
    if not reduction.finished:
        late = "The time limit ended the reduction; reduce the result to go on."
        reduction = replace(reduction, warnings=(*reduction.warnings, late))
    try:
        read = baseline.outcome.files_read
        topic = findings.topic_of(subject, case.device.name, baseline.failure, read)
        if not findings.save(found.hash, reduction, topic):
            kept = "An earlier reduction went further, and stays stored for `report`."
            reduction = replace(reduction, warnings=(*reduction.warnings, kept))
    except StoreError as error:
        warning = f"The result was not stored for `report`. {error.message}"
        reduction = replace(reduction, warnings=(*reduction.warnings, warning))
    seconds = time.monotonic() - started
    return Reduced(
        found.name,
        reduction,
        failure,
        reduction.finished,
        tests,
        seconds,
        baseline.case.rewrites,
    )


@dataclass
class _Search:
    """The search, with a clock, a file and progress round it."""

    oracle: Oracle
    baseline: Baseline
    deadline: float
    save: Callable[[str], None]
    notify: Notify

    def run(self, first: Variant, moves: Sequence[Move]) -> tuple[str, bool]:
        """The smallest text that fails in a fresh process, and whether time was enough."""
        variants = [first]
        finished = self._extend(variants, moves)
        if not self._confirm_last(variants, self.oracle.confirms) and not self.oracle.fresh:
            self.oracle.fresh = True
            finished = self._extend(variants, moves)
            self._confirm_last(variants, self.oracle.confirms)
        if not self._confirm_last(variants, self.oracle.crashes_in_same_place):
            self._confirm_last(variants, self.oracle.confirms)
        return self._text(variants), finished

    def _text(self, variants: list[Variant]) -> str:
        return variants[-1].text if len(variants) > 1 else self.baseline.case.source

    def _extend(self, variants: list[Variant], moves: Sequence[Move]) -> bool:
        def check_time() -> None:
            if time.monotonic() > self.deadline:
                raise _OutOfTime

        def accepts(batch: Sequence[Variant]) -> list[bool]:
            check_time()
            lines = len(variants[-1].text.splitlines())
            self.notify(
                Progress(f"Reducing: {lines} lines", f"{self.oracle.tests} candidates tested")
            )
            return parallel_map(self.oracle.accepts, batch, self.baseline.jobs)

        try:
            for variant in shrink(variants[-1], moves, accepts, self.baseline.jobs, check_time):
                variants.append(variant)
                self.save(variant.text)
        except _OutOfTime:
            return False
        return True

    def _confirm_last(self, variants: list[Variant], holds: Callable[[Variant], bool]) -> bool:
        """If the last variant does not hold, go back to the latest that does."""
        self.notify("Confirming the result in a fresh process")
        if len(variants) == 1 or holds(variants[-1]):
            return True
        good, bad = 0, len(variants) - 1
        self.save(self.baseline.case.source)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (middle, bad) if holds(variants[middle]) else (good, middle)
        del variants[good + 1 :]
        self.save(self._text(variants))
        return False


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _output_for(output: Path, subject: Subject, force: bool, notify: Notify) -> Output:
    if output.suffix.lower() == ".pt2" or (
        _is_onnx(output) and subject.model and not names_onnx(subject.model)
    ):
        raise UsageError("A torch program is reduced to a script.", "give -o a name in .py")
    if names_onnx(output) and not _is_onnx(output):
        raise UsageError("ONNX's text form is not written.", "give -o a name in .onnx or .py")
    named = (*subject.named.files, *subject.named.absolute)
    own = filter(None, (subject.recipe.path, *subject.given))
    inputs = dict.fromkeys(own, "a file of the model" if subject.model else "the script itself")
    inputs |= {path: "a file that the script uses" for path in named if path not in inputs}
    return Output(output, "program", force=force, inputs=inputs, notify=notify)


def _first_variant(baseline: Baseline, tries: int) -> Variant:
    name = baseline.case.recipe.name
    if baseline.flaky and tries == 1:
        enough = baseline.tries_to_fail_again
        raise TvmreproError(
            f"{name} fails only sometimes ({baseline.how_often}), so "
            "one run of a candidate would prove nothing.",
            f"make the failure steady, or give each candidate more runs: --repeat {enough}",
        )
    script = parse(baseline.case.source)
    if script is None:
        raise TvmreproError(
            f"The Python that runs tvmrepro cannot parse {name}.",
            "install tvmrepro under a Python as new as the script's",
        )
    return first_variant(script, baseline.failure.line)


def _scope(first: Variant, baseline: Baseline, control: Control | None) -> Scope:
    wrong_result = baseline.failure.kind == "wrong-result"
    if wrong_result and control is None:
        return Scope.DEAD_CODE
    if imports_a_model(first.script):
        return Scope.AROUND_THE_MODEL
    return Scope.COMPARED if wrong_result else Scope.ALL


def _warnings(baseline: Baseline, scope: Scope, *, silent: bool) -> tuple[str, ...]:
    warnings = list(baseline.notes)
    if baseline.failure.foreseen:
        warnings.append("The result builds that launch. To see a GPU refuse it, add the call.")
    if silent:
        warnings.append(
            "The script neither fails nor prints anything, so only tvmrepro sees the bug. "
            "Add an assertion or a print before you share it."
        )
    if scope is Scope.DEAD_CODE:
        warnings.append(
            "No healthy TVM is known as a control, so only code that the comparison does not "
            "depend on was dropped. Check the result, or name one with --control."
        )
    if baseline.flaky:
        warnings.append(
            f"The script fails only sometimes ({baseline.how_often}), and so may the result."
        )
    return tuple(warnings)
