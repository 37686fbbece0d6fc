"""Why an integer model drifts from float, found by experiment, and the cure."""

from collections.abc import Sequence

import numpy as np

from utgen.quality.ablation import Ablation
from utgen.quality.fidelity import Fidelity
from utgen.quality.perplexity import divergences
from utgen.quality.probes import Probe
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.sources import cut
from utgen_golden.reference.model import Model

_TRACED_POSITIONS = 64  # Every float tensor of these is kept at once.
_MEASURE = "See what that costs on your own data with `utgen evaluate`."


def first_drift(model: Model, integer: IntegerModel, probes: Sequence[Probe]) -> str:
    fidelity = Fidelity(model, integer)
    for _, source, decoder_input in probes:
        fidelity.compare_forward(
            cut(model.options, source, _TRACED_POSITIONS), decoder_input[:_TRACED_POSITIONS]
        )
    return fidelity.first_drift()


def dynamic_cause(model: Model, integer: IntegerModel, probes: Sequence[Probe]) -> str:
    """Puts half of the roundings into the float model, and then half of the worse half, and so on."""
    ablation = Ablation(model, integer)
    wanted = ablation.logits(probes)

    def cost(rounded: list[str]) -> float:
        return float(divergences(wanted, ablation.logits(probes, rounded)).mean())

    found = np.concatenate([integer.forward(probe.source, probe.decoder_input).logits for probe in probes])
    suspects = ablation.others
    if (blamed := cost(suspects)) < divergences(wanted, found).mean() / 4:
        drift = first_drift(model, integer, probes)
        return f"The cause is in the activations, and not in the weights, K or V. {drift} {_MEASURE}"
    while len(suspects) > 1:
        first = suspects[: len(suspects) // 2]
        second = suspects[len(suspects) // 2 :]
        alone = cost(first)
        suspects, blamed = (first, alone) if alone > blamed / 2 else (second, cost(second))
    [label] = suspects
    what = f"the cached {label}" if ablation.operations[label].is_cached else f"the weights of {label}"
    return (
        f"The model is too sensitive to 8 bits, most of all in {what}, which alone cost {blamed:.2g} nats "
        f"where it is worst. {_MEASURE}"
    )
