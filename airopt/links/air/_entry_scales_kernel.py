"""The estimate behind `EntryScales`. Each received mean y gives the sample

    w_i = (y_i² − 0.6 × noise variance × a_i²) / mean(y²),

and v is a running mean of these. Differences between entries are shrunk by the share of them that
chance explains, as James and Stein do, so entries that are alike keep equal scales.

Taking off all of the noise would leave the smallest v near 0 and mostly error, and an entry whose
scale is too small takes much of the power. So a part of the noise stays in, and the exponent rises
from ½ to make up for it: a² is in proportion to v^¾.
"""

import math

import numpy as np

from airopt.core.compiled import kernel

Array = np.ndarray
_NOISE_REMOVED = 0.6
_SHRINKAGE = 1.2  # above 1, since chance in successive rounds is correlated
_FLOOR = 0.04  # of the mean of v: an entry that has been 0 so far may not stay so
_WEAKER, _STRONGER = 0.7, 1.2  # per upload; a harmful scale goes sooner than a useful one comes
_LEAST_STRENGTH = 0.05  # enough for the devices' reports to show when scales would help again


@kernel
def estimate(
    received: Array, scale: Array, noise_variance: Array, rate: float, square: Array,
    variance: Array,
) -> None:  # fmt: skip
    """Move each trial's `square`, and its `variance` by chance, toward a new sample by `rate`."""
    trials, size = received.shape
    for trial in range(trials):
        y, v, a = received[trial], square[trial], scale[trial]
        total = 0.0
        for i in range(size):
            total += np.float64(y[i]) ** 2
        if not 1e-290 < total < 1e290:  # nothing was heard, or the trial has diverged
            continue
        unit, noise = size / total, _NOISE_REMOVED * noise_variance[trial] * size / total
        fourth_powers = 0.0
        for i in range(size):
            sample = unit * np.float64(y[i]) ** 2
            fourth_powers += sample * sample
            v[i] += rate * (sample - noise * a[i] * a[i] - v[i])
        # The square of a Gaussian has a variance of ⅔ of its fourth moment.
        variance[trial] = (1 - rate) ** 2 * variance[trial] + rate**2 * fourth_powers / (1.5 * size)


@kernel
def adjust_strength(scale: Array, cost: Array, strength: Array) -> None:
    """Weaken the scales that saved less than half of what they should.

    Scales that bear no relation to the entries cost k = mean(1/a²) ≥ 1 times the energy. To first
    order, the best ones cost 1/k.
    """
    trials, size = scale.shape
    for trial in range(trials):
        total = 0.0
        for i in range(size):
            total += 1 / (scale[trial, i] * scale[trial, i])
        if total > size * (1 + 1e-6):  # equal scales tell nothing
            factor = _WEAKER if cost[trial] * math.sqrt(total / size) > 1 else _STRONGER
            strength[trial] = min(max(factor * strength[trial], _LEAST_STRENGTH), 1)


@kernel
def set_scales(square: Array, variance: Array, strength: Array, scale: Array) -> None:
    """Set each trial's `scale` from its estimate."""
    trials, size = scale.shape
    for trial in range(trials):
        v, a = square[trial], scale[trial]
        total = squares = 0.0
        for i in range(size):
            total += v[i]
            squares += v[i] * v[i]
        mean = total / size
        spread, by_chance = squares / size - mean * mean, _SHRINKAGE * variance[trial]
        if not (spread > by_chance and mean > 0):
            for i in range(size):
                a[i] = 1.0
            continue
        slope, total = strength[trial] * (1 - by_chance / spread) / mean, 0.0
        for i in range(size):
            relative = a.dtype.type(max(1 + slope * (v[i] - mean), 0) + _FLOOR)
            fourth_root = math.sqrt(math.sqrt(relative))
            a[i] = fourth_root * math.sqrt(fourth_root)
            total += a[i] * a[i]
        unit = a.dtype.type(math.sqrt(size / total))
        for i in range(size):
            a[i] *= unit
