"""Regularised inversion at given prices of power, and the prices that meet average budgets.

A state is a (3, devices) array: `amplitude`, `own_error` and `signal` of `Normalised`.
"""

import math
from typing import NamedTuple

import numpy as np

from airopt.core.compiled import inner, kernel

_MOST_STEPS = 5000
_MOST_AT_ONCE = 50.0  # without a cap, a fade deeper than any fitted on could cost without bound


class Grouping(NamedTuple):
    """Which devices form each cell."""

    cell_of: np.ndarray
    order: np.ndarray  # the devices, cell by cell
    sizes: np.ndarray


@inner
def _reply(state: np.ndarray, price: np.ndarray, cells: Grouping, spent: np.ndarray) -> None:
    """Write each device's x², which minimises its cell's error plus Σ price x².

    With q = u² and g = a² + r, q solves Σ price (a s)² / (q g + price)² = 1, or is 0. The sum's
    inverse root is concave in q, so Newton's method rises to the answer from 0.
    """
    first, order = 0, cells.order
    for size in cells.sizes:
        square = 0.0
        for _ in range(100):
            total = slope = 0.0
            for i in range(first, first + size):
                k = order[i]
                gain = state[0, k] ** 2 + state[1, k]
                inverse = 1 / (square * gain + price[k])
                spent[k] = (state[0, k] * state[2, k] * inverse) ** 2
                total += price[k] * spent[k]
                slope += price[k] * spent[k] * gain * inverse
            if not total > 1 + 1e-11:
                break
            square += total * (math.sqrt(total) - 1) / slope
        for i in range(first, first + size):
            spent[order[i]] = min(spent[order[i]] * square, _MOST_AT_ONCE)
        first += size


@kernel
def spend(
    start: int,
    stop: int,
    states: np.ndarray,
    prices: np.ndarray,
    cells: Grouping,
    spent: np.ndarray,
) -> None:
    for draw in range(start, stop):
        _reply(states[draw], prices[draw], cells, spent[draw])


@kernel
def fit(
    start: int,
    stop: int,
    means: np.ndarray,
    fading: np.ndarray,
    cells: Grouping,
    tolerance: float,
    prices: np.ndarray,
    converged: np.ndarray,
) -> None:
    """Fit each draw's prices over the states `means[draw] * fading[i]`, by dual ascent.

    Each logarithm of a price has its own step, which grows until its direction turns.
    """
    cell_of, devices = cells.cell_of, len(cells.cell_of)
    state, spent, mean = np.empty((3, devices)), np.empty(devices), np.empty(devices)
    rate, before, worth = np.empty(devices), np.empty(devices), np.empty(len(cells.sizes))
    for draw in range(start, stop):
        price = prices[draw]
        price[:], rate[:], before[:] = 1e-3, 1.0, 0.0
        for _ in range(_MOST_STEPS):
            mean[:], worth[:] = 0.0, 0.0
            for i in range(len(fading)):
                for row in range(3):
                    for k in range(devices):
                        state[row, k] = means[draw, row, k] * fading[i, row, k]
                _reply(state, price, cells, spent)
                for k in range(devices):
                    mean[k] += spent[k] / len(fading)
            for k in range(devices):
                worth[cell_of[k]] += price[k] * mean[k]
            converged[draw] = True
            for k in range(devices):
                wasted = price[k] * (1 - mean[k]) > tolerance * worth[cell_of[k]] + 1e-39
                if mean[k] > 1 + tolerance or wasted:
                    converged[draw] = False
            if converged[draw]:
                break
            for k in range(devices):
                excess = max(-1.0, min(math.log(mean[k]), 1.0))
                rate[k] = rate[k] * 0.5 if excess * before[k] < 0 else min(rate[k] * 1.2, 1e3)
                price[k] *= math.exp(max(-2.0, min(rate[k] * excess, 2.0)))
                price[k], before[k] = max(price[k], 1e-12 * worth[cell_of[k]], 1e-40), excess
