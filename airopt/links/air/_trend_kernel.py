"""The rules of `Trend`. Among K senders, chance explains a change by a factor of 1 + 1.2/√K."""

import math

import numpy as np

from airopt.core.compiled import kernel
from airopt.links.air.trend import Trend

Array = np.ndarray
_CHANCE_CHANGE = 1.2  # what the noise of small batches can add to the size of one sender's updates
_RECENT_RATE = 0.3  # per round: among ten senders, a lasting fall of 10% a round then shows as fast
_GROWN_ROUNDS = 100  # several periods of momentum's oscillation, whose low points are no recovery
_LEAST_RISE = 1.01  # more than the channel's noise adds under a short step
_JITTERS_BY_CHANCE = 3.5  # about the range of the smoothed size over a few hundred rounds
_LEAST_JITTER_RATE = 0.05  # per upload


@kernel
def watch(trend: Trend, std: Array, senders: Array, cell_gain: Array, may_oscillate: Array) -> None:
    """Update `trend` in place. A `std` of 0 means that nothing was sent."""
    for at in np.ndindex(*std.shape):
        last = trend.smoothed_std[at] or std[at]
        size = trend.smoothed_std[at] = (last + std[at]) / 2 if std[at] > 0 else last
        chance = 1 + _CHANCE_CHANGE / math.sqrt(senders[at])

        if std[at] > 0:
            if trend.uploads[at]:
                rate = max(1 / float(trend.uploads[at]), _LEAST_JITTER_RATE)
                change = abs(std[at] - trend.last_std[at]) / size
                trend.jitter[at] += rate * (change - trend.jitter[at])
            trend.last_std[at] = std[at]
            trend.uploads[at] += 1
        least_rise = _LEAST_RISE + _JITTERS_BY_CHANCE * trend.jitter[at]
        trend.has_risen[at] |= size > least_rise * trend.lowest_std[at]

        trend.grown_rounds[at] -= 1
        if size > chance * trend.lowest_std[at]:
            trend.growths[at] += 1
            trend.grown_rounds[at] = _GROWN_ROUNDS if may_oscillate[at] else 1
            trend.lowest_std[at] = size
        elif 0 < size < trend.lowest_std[at]:
            trend.lowest_std[at] = size
        if trend.grown_rounds[at] <= 0:
            trend.growths[at] = 0

        recent = trend.recent_std[at] or size
        trend.recent_std[at] = recent + _RECENT_RATE * (size - recent)
        trend.unsteady[at] = chance * size < recent or trend.growths[at] > 0
        trend.steady_rounds[at] += max(cell_gain[at], 0)
        if trend.unsteady[at]:
            trend.steady_rounds[at] = 0
