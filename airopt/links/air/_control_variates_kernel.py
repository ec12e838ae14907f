"""The Kalman step of `ControlVariates`.

It needs p, the energy of the part of an update that lasts from round to round. A message of n
updates holds that part n times, and the batch's noise about once. So a message υ exceeds its fresh
update f by υ² − f² = (n² − 1) p, and least squares over a cell's devices gives the share p/f².
"""

import numpy as np

from airopt.core.compiled import inner, kernel
from airopt.links.air.control_variates import Delivery

Array = np.ndarray
_USUAL_RATE = 0.3  # per upload: only quick changes of δ tell devices apart from the model's drift
_LEAST_LEARNED = 1e-3  # of a device's own part: a smaller step is not worth a pass over the memory


@inner
def _lasting_share(delivery: Delivery, trial: int, devices: Array) -> float:
    excess = expected = 0.0
    for k in devices:
        repeats = delivery.updates_sent[trial, k] ** 2 - 1
        fresh_energy = delivery.fresh_std[trial, k] ** 2
        excess += repeats * (delivery.std[trial, k] ** 2 - fresh_energy)
        expected += repeats**2 * fresh_energy
    return min(excess / expected, 1.0) if excess > 0 and expected > 0 else 0.0


@inner
def _kalman_gain(
    received: Array, delivery: Delivery, trial: int, devices: Array, change: Array, usual: Array,
    gain: Array,
) -> None:  # fmt: skip
    """Set `gain` to κ, given r as `change`. It is 0 where next to nothing would be learned."""
    share = _lasting_share(delivery, trial, devices)
    total = explained = total_weight = energy = 0.0
    for j, k in enumerate(devices):
        lasting = share * delivery.corrected_std[trial, k] ** 2
        total += lasting * change[j]
        explained += lasting * change[j] ** 2
        total_weight += lasting * max(usual[j], 0)
    for value in received:
        energy += np.float64(value) ** 2
    variance = energy / len(received) + explained
    is_useful = explained > _LEAST_LEARNED * variance and total_weight > 0  # not if y is NaN
    for j, k in enumerate(devices):
        lasting = share * delivery.corrected_std[trial, k] ** 2
        balanced = change[j] - max(usual[j], 0) * total / total_weight
        gain[j] = lasting * balanced / variance if is_useful else 0.0


@kernel
def learn(
    values: Array, usual: Array, received: Array, delivery: Delivery, devices: Array, kept: Array
) -> None:
    """Update the control variates' `values` and the `usual` δ, which restart if none is kept."""
    change, gain = np.empty(len(devices)), np.empty(len(devices))
    number = values.dtype.type  # so that float32 is not widened
    for trial in range(len(values)):
        for j, k in enumerate(devices):
            delivered = delivery.effective_gain[trial, k] * delivery.updates_sent[trial, k]
            if kept[trial] == 0:
                usual[trial, j] = delivered
            change[j], gain[j] = (delivered - usual[trial, j]) / len(devices), 0.0
            usual[trial, j] += _USUAL_RATE * (delivered - usual[trial, j])
        if not delivery.unsteady[trial, devices[0]]:
            _kalman_gain(received[trial], delivery, trial, devices, change, usual[trial], gain)

        for j in range(len(devices)):
            h, y, factor, step = values[trial, j], received[trial], kept[trial], gain[j]
            if step != 0:
                for i in range(len(h)):
                    h[i] = number(factor) * h[i] + number(step) * y[i]
            elif factor != 1 and h.any():
                for i in range(len(h)):
                    h[i] *= number(factor)
