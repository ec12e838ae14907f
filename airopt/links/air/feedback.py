"""Error feedback: a device adds to its next messages what it knows was missed of this one.

With the fresh update f, the debt e and the effective gain γ, a device sends and then owes

    message = f + μ e,        next e = f + e − γ × message.

The share μ is 1, unless the policy limits what is repaid at once. Feedback turns the bias of weak
devices into a delay, and three rules keep that delay harmless.

- A debt is at most `LARGEST_DEBT` typical updates, and no more than the cell has senders. A message
  c times the size of an update brings c/K times as much noise as descent into the mean of K
  senders. So past c ≈ K, a step that suits the ideal link would climb. Where clients are
  sampled, the limit shrinks with their share, since a device then needs longer to repay.
- While a cell's updates fall fast, and for a while after they grow, its residuals count as stale,
  and a device that is c updates behind owes c times its fresh update instead. That keeps its weight
  in the mean with no delay. Momentum oscillates, and a delay would feed that oscillation. Where
  there is known to be no momentum, a growth counts for one round only.
- Otherwise, an AP whose optimiser has momentum makes up for the delay. If its devices are τ updates
  behind on average, it advances τ times the mean y, and takes that back in the next upload:

      result = y + τ y − (the last τ y).
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from airopt.radio import Network

LARGEST_DEBT = 7.0  # typical updates, so that a device that is never heard piles up no more
_LEAST_SAMPLED_DEBT = 3.0  # however few of the clients are sampled
_ADVANCE_PER_SENDER = 1 / 3  # updates, for each sender after the first: it multiplies the noise too
_MOST_ADVANCE = 3.0
_LARGEST_GAIN = 1e3  # far past any debt's limit, and it keeps the stored residual finite
_TYPICAL_STD_DECAY = 0.5  # per round: updates that stop do not cancel what the residual still holds
_CHANCE_CHANGE = 1.2  # what the noise of small batches can add to the size of one sender's updates
_RECENT_RATE = 0.3  # per round: among ten senders, a lasting fall of 10% a round then shows as fast
_GROWN_ROUNDS = 100  # several periods of momentum's oscillation, whose low points are no recovery
_GROWN_SHARE = 0.5  # of the largest debt that is then kept: momentum amplifies its noise too


class Mix(NamedTuple):
    """`fresh` × each device's fresh update + `residual` × the residual that it has stored."""

    fresh: np.ndarray
    residual: np.ndarray

    def of(self, devices: np.ndarray) -> Self:
        """Return the part of these devices."""
        return type(self)(self.fresh.take(devices, axis=1), self.residual.take(devices, axis=1))


class Debt(NamedTuple):
    """What the devices owe at the start of an upload. The arrays are (trials, devices)."""

    owed: Mix  # e
    repaid: np.ndarray  # μ

    @property
    def message(self) -> Mix:
        """f + μ e."""
        return Mix(1 + self.repaid * self.owed.fresh, self.repaid * self.owed.residual)

    def left(self, effective_gain: np.ndarray) -> Mix:
        """Return f + e − γ × message. The gains and the result have a last axis of subcarriers."""
        (fresh, residual), sent = self.owed, self.message
        effective_gain = np.minimum(effective_gain, _LARGEST_GAIN)
        return Mix(
            (1 + fresh)[..., None] - effective_gain * sent.fresh[..., None],
            residual[..., None] - effective_gain * sent.residual[..., None],
        )


