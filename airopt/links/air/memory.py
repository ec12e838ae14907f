"""What devices and APs keep from one upload of a stream to its next."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from airopt.links.air import advance, spreading
from airopt.links.air.control_variates import ControlVariates, Delivery
from airopt.links.air.entry_scales import EntryScales
from airopt.links.air.feedback import FEW_SENDERS, Feedback
from airopt.links.air.messages import Gains, Messages
from airopt.links.air.restart import Restart
from airopt.links.air.scheme import Scheme
from airopt.links.air.trend import Trend
from airopt.power.tolerances import TINY
from airopt.radio import Network

Means = dict[int, np.ndarray]  # (trials, size), by cell


@dataclass
class Memory:
    """The memory of a batch of trials. The dicts are by cell, and fill as the cells send."""

    feedback: Feedback
    trend: Trend
    entry_scales: dict[int, EntryScales] = field(default_factory=dict)
    control_variates: dict[int, ControlVariates] = field(default_factory=dict)
    advances: Means = field(default_factory=dict)  # what each AP takes back in its next upload
    restarts: dict[int, Restart] = field(default_factory=dict)

    @classmethod
    def start(cls, trials: int, network: Network) -> Self:
        """Return the memory before the first upload."""
        return cls(Feedback.start(trials, network), Trend.start(trials, network.n_cells))

    def update(
        self, network: Network, scheme: Scheme, messages: Messages, gains: Gains, means: Means
    ) -> None:
        """Learn from an upload's received `means`, and damp those under momentum in place."""
        if scheme.scales_entries:
            self._learn_scales(network, messages, gains, means)
        means = {cell: x for cell, x in means.items() if messages.cells[cell].residual.size}
        if not means:  # the rest goes with error feedback
            return
        gain = gains.known_gain.sum(axis=2) / gains.known_gain.shape[2]
        if scheme.control_variates:
            self._learn_control_variates(network, messages, gain, means)
        cell_gain = network.sum_by_cell(np.minimum(gain, 1) * messages.with_feedback)
        cell_gain /= np.maximum(messages.senders, 1)
        self.feedback.residuals |= {cell: messages.cells[cell].residual for cell in means}
        self._settle(network, messages, gain, cell_gain)
        if messages.momentum.max() >= advance.LEAST_MOMENTUM:
            self._damp(network, messages, gains, cell_gain, means)

    def _learn_scales(
        self, network: Network, messages: Messages, gains: Gains, means: Means
    ) -> None:
        unscaled = np.maximum(network.sum_by_cell(messages.corrected_std**2), TINY)
        cost = network.sum_by_cell(messages.fresh_std**2) / unscaled
        for cell, mean in means.items():
            if not messages.cells[cell].scale.size:
                self.entry_scales[cell] = EntryScales.equal(mean)
            shares = spreading.place_shares(gains.noise_std.shape[2], mean.shape[1])
            noise_variance = gains.noise_std[:, cell] ** 2 @ shares
            self.entry_scales[cell].learn(mean, noise_variance, cost[:, cell].copy())

    def _learn_control_variates(
        self, network: Network, messages: Messages, gain: np.ndarray, means: Means
    ) -> None:
        delivery = Delivery(
            sending=messages.with_feedback,
            unsteady=self.trend.unsteady.take(network.cell_of, axis=1),
            updates_sent=1 + messages.debt.repaid * self.feedback.owed_updates,
            effective_gain=gain,
            corrected_std=messages.corrected_std,
            fresh_std=messages.fresh_std,
            std=messages.std,
        )
        for cell, mean in means.items():
            updates = messages.cells[cell].updates
            if cell not in self.control_variates:
                self.control_variates[cell] = ControlVariates.zero(updates)
            self.control_variates[cell].learn(
                mean.astype(updates.dtype, copy=False),
                delivery,
                network.members[cell],
                messages.kept[cell],
            )

    def _settle(
        self, network: Network, messages: Messages, gain: np.ndarray, cell_gain: np.ndarray
    ) -> None:
        """Note what the devices now owe, and the trend of their updates."""
        sending = messages.with_feedback
        self.feedback.settle(
            network, sending, messages.senders, messages.debt, messages.fresh_std, gain
        )
        senders = np.maximum(messages.senders, 1)
        square = network.sum_by_cell(messages.update_std**2 * sending) / senders
        may_oscillate = messages.may_have_momentum | (senders <= FEW_SENDERS)
        self.trend.watch(np.sqrt(square), senders, cell_gain, may_oscillate)

    def _damp(
        self,
        network: Network,
        messages: Messages,
        gains: Gains,
        cell_gain: np.ndarray,
        means: Means,
    ) -> None:
        rounds = advance.rounds_ahead(network, messages, gains, self.feedback.owed_updates)
        for cell, mean in means.items():
            momentum, senders = float(messages.momentum[cell]), messages.senders[:, cell]
            if momentum < advance.LEAST_MOMENTUM:
                continue
            last = self.advances.get(cell)
            self.advances[cell] = advance.apply(mean, rounds[:, cell], last, senders > 0)
            if cell not in self.restarts:
                self.restarts[cell] = Restart.at_rest(mean)
            self.restarts[cell].apply(mean, momentum, senders, cell_gain[:, cell])
