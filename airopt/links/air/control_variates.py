"""Takes off each update the part that the other devices' updates would cancel anyway.

Where data differ, each device's gradient keeps a large part of its own, even at the optimum. These
parts add up to nothing, yet they take most of the power. So device k sends its update less a
control variate h_k, as in SCAFFOLD. A cell's control variates add up to 0, which keeps its mean.

They are learned from the received means, which devices know from the AP's models. Fading makes a
device deliver δ_k of its updates in a round, now more and now less than usual. So the mean y holds
r_k = (δ_k − the usual δ_k)/K times what is left of the device's own part. If that has the energy
p_k per entry, a Kalman filter's step is

    h_k ← h_k + κ_k y,        κ_k = (p_k r_k − w_k Σ p r) / (mean(y²) + Σ p r²).

The weights w add up to 1, so the κ add up to 0. They are in proportion to p_k times the usual δ_k,
so a device that is never heard gets no control variate. The AP works κ out from the sizes that the
devices report, and sends it with their powers.

Control variates that would add to the energy of a cell's updates shrink until they do not, and a
cell whose senders change starts again from 0.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from airopt.core.lazy import LazyModule

_kernel = LazyModule("airopt.links.air._control_variates_kernel")


class Delivery(NamedTuple):
    """What the AP knows of an upload. The arrays are (trials, devices of all cells)."""

    sending: np.ndarray  # bool
    unsteady: np.ndarray  # bool: the updates change too fast for anything to be learned
    updates_sent: np.ndarray  # how many of its updates a device's message holds
    effective_gain: np.ndarray
    corrected_std: np.ndarray  # of the update less its control variate
    fresh_std: np.ndarray  # the same, once its entries are scaled
    std: np.ndarray  # of the message


@dataclass
class ControlVariates:
    """What one cell's devices take off their weighted updates, in each trial."""

    values: np.ndarray  # (trials, devices, size): h
    senders: np.ndarray  # (trials, devices) bool: those of the last upload
    usual_delivery: np.ndarray  # (trials, devices): the running mean of δ

    @classmethod
    def zero(cls, updates: np.ndarray) -> Self:
        """Return those of a cell that has not yet sent such (trials, devices, size) updates."""
        by_device = updates.shape[:2]
        # Until it is written to, an array from np.zeros takes no memory.
        values = np.zeros(updates.shape, updates.dtype)
        return cls(values, np.zeros(by_device, bool), np.zeros(by_device))

    def are_for(self, senders: np.ndarray) -> np.ndarray:
        """Return (trials,) bool: whether these are the senders among which they add up to 0."""
        return (self.senders == senders).all(axis=1)

    def learn(
        self, received: np.ndarray, delivery: Delivery, devices: np.ndarray, kept: np.ndarray
    ) -> None:
        """Learn from the (trials, size) mean of these `devices`, which had `kept` times them."""
        self.senders = delivery.sending.take(devices, axis=1)
        self.values = self.values.astype(received.dtype, copy=False)
        _kernel.learn(self.values, self.usual_delivery, received, delivery, devices, kept)
