"""Doing what one task asks."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from tvmrepro.guest.equality import Tolerance
from tvmrepro.guest.models import (
    frontend_fault,
    on_vm,
    reproducer,
    request,
    samples,
    shrinking,
    workaround,
)
from tvmrepro.guest.models.network import Network, Results
from tvmrepro.guest.models.reply import Finding, NodeSummary, Reporter, Stop
from tvmrepro.guest.models.ruling import Judge
from tvmrepro.guest.models.tensors import Tensors


class Checker:
    def __init__(self, options: request.Options, reporter: Reporter) -> None:
        self._options = options
        self._tolerance = Tolerance(options.rtol, options.atol)
        self._reporter = reporter
        self._reply = reporter.reply
        self._reply.pipeline = options.pipeline

    def perform(self, task: request.Task) -> None:
        """TVM's own errors are let through, so that they are judged as any script's are."""
        try:
            on_vm.require_pipeline(self._options.pipeline)
            if isinstance(task, request.Verify):
                self._verify(task)
            elif isinstance(task, request.Check):
                self._check(self._load(task.model), task.save, task.only_import)
            elif isinstance(task, request.Collect):
                self._collect(task)
            elif isinstance(task, request.Sweep):
                self._sweep(task)
            elif isinstance(task, request.Explain):
                self._explain(task)
            elif isinstance(task, request.Shrink):
                self._shrink(task)
            elif isinstance(task, request.Rewrite):
                self._rewrite(task)
            else:
                self._write(task)
        except Stop as stop:
            self._reply.findings.append(stop.finding)
        except Exception as error:
            if not (isinstance(task, request.Check) and task.goes_on):
                raise
            from tvmrepro.guest import raised

            self._reply.error = raised.describe(error, sys.argv[0])
            self._reporter.enter(self._reply.stage)
            return
        self._reporter.enter("done")

    def _verify(self, task: request.Verify) -> None:
        reply, file = self._reply, os.path.basename(task.path)
        if self._options.part:  # It has no script until it is reduced: the file is of the whole.
            self._judge(self._load(request.File(task.path)), task.traced)
            return
        for data_set in self._options.data_sets or [""]:
            built: dict[str, Any] = {}
            networks = self._at_each_size(task.path, data_set)
            seeded = not (data_set or self._options.inputs)
            for name, network in zip([data_set, *[request.SECOND_SIZE] * seeded], networks):
                reply.data_set, reply.errors = name, ()
                if name == data_set:
                    reply.foldable = self._vetted(network).foldable()
                before, reply.script = (
                    reply.script,
                    reproducer.script(network, self._tolerance, file),
                )
                got = self._judge(network, task.traced, built)
                judged = reply.findings[-1], got
                reply.script = reproducer.script(network, self._tolerance, file, judged)
                if reply.wrong:
                    return
                if name != data_set and judged[0].kind == "right":
                    reply.data_set, reply.script = data_set, before

    def _check(self, network: Network, save: str, only_import: bool = False) -> Results:
        self._reply.places = network.places
        if network.is_generated:
            from tvmrepro.guest.models.cases import generator

            self._reporter.enter("reference")
            generator.vet(network, self._reply)
        if save:
            with open(save, "wb") as file:
                pickle.dump(network, file)
        if not only_import:
            return self._judge(network)
        self._describe(network)
        on_vm.import_module(network, self._reporter)
        raise Stop("right", "It was imported")

    def _collect(self, task: request.Collect) -> None:
        from tvmrepro.guest.models.cases import node_cases

        node_cases.collect(task.save)
        self._reply.findings.append(Finding("right", "They were saved"))

    def _sweep(self, task: request.Sweep) -> None:
        from tvmrepro.guest.models.sweep import sweep

        tensors = self._tensors(task.model)
        self._reporter.enter("compile")
        sweep(task, tensors, self._tolerance, on_vm.run_on_tvm)
        self._reply.findings.append(Finding("right", "Each node was tried"))

    def _tensors(self, model: request.Model) -> Tensors:
        networks = self._sized(model)
        self._reporter.enter("reference")
        return Tensors(networks)

    def _sized(self, model: request.Model) -> list[Network]:
        """At its own size first. If its sizes are symbolic, at the other too."""
        if isinstance(model, request.Edited):
            networks = self._sized(model.model)
            return [workaround.edited(each, model.edits, sized=networks) for each in networks]
        if isinstance(model, request.File) and model.data_set in ("", request.SECOND_SIZE):
            networks = list(islice(self._at_each_size(model.path, ""), 2))
            return networks[::-1] if model.data_set else networks
        return [self._load(model)]

    def _explain(self, task: request.Explain) -> None:
        network = self._load(task.model)
        self._describe(network)
        self._reporter.enter("reference")
        self._reply.explanation = explanation = frontend_fault.describe(network, task.node)
        network.module = on_vm.import_module(network, self._reporter)
        got, answer = self._check(network, task.save), network.answer()
        if answer and self._reply.wrong and len(got) == len(answer.results):
            with suppress(Exception):
                explanation.relax = frontend_fault.relax_lines(network.module)
                self._reporter.enter("reference")
                proven = frontend_fault.examine(network, got, answer, self._tolerance)
                explanation.fault, explanation.proof = proven

    def _shrink(self, task: request.Shrink) -> None:
        smaller = shrinking.next_valid(
            self._load(task.model), task.tried, task.skip, self._reporter, task.every_output
        )
        if smaller is not None:
            self._check(smaller, task.save)

    def _write(self, task: request.Write) -> None:
        network = self._load(task.model)
        self._reporter.enter("reference")
        network = network.nameless()
        if network.is_generated:
            self._reply.script = reproducer.short_script(network, self._tolerance, task.is_wrong)
        else:
            self._reply.script = reproducer.script(network, self._tolerance)
        self._reply.borrowed = reproducer.borrowed(network)
        network.write(task.save)
        self._reply.findings.append(Finding("right", "It was written"))

    def _rewrite(self, task: request.Rewrite) -> None:
        options, built = self._options, cast("dict[str, Any]", {})
        sets, sizes = options.data_sets or [""], 1 if options.data_sets or options.inputs else 2
        networks = [n for each in sets for n in islice(self._at_each_size(task.path, each), sizes)]
        first = networks[0]
        if options.fixed_shapes:
            networks = [each for each in networks if _shapes(each) == _shapes(first)]
        for name, path in options.inputs.items():
            if name in first.inputs and os.path.dirname(path) != os.path.dirname(task.path):
                samples.remember(first.inputs[name], f"np.load({path!r})")

        def judged(network: Network) -> reproducer.Judged:
            got = self._judge(network, built=built)
            return self._reply.findings.pop(), got

        self._reporter.enter("reference")
        self._reply.script = workaround.script(task, networks, self._tolerance, judged)
        self._reply.has_random_outputs = bool(first.random_outputs())
        self._reply.findings.append(Finding("right", "It was written"))

    def _load(self, model: request.Model) -> Network:
        if isinstance(model, request.Subgraph):
            return self._tensors(model.model).part(model.nodes, int(model.other_size))
        if isinstance(model, request.Edited):
            return workaround.edited(self._load(model.model), model.edits)
        if isinstance(model, request.AsGenerated):
            network = self._load(model.model)
            network.is_generated = True
            return network
        self._reporter.enter("load")
        if isinstance(model, (request.Generated, request.Without)):
            from tvmrepro.guest.models.cases import generator

            if isinstance(model, request.Generated):
                return generator.generated(model)
            return generator.without(self._load(model.model), model.trait)
        if isinstance(model, request.Saved):
            with open(model.path, "rb") as file:
                network = cast(Network, pickle.load(file))
            if not network.is_generated:  # That has a pipeline of its own.
                network.pipeline = self._options.pipeline
            return network
        if isinstance(model, request.Captured):
            from tvmrepro.guest.models import capture

            network = capture.load(model.path, self._reporter)
            network.pipeline = self._options.pipeline
            if network.pipeline:
                self._reporter.warn(f"Its model went through the pipeline `{network.pipeline}`.")
            return self._vetted(network)
        second = model.data_set == request.SECOND_SIZE
        networks = self._at_each_size(model.path, "" if second else model.data_set)
        for network in islice(networks, int(second), None):
            return network
        raise Stop("unchecked", "It is checked at one size only")

    def _at_each_size(self, path: str, data_set: str) -> Iterator[Network]:
        """One or two. The modules for a format are imported only when it is met."""
        if self._options.part:
            places, data_set, other_size = self._options.part
            whole = Checker(replace(self._options, part=None), self._reporter)
            file = request.with_names(request.File(path, data_set), self._options.named)
            tensors = whole._tensors(file)
            part = tensors.part(places, int(other_size))
            part.places, self._reply.cut_from = (), len(tensors.network.nodes)
            yield part
            return
        self._reporter.enter("load")
        if path.lower().endswith(".pt2"):
            from tvmrepro.guest.models import torch_file

            networks = torch_file.load(path, self._options, self._reporter)
        else:
            from tvmrepro.guest.models import onnx_file

            networks = onnx_file.load(path, data_set, self._options, self._reporter)
        for network in networks:
            network.pipeline = self._options.pipeline
            yield network

    def _vetted(self, network: Network) -> Network:
        """onnxruntime runs some models that the checker refuses. Failing on one is no bug."""
        complaint = network.complaint()
        self._reporter.enter("reference")
        if complaint and network.answer() is None:
            raise Stop("invalid", complaint)
        self._reply.complaint = complaint
        return network

    def _judge(
        self, network: Network, traced: bool = False, built: dict[str, Any] | None = None
    ) -> Results:
        """Adds a finding, and returns TVM's results. `built` keeps modules for a second size."""

        def backend(each: Network, reporter: Reporter) -> Results:
            if built is None:
                return on_vm.run_on_tvm(each, reporter)
            kept = built.setdefault("" if each is network else "\0".join(each.outputs), {})
            if kept and each is not network:
                with suppress(Exception):  # torch may have exported it for the first size alone.
                    return on_vm.run_on_tvm(each, reporter, kept)
                kept.clear()
            return on_vm.run_on_tvm(each, reporter, kept)

        self._describe(network)
        judge = Judge(self._tolerance, backend, self._reporter)
        finding, got = judge.check(network, traced)
        self._reply.findings.append(finding)
        return got

    def _describe(self, network: Network) -> None:
        pairs = zip(network.nodes, network.feeders())
        self._reply.nodes = tuple(NodeSummary(n.type, n.name, feeders) for n, feeders in pairs)
        declared = network.open_axes().values()
        self._reply.has_unnamed_sizes = not all(isinstance(size, str) for size in declared)


def _shapes(network: Network) -> list[tuple[int, ...]]:
    return [array.shape for array in network.inputs.values()]
