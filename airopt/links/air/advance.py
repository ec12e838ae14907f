"""Under momentum, an AP gives back the damping that the link takes away.

Momentum b makes the model oscillate, and takes only 1 − b of the oscillation's energy out in a
round. A link can easily put more in. Let η be the step, λ the curvature and γ the effective gain.

- A delay of τ rounds adds ηλγτ.
- Noise and interference with ν times the energy of the messages that arrive add up to ηλγν/2, since
  their size follows that of the updates.

Both have the factor ηλγ, which the link does not know. So has the damping of an advance, in which
the AP adds τ times the mean y, and takes that back in the next upload:

    result = y + τ y − (the last τ y).

So the AP sets τ to the larger of ν and its devices' mean delay, each within a limit. Stale debts
bring no delay. Over a perfect channel both are 0.
"""

import numpy as np

from airopt.links.air.feedback import FEW_SENDERS
from airopt.links.air.messages import Gains, Messages
from airopt.power.tolerances import TINY
from airopt.radio import Network

LEAST_MOMENTUM = 0.5  # with less, a model is damped enough, and an advance would overshoot
_MOST_DELAY = 3.0  # rounds: an advance multiplies the noise too
_FEW_SENDERS_SHARE = 0.4  # of their debt; with all of it, a long step overshoots
_MOST_NOISE_RATIO = 5.0  # with more, a long step overshoots whenever the channel is good


def rounds_ahead(
    network: Network, messages: Messages, gains: Gains, behind: np.ndarray
) -> np.ndarray:
    """Return τ, (trials, cells), for an upload that leaves the devices these updates `behind`."""
    sum_by_cell, sending = network.sum_by_cell, messages.with_feedback
    senders = np.maximum(messages.senders, 1)
    # The fades of few senders make the step swing, which excites as a delay does.
    counted = np.where(senders <= FEW_SENDERS, _FEW_SENDERS_SHARE, ~messages.debt.stale)
    delay = np.minimum(counted * sum_by_cell(behind * sending) / senders, _MOST_DELAY)

    gain = gains.known_gain  # sums over the subcarriers follow
    energy = (messages.std / network.cell_sizes[network.cell_of]) ** 2
    signal = sum_by_cell(energy * np.vecdot(gain, gain))
    noise = gains.mse.sum(axis=2) - sum_by_cell(energy * np.vecdot(1 - gain, 1 - gain))
    ratio = np.clip(noise, 0, _MOST_NOISE_RATIO * signal) / (signal + TINY)
    return np.maximum(delay, ratio)


def apply(
    mean: np.ndarray, rounds: np.ndarray, last: np.ndarray | None, has_senders: np.ndarray
) -> np.ndarray:
    """Advance a (trials, size) `mean` in place, less the `last` advance, and return the new."""
    taken_back = mean.dtype.type(0) if last is None else last
    advance = mean * rounds[:, None].astype(mean.dtype)
    np.copyto(advance, taken_back, where=~has_senders[:, None])  # nobody repays, so it stands
    mean += advance - taken_back
    return advance
