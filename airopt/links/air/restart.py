"""Under momentum, an AP whose few senders drop away stops its model.

Cells that interfere strongly take turns. Momentum b would carry a model on through a silence, for
1/(1 − b) steps and with nothing to correct it. So when the cell's gain collapses, its AP restarts
the momentum. It knows the velocity v, since that is made of its own results:

    result = y − b v,        so that the next velocity, b v + result, is y.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from airopt.links.air.feedback import FEW_SENDERS

_COLLAPSE = 0.5  # of the last effective gain
_LEAST_GAIN = 0.5  # below it the means are mostly noise, which a restart would keep from cancelling


@dataclass
class Restart:
    """What one AP knows of its optimiser, in each trial."""

    velocity: np.ndarray  # (trials, size): v
    last_gain: np.ndarray  # (trials,): its senders' mean effective gain

    @classmethod
    def at_rest(cls, like: np.ndarray) -> Self:
        """Return the state of an optimiser that has not yet had such a (trials, size) mean."""
        return cls(np.zeros_like(like), np.zeros(len(like)))

    def apply(
        self, mean: np.ndarray, momentum: float, senders: np.ndarray, gain: np.ndarray
    ) -> None:
        """Take the velocity off `mean`, in the trials whose (trials,) `gain` has collapsed."""
        has_collapsed = (gain < _COLLAPSE * self.last_gain) & (self.last_gain > _LEAST_GAIN)
        self.velocity *= momentum
        stops = has_collapsed & (senders > 0) & (senders <= FEW_SENDERS)
        np.subtract(mean, self.velocity, out=mean, where=stops[:, None])
        self.velocity += mean
        self.last_gain = np.where(senders, gain, self.last_gain)