@dataclass
class Feedback:
    """What the devices of a batch of trials keep from one upload of a stream to its next."""

    typical_std: np.ndarray  # (trials, devices): the usual size of a fresh update
    owed_updates: np.ndarray  # (trials, devices): how many of its updates each device is behind
    smoothed_std: np.ndarray  # (trials, cells): the size of the cell's last few updates
    lowest_std: np.ndarray  # (trials, cells): the least of that, since it last grew
    recent_std: np.ndarray  # (trials, cells): a slower average of that size
    stale: np.ndarray  # (trials, cells) bool: that size falls fast, or has lately grown
    grown_rounds: np.ndarray  # (trials, cells): for how much longer a growth counts
    growths: np.ndarray  # (trials, cells): as in `power.Round`
    steady_rounds: np.ndarray  # (trials, cells): as in `power.Round`
    delay: np.ndarray  # (trials, cells): τ, within its limits; 0 while the residuals are stale
    advances: dict[int, np.ndarray] = field(default_factory=dict)  # (trials, size): the last τ y
    residuals: dict[int, np.ndarray] = field(default_factory=dict)  # (trials, devices, size)

    @classmethod
    def start(cls, trials: int, network: Network) -> Self:
        """Return the memory of devices that owe nothing."""
        by_device, by_cell = (trials, network.n_devices), (trials, network.n_cells)
        return cls(
            typical_std=np.zeros(by_device),
            owed_updates=np.zeros(by_device),
            smoothed_std=np.zeros(by_cell),
            lowest_std=np.full(by_cell, np.inf),
            recent_std=np.zeros(by_cell),
            stale=np.zeros(by_cell, bool),
            grown_rounds=np.zeros(by_cell, int),
            growths=np.zeros(by_cell, int),
            steady_rounds=np.zeros(by_cell),
            delay=np.zeros(by_cell),
        )

    def residual(self, cell: int, updates: np.ndarray) -> np.ndarray:
        """Return what a cell's devices have stored, in the shape and type of these updates."""
        kept = self.residuals.get(cell)
        if kept is None:
            return np.zeros(updates.shape, updates.dtype)
        if kept.shape != updates.shape:
            raise ValueError(
                f"Cell {cell}'s updates changed size, from {kept.shape[2]} to {updates.shape[2]}, "
                "and error feedback still holds the old ones. Call reset()."
            )
        return kept.astype(updates.dtype, copy=False)

    def debt(
        self, network: Network, sending: np.ndarray, residual_std: np.ndarray, most_repaid: float
    ) -> Debt:
        """Return what is owed now. A device at its limit repays `most_repaid` updates at once."""
        limit = _largest_debt(network, np.maximum(network.sum_by_cell(sending), 1))
        repaid = np.minimum(most_repaid / limit, 1)
        limit *= np.where(self.growths > 0, _GROWN_SHARE, 1)
        limit = limit.take(network.cell_of, axis=1)
        most_std = limit * self.typical_std
        is_over = residual_std > most_std
        kept = np.divide(most_std, residual_std, out=np.ones(limit.shape), where=is_over)
        stale = self.stale.take(network.cell_of, axis=1) & sending
        behind = np.minimum(self.owed_updates, limit)
        return Debt(Mix(stale * behind, ~stale * kept), repaid.take(network.cell_of, axis=1))

    def settle(
        self,
        network: Network,
        sending: np.ndarray,
        debt: Debt,
        fresh_std: np.ndarray,
        update_std: np.ndarray,
        effective_gain: np.ndarray,
        may_oscillate: np.ndarray,
    ) -> None:
        """Note an upload. The arrays are (trials, devices), but `may_oscillate` is (cells,).

        `fresh_std` is the size of an update as it is sent, and `update_std` before its entries are
        scaled. A device knows its effective gain from its channel estimate, its power and the
        denoising factor. One that is not `sending` goes on owing what it did.
        """
        cell_of, count = network.cell_of, network.sum_by_cell(sending)
        senders, decay = np.maximum(count, 1), np.where(count > 0, _TYPICAL_STD_DECAY, 1)
        by_device = np.stack([fresh_std**2, update_std**2, np.minimum(effective_gain, 1)])
        fresh_square, update_square, mean_gain = network.sum_by_cell(by_device * sending) / senders
        self.typical_std = np.maximum(
            np.maximum(fresh_std, np.sqrt(fresh_square).take(cell_of, axis=1)),
            decay.take(cell_of, axis=1) * self.typical_std,
        )
        behind = 1 + self.owed_updates - effective_gain * (1 + debt.repaid * self.owed_updates)
        limit = _largest_debt(network, senders).take(cell_of, axis=1)
        np.copyto(self.owed_updates, np.maximum(np.minimum(behind, limit), -1), where=sending)
        self._watch_trend(
            np.sqrt(update_square), senders, np.where(may_oscillate, _GROWN_ROUNDS, 1)
        )
        self.steady_rounds = np.where(self.stale, 0, self.steady_rounds + np.maximum(mean_gain, 0))
        delay = (
            np.maximum(network.sum_by_cell(self.owed_updates * sending) / senders, 0) * ~self.stale
        )
        self.delay = np.minimum(
            delay, np.minimum(_ADVANCE_PER_SENDER * (senders - 1), _MOST_ADVANCE)
        )

    def advance(self, cell: int, mean: np.ndarray, has_senders: np.ndarray) -> None:
        """Add to a cell's (trials, size) mean what its devices still owe, as the AP foresees it."""
        last = self.advances.get(cell, mean.dtype.type(0))
        advance = mean * self.delay[:, cell, None].astype(mean.dtype)
        np.copyto(advance, last, where=~has_senders[:, None])  # nobody repays, so it stands
        mean += advance - last
        self.advances[cell] = advance

    def _watch_trend(self, cell_std: np.ndarray, senders: np.ndarray, rounds: np.ndarray) -> None:
        """Note where the updates fall by more than chance, or grow, which counts for `rounds`."""
        last = np.where(self.smoothed_std > 0, self.smoothed_std, cell_std)
        size = self.smoothed_std = np.where(cell_std > 0, (last + cell_std) / 2, last)
        chance = 1 + _CHANCE_CHANGE / np.sqrt(senders)
        grown = size > chance * self.lowest_std
        is_lower = (size > 0) & (size < self.lowest_std)
        self.lowest_std = np.where(grown | is_lower, size, self.lowest_std)
        self.grown_rounds = np.where(grown, rounds, self.grown_rounds - 1)
        self.growths = (self.growths + grown) * (self.grown_rounds > 0)

        recent = np.where(self.recent_std > 0, self.recent_std, size)
        self.stale = (chance * size < recent) | (self.growths > 0)
        self.recent_std = recent + _RECENT_RATE * (size - recent)


def _largest_debt(network: Network, senders: np.ndarray) -> np.ndarray:
    """Return each cell's limit in updates, given its (trials, cells) number of senders."""
    in_time = LARGEST_DEBT * senders / network.cell_sizes
    return np.minimum(senders, np.maximum(in_time, _LEAST_SAMPLED_DEBT))
