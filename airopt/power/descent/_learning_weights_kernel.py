"""The weights of `LearningAware`, from what a round knows of one cell.

The cell has K senders, whose messages are c times as large as their fresh updates. With the weight
β on the noise, they bring about c/(βK) times as much noise energy as descent into the mean. A step
η at the curvature λ then lowers the loss on average only while ηλ < 2βK/c, and is best at half of
that. So β is at least s c/K, where the margin s is the largest ηλ that the link allows for.

At a low SNR, T rounds of d entries descend by about √(2 T d SNR) times what chance moves the loss,
whatever β is. A cell for which that is small can only gamble, and stays silent.
"""

import math
from typing import NamedTuple

import numpy as np

from airopt.core.compiled import inner, kernel
from airopt.power.tolerances import TINY

Array = np.ndarray
_MOST_OWED = 8.0  # usual updates in a message: a cell whose updates stop must not outweigh the rest
_BACKLOG = 1.5  # updates in a message: enough to wait for good fades, and little delay
_STEEPNESS = 6  # of the noise's weight in the backlog, which then stays near that size
_ROUNDS_PER_REACH = 4.0  # long enough for a step that is too long to show
_MOST_REACH = 12.0  # noise with a weight of 1/12 is at most √3 times the size of the messages
_LEAST_STEADY_WEIGHT = 0.55  # so that a cell that earns its reach very slowly still moves
_MARGIN_PER_GROWTH = 3.0  # not all at once, since a network's updates may grow once by themselves
_MOST_MARGIN = 8.0
_PRIORITY_PER_GROWTH = 4.0  # cells that take turns deliver in bursts, which a long step cannot bear
_MOST_PRIORITY = 256.0

_MOMENTUM_MARGIN = 1.4  # over 1 − b, since momentum b makes a step count that many times
_ENOUGH_SENDERS = 11.0  # with these, the AP's advance damps the noise without a margin
_ENOUGH_SNR = 0.008  # unless the cell's SNR is below this
_ROUNDS_TO_RISE = 0.007  # at a gain of 1: by then a long step has let the updates rise
_ROUNDS_PER_JITTER = 0.7  # a rise takes longer to show where batches are noisy

_LEAST_RECOVERED = 7e-4  # of a cell's signal: with less, its model wanders more than it learns
_LEAST_SNR_SUM = 0.0075  # the mean SNR times the entries
_FEWEST_ENTRIES = 20.0  # a smaller model counts as this large, or it would seldom be heard
_MANY_SENDERS = 10.0  # fewer, with a small model, stake more on chance: both limits rise
_MOST_STAKE = 4.0


class CellSums(NamedTuple):
    """Sums over each cell's devices, (draws, cells). Most are named after fields of `Round`."""

    devices: Array
    senders: Array
    fresh_energy: Array
    message_energy: Array
    amplitude: Array  # Σ υ √(mean SNR)
    entries: Array
    steady_rounds: Array
    growths: Array
    jitter: Array
    has_risen: Array
    momentum: Array


class Weights(NamedTuple):
    """The terms of each cell in the objective, (draws, cells)."""

    cell: Array  # in proportion to π/V
    patience: Array  # ρ
    noise: Array  # β
    least_recovered: Array  # the share of its signal below which the cell stays silent


@inner
def _margin(devices: float, entries: float, growths: float) -> float:
    """Return s: up to 2 where few devices or entries average little out, and more after growths."""
    most = min(1 + entries, _MOST_MARGIN)  # few entries often grow by chance
    averaged = max(min(entries, 2 * devices**2), 1)
    return max(min(_MARGIN_PER_GROWTH * growths, most), 1 + 1 / averaged)


@inner
def _momentum_margin(momentum: float, senders: float, snr: float) -> float:
    """Return s under momentum, for a step that may be as long as the ideal link allows."""
    few_senders = (_ENOUGH_SENDERS - senders) / (_ENOUGH_SENDERS - 1)
    low_snr = (_ENOUGH_SNR / max(snr, _ENOUGH_SNR)) ** 2
    return _MOMENTUM_MARGIN / (1 - momentum) * max(few_senders, low_snr)


@inner
def _doubt(steady_rounds: float, jitter: float) -> float:
    """Return the share of that margin that stays, for updates that have not yet risen."""
    return 1 / (1 + steady_rounds / (_ROUNDS_TO_RISE + _ROUNDS_PER_JITTER * jitter))


@inner
def _least_recovered(senders: float, snr: float, entries: float) -> float:
    entries = max(entries, _FEWEST_ENTRIES)
    stake = min(max(_MANY_SENDERS * _FEWEST_ENTRIES / (senders * entries), 1), _MOST_STAKE)
    return stake * _LEAST_RECOVERED if snr * entries > stake * _LEAST_SNR_SUM else math.inf


@kernel
def fill(sums: CellSums, out: Weights) -> None:
    """Set the weights of every cell."""
    for at in np.ndindex(*sums.devices.shape):
        devices, senders = float(sums.devices[at]), max(float(sums.senders[at]), 1)
        entries = float(sums.entries[at]) / devices
        steady_rounds = float(sums.steady_rounds[at]) / devices
        whole = float(sums.message_energy[at])
        energy = max(float(sums.fresh_energy[at]), whole / _MOST_OWED**2, TINY)
        backlog = math.sqrt(max(whole / energy, 1))
        snr = (float(sums.amplitude[at]) / math.sqrt(max(whole, TINY))) ** 2  # of the sum

        growths = float(sums.growths[at]) / devices
        margin = _margin(devices, entries, growths)
        momentum = float(sums.momentum[at]) / devices
        if momentum:
            doubt = _doubt(steady_rounds, float(sums.jitter[at]) / devices)
            margin = max(
                margin,
                _momentum_margin(momentum, senders, snr) * (1 if sums.has_risen[at] else doubt),
            )
        reach = min(1 + steady_rounds / _ROUNDS_PER_REACH, senders, _MOST_REACH)
        # Among few senders a slow growth passes for chance, so their margin stays.
        safe = margin * backlog / senders / min(reach, max(senders - 2, 1))
        least = (_LEAST_STEADY_WEIGHT if steady_rounds > 0 else 1) / reach
        wanted = min((_BACKLOG / backlog) ** _STEEPNESS, reach)

        out.cell[at] = min(_PRIORITY_PER_GROWTH**growths / _MOST_PRIORITY, 1) / energy
        out.patience[at] = max(wanted, 1)
        out.noise[at] = max(wanted, safe, least, 1 / _MOST_REACH)
        out.least_recovered[at] = _least_recovered(senders, snr, entries)
