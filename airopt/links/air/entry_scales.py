"""Shares a message's power among its entries, where some are much larger than others.

A device sends entry i divided by a_i, and the AP multiplies what it receives by a_i. The noise in
the entry grows with a_i², and the power that the entry takes falls with it. For entries of mean
square v_i, the total noise at a given power is least when a_i² is in proportion to √v_i. It is then
mean(√v)² / mean(v) of what equal scales give: half or less for a softmax on images.

The AP estimates v from the means that it has received. Devices learn those means from the models
that it broadcasts, so the scales need no side channel. But a mean need not look like its terms. So
devices report their updates' sizes both with and without the scales, and scales that save too
little power are brought nearer to 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from airopt.core.lazy import LazyModule

_kernel = LazyModule("airopt.links.air._entry_scales_kernel")
_LEAST_RATE = 0.025  # per upload: the estimate forgets over about 40 of them


@dataclass
class EntryScales:
    """What one cell knows of the sizes of its messages' entries, in each trial."""

    scale: np.ndarray  # (trials, size): a, whose squares have a mean of 1
    square: np.ndarray  # (trials, size): the running estimate of v, as a share of what is received
    variance: np.ndarray  # (trials,): of an entry of that estimate, by chance
    strength: np.ndarray  # (trials,): the share of the differences in v that the scales follow
    uploads: int = 0

    @classmethod
    def equal(cls, like: np.ndarray) -> Self:
        """Return the scales of a cell that has not yet received this (trials, size) mean."""
        return cls(np.ones_like(like), np.zeros_like(like), np.zeros(len(like)), np.ones(len(like)))

    def learn(self, received: np.ndarray, noise_variance: np.ndarray, cost: np.ndarray) -> None:
        """Set the next scales from a (trials, size) mean.

        It came with this noise at a = 1, and the scales multiplied its terms' energy by `cost`.
        """
        self.uploads += 1
        rate = max(1 / self.uploads, _LEAST_RATE)
        _kernel.adjust_strength(self.scale, cost, self.strength)
        _kernel.estimate(received, self.scale, noise_variance, rate, self.square, self.variance)
        _kernel.set_scales(self.square, self.variance, self.strength, self.scale)
