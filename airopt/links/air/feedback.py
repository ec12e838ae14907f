"""Error feedback: a device adds to its next messages what it knows was missed of this one.

With the fresh update f, the debt e and the effective gain γ, a device sends and then owes

    message = f + μ e,        next e = f + e − γ × message.

The share μ is 1, unless the policy limits what is repaid at once. Feedback turns the bias of weak
devices into a delay, and three rules keep that delay harmless.

- A debt is at most `LARGEST_DEBT` typical updates, and no more than the cell has senders. A message
  c times the size of an update brings c/K times as much noise as descent into the mean of K
  senders. So past c ≈ K, a step that suits the ideal link would climb. Where clients are
  sampled, the limit shrinks with their share, since a device then needs longer to repay.
- While a cell's `Trend` is unsteady, its residuals count as stale, and a device that is c updates
  behind owes c times its fresh update instead. That keeps its weight in the mean with no delay.
  Momentum oscillates, and a delay would feed that oscillation. So with momentum and few senders,
  residuals are always stale.
- A device that catches up delivers several updates at once, which a long step may not bear. So each
  growth of the updates halves the limit, and so does momentum with few senders.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from airopt.links.air.trend import Trend
from airopt.radio import Network

LARGEST_DEBT = 7.0  # typical updates, so that a device that is never heard piles up no more
FEW_SENDERS = 3  # in a cell, whose fades do not average out
_LEAST_SAMPLED_DEBT = 3.0  # however few of the clients are sampled
_LARGEST_GAIN = 1e3  # far past any debt's limit, and it keeps the stored residual finite
_TYPICAL_STD_DECAY = 0.5  # per round: updates that stop do not cancel what the residual still holds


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
    limit: np.ndarray  # the most updates that a device can be behind
    stale: np.ndarray  # (trials, cells) bool: debts are multiples of the fresh updates

    @classmethod
    def nothing(cls, shape: tuple[int, ...]) -> Self:
        """Return the debt of devices without error feedback."""
        zeros = np.zeros(shape)
        return cls(Mix(zeros, zeros), zeros, zeros, np.zeros((len(zeros), 1), bool))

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
    residuals: dict[int, np.ndarray] = field(default_factory=dict)  # (trials, devices, size)

    @classmethod
    def start(cls, trials: int, network: Network) -> Self:
        """Return the memory of devices that owe nothing."""
        return cls(*np.zeros((2, trials, network.n_devices)))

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
        self,
        network: Network,
        sending: np.ndarray,
        senders: np.ndarray,
        residual_std: np.ndarray,
        most_repaid: float,
        trend: Trend,
        has_momentum: np.ndarray,
    ) -> Debt:
        """Return what is owed now. A device at its limit repays `most_repaid` updates at once."""
        usual_limit = _largest_debt(network, np.maximum(senders, 1)).take(network.cell_of, axis=1)
        repaid = np.minimum(most_repaid / usual_limit, 1)
        swings_easily = has_momentum & (senders <= FEW_SENDERS)
        limit = usual_limit * (0.5 ** (trend.growths + swings_easily)).take(network.cell_of, axis=1)
        most_std = limit * self.typical_std
        is_over = residual_std > most_std
        kept = np.divide(most_std, residual_std, out=np.ones(limit.shape), where=is_over)
        stale = trend.unsteady | swings_easily
        by_count = stale.take(network.cell_of, axis=1) & sending
        behind = np.minimum(self.owed_updates, limit)
        return Debt(Mix(by_count * behind, ~by_count * kept), repaid, usual_limit, stale)

    def settle(
        self,
        network: Network,
        sending: np.ndarray,
        senders: np.ndarray,
        debt: Debt,
        fresh_std: np.ndarray,
        effective_gain: np.ndarray,
    ) -> None:
        """Note an upload. The arrays are (trials, devices), but `senders` counts by cell.

        A device knows its effective gain from its channel estimate, its power and the denoising
        factor. One that is not `sending` goes on owing what it did.
        """
        cell_of, decay = network.cell_of, np.where(senders, _TYPICAL_STD_DECAY, 1)
        cell_std = np.sqrt(network.sum_by_cell(fresh_std**2 * sending) / np.maximum(senders, 1))
        self.typical_std = np.maximum(
            np.maximum(fresh_std, cell_std.take(cell_of, axis=1)),
            decay.take(cell_of, axis=1) * self.typical_std,
        )
        behind = 1 + self.owed_updates - effective_gain * (1 + debt.repaid * self.owed_updates)
        np.copyto(self.owed_updates, np.maximum(np.minimum(behind, debt.limit), -1), where=sending)


def _largest_debt(network: Network, senders: np.ndarray) -> np.ndarray:
    """Return each cell's limit in updates, given its (trials, cells) number of senders."""
    in_time = LARGEST_DEBT * senders / network.cell_sizes
    return np.minimum(senders, np.maximum(in_time, _LEAST_SAMPLED_DEBT))
