"""The model that a seed and a number stand for. The same onnx gives the same one."""

from __future__ import annotations

from contextlib import suppress
from random import Random

import numpy as np

from tvmrepro.guest.models.cases import exports
from tvmrepro.guest.models.cases.edits import MOST_VALUES, arrays_of, schema_of
from tvmrepro.guest.models.cases.node_cases import node_cases
from tvmrepro.guest.models.cases.traits import traits
from tvmrepro.guest.models.cases.validity import objection
from tvmrepro.guest.models.cases.variations import Dice, varied
from tvmrepro.guest.models.network import Network
from tvmrepro.guest.models.onnx_network import OnnxNetwork
from tvmrepro.guest.models.reply import Reply, Stop, Trait, gist
from tvmrepro.guest.models.request import Generated

_ATTEMPTS = 8
_CHAINS, _DEFINITIONS = 0.2, 0.02
"""Their shares of all cases. A chain costs as much as three nodes."""


def generated(model: Generated) -> Network:
    """Most draws are not valid, and the first that is counts."""
    dice = Dice(Random(f"{model.seed} {model.number}"), node_cases(model.node_cases))
    share, operator = dice.random.random(), dice.cases.operator(dice.random)

    def drawn() -> OnnxNetwork:
        if share < _CHAINS:
            return exports.chain(dice)
        if share < _CHAINS + _DEFINITIONS:
            return varied(dice.cases.definition(dice.random), dice, for_gpu=False)
        return varied(dice.cases.of(operator, dice.random), dice, for_gpu=model.for_gpu)

    for _ in range(_ATTEMPTS):
        with suppress(Exception), np.errstate(all="ignore"):
            network = drawn()
            if not model.for_gpu and any(x.size > MOST_VALUES for x in arrays_of(network).values()):
                continue
            network.is_generated = True
            network.is_vetted = not objection(network)
            if network.is_vetted:
                return network
    raise Stop("invalid", "No valid model was drawn")


def vet(network: Network, reply: Reply) -> None:
    """Raises unless TVM can be blamed for whatever it does with this model."""
    assert isinstance(network, OnnxNetwork)
    reason = "" if network.is_vetted else objection(network)
    if reason:
        raise Stop("invalid", reason)
    network.is_vetted, schema = True, schema_of(network)
    reply.traits, reply.pipeline = tuple(traits(network)), network.pipeline
    reply.signature = (str(len(schema.inputs)), *sorted(schema.attributes))


def without(network: Network, trait: Trait) -> Network:
    assert isinstance(network, OnnxNetwork)
    try:
        return traits(network)[Trait(*trait)]()
    except Exception as error:
        raise Stop("invalid", f"It cannot do without that: {gist(error)}") from error
