"""Eqs. (5)-(11) of the multi-cell paper: one upload of all cells' over-the-air aggregation.

An upload has five steps:

1. `measuring.measure`: each device finds the size υ of its message, eqs. (5) and (6).
2. `Uplink._allocate`: the policy sets powers p, phases and denoising factors θ.
3. `Uplink._gains`: those and the true channels give each message's gain to each receiver.
4. `Uplink._receive`: the messages add up with the noise, and form the means, eqs. (7)-(11).
5. `Memory.update`: devices and APs note what the default scheme needs for the next upload.

With subcarriers, each entry crosses the one that `spreading` gives its place in the message.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from airopt import power
from airopt.core.lazy import LazyModule
from airopt.core.streams import Streams
from airopt.links.air import spreading
from airopt.links.air.measuring import measure
from airopt.links.air.memory import Memory
from airopt.links.air.messages import Cell, Gains, Messages, Updates
from airopt.links.air.scheme import Scheme, with_unbiased_denoise
from airopt.links.air.sign_codes import cancelling_signs
from airopt.radio import Channels, Network

_kernel = LazyModule("airopt.links.air._kernel")


class Aggregate(NamedTuple):
    """What one cell's receiver recovers in each trial, and at what cost."""

    mean: np.ndarray  # (trials, size)
    predicted_mse: np.ndarray
    realised_mse: np.ndarray
    bias_mse: np.ndarray
    power_w: np.ndarray  # (trials, devices), over the whole band: 0 for a device that sent nothing
    side_channel_numbers: np.ndarray


class _Received(NamedTuple):
    """One cell's mean, without what goes by side channel."""

    mean: np.ndarray  # (trials, size)
    exact: np.ndarray  # (trials, size): what a perfect channel would give
    bias_mse: np.ndarray  # (trials,): the error that the cell's own devices cause


class Uplink:
    """One stream of uploads over a network, for a batch of trials.

    An algorithm with two uploads a round has two of these, each with its own `MEMORY`. They share
    one `controller`, and so one state of the policy and one account of energy. Channels may lack
    the trial axis when there is one trial; the allocation then lacks it too.

    Attributes
    ----------
    allocation : Allocation
        That of the last upload.
    """

    MEMORY = ("memory", "interference", "uploads")  # what uploads change

    def __init__(
        self, network: Network, scheme: Scheme, controller: power.Controller, noise: Streams
    ) -> None:
        self._network, self._scheme, self.controller = network, scheme, controller
        self._sizes = network.cell_sizes
        self._places = network.subcarriers or 1
        self.noise = [noise.keyed(cell) for cell in range(network.n_cells)]
        self.memory = Memory.start(len(noise), network)
        self.interference = np.zeros((len(noise), self._places, *network.membership.shape))
        self.uploads = 0
        self.allocation: Any = None

    def aggregate(
        self,
        updates: Mapping[int, Updates],
        channels: Channels,
        round: int,
        gap_weight: ArrayLike = 1.0,
        refuse: Callable[[int, int], None] | None = None,
    ) -> dict[int, Aggregate]:
        """Return the estimate of each cell that has `updates`; the others are silent.

        A device whose update is not finite stays silent and makes its own cell's result NaN,
        unless `refuse(cell, device)` raises first. An upload that raises changes no memory.
        """
        messages = measure(self._network, self._scheme, updates, self.memory)
        if refuse is not None and messages.unusable.any():
            device = messages.unusable.any(axis=0).argmax()
            cell = self._network.cell_of[device]
            refuse(cell, int(np.searchsorted(self._network.members[cell], device)))
        problem = self._allocate(messages, channels, round, gap_weight)
        gains = self._gains(problem, channels, messages)
        self.uploads += 1
        received = self._receive(messages, gains)
        means = {cell: x.mean for cell, x in received.items()}
        self.memory.update(self._network, self._scheme, messages, gains, means)
        return self._results(messages, gains, received)

    def _allocate(
        self, messages: Messages, channels: Channels, round: int, gap_weight: ArrayLike
    ) -> power.Problem:
        """Ask the policy for this upload's `allocation`, and return the problem that it answers."""
        network, std = self._network, messages.std
        lengths = np.zeros((len(std), network.n_cells), int)
        for cell, x in messages.cells.items():
            lengths[:, cell] = x.updates.shape[2]
        entries = lengths.take(network.cell_of, axis=1)
        weighted_norm = np.sqrt(entries * (messages.update_std**2 + messages.mean**2))
        norm = weighted_norm / np.where(messages.weight != 0, abs(messages.weight), 1)
        share = messages.weight / self._sizes[network.cell_of]
        has_trials = channels.true.ndim > len(network.source.shape)

        def shown(values: np.ndarray) -> np.ndarray:
            view = values[:] if has_trials else values[0]
            view.setflags(write=False)
            return view

        budget_w = np.where(std > 0, network.max_power_w, 0)  # nothing to send, so no interference
        problem = power.problem_for(
            network, channels, signal_std=shown(std), max_power_w=shown(budget_w),
            gap_weight=gap_weight,
        )  # fmt: skip
        trend = self.memory.trend
        momentum = np.repeat(messages.momentum[None], len(std), axis=0)
        by_cell = trend.steady_rounds, trend.growths, trend.jitter, trend.has_risen, momentum
        facts = [entries, norm, share, messages.fresh_std, messages.owed_std, budget_w]
        facts += [x.take(network.cell_of, axis=1) for x in by_cell]
        known = power.Round(round, *map(shown, facts))
        self.allocation = self.controller.step(problem, known)
        if self._scheme.unbiased:
            self.allocation = with_unbiased_denoise(problem, self.allocation)
        return problem

    def _gains(self, problem: power.Problem, channels: Channels, messages: Messages) -> Gains:
        """Device k reaches the mean of cell m with the gain √p_k Λ_mk / (υ_k √θ_m K_m)."""
        network, allocation, std = self._network, self.allocation, messages.std
        order = spreading.subcarrier_order(self._places, self.uploads)

        def by_place(values: np.ndarray) -> np.ndarray:
            """Return (trials, places, all that a subcarrier has)."""
            by_subcarrier = values.reshape(len(std), self._places, -1)
            return by_subcarrier.take(order, axis=1) if self._places > 1 else by_subcarrier

        power_w = np.where(std[:, None] > 0, by_place(allocation.power_w), 0)
        receiver = 1 / (np.sqrt(by_place(allocation.denoise)) * self._sizes)
        factor = receiver[..., None] * np.sqrt(power_w)[:, :, None]

        def arriving(crossed: np.ndarray | None) -> np.ndarray:
            """Return (trials, places, cells, devices), over these channels or the estimates."""
            return factor * by_place(problem.in_phase(allocation, crossed)).reshape(factor.shape)

        true = channels.uplink
        is_known = true is channels.estimate
        gain = arriving(None if is_known else true)
        if self._scheme.sign_codes:
            known = gain if is_known else arriving(None)
            signs = cancelling_signs(network, self.interference, known, messages.fresh_std)
            gain *= signs[..., None] * signs.take(network.cell_of, axis=2)[:, :, None]
        gain /= np.where(std > 0, std, 1)[:, None, None]
        return Gains(
            power_w.mT,
            gain.transpose(0, 2, 3, 1),
            noise_std=(receiver * np.sqrt(np.divide(network.noise_w, 2 * self._places))).mT,
            known_gain=by_place(allocation.effective_gain).mT,
            mse=by_place(getattr(allocation, "per_subcarrier", allocation).mse).mT,
        )

    def _receive(self, messages: Messages, gains: Gains) -> dict[int, _Received]:
        members, cells, sums = self._network.members, messages.cells, {}
        received = self._received_noise(cells, gains.noise_std)
        sent, left = messages.debt.message, messages.debt.left(gains.known_gain)
        for cell, arrays in cells.items():  # eqs. (7) and (8)
            own = members[cell]
            senders = _kernel.Senders(
                messages.weight.take(own, axis=1),
                messages.mean.take(own, axis=1),
                messages.kept[cell],
                sent.of(own),
                gains.gain.take(own, axis=2),
                left.of(own),
            )
            sums[cell] = _kernel.superpose(arrays, senders, cell, received)

        means = {}
        for cell, (heard, exact) in sums.items():  # eqs. (9) and (10)
            disturbance, scale = received[:, cell, : heard.shape[1]], cells[cell].scale
            if scale.size:
                heard *= scale
                disturbance *= scale
            exact /= float(self._sizes[cell])
            means[cell] = _Received(heard, exact, _mean_square(heard - exact))
            heard += disturbance
        return means

    def _results(
        self, messages: Messages, gains: Gains, received: dict[int, _Received]
    ) -> dict[int, Aggregate]:
        """Add what went by side channel, as in eq. (11), and count the errors and costs."""
        members, sum_by_cell = self._network.members, self._network.sum_by_cell
        offsets = np.where(sum_by_cell(messages.unusable), np.nan, sum_by_cell(messages.mean))
        offsets /= self._sizes
        taking_part, results = sum_by_cell(messages.weight != 0), {}
        for cell, (mean, exact, bias_mse) in received.items():
            arrays, realised_mse = messages.cells[cell], _mean_square(mean - exact)
            mean += offsets[:, cell, None].astype(mean.dtype)
            shares = spreading.place_shares(self._places, mean.shape[1])
            results[cell] = Aggregate(
                mean.astype(arrays.updates.dtype, copy=False),
                np.vecdot(gains.mse[:, cell], shares),
                realised_mse,
                bias_mse,
                np.vecdot(gains.power_w.take(members[cell], axis=1), self._places * shares),
                self._scheme.numbers_reported(bool(arrays.residual.size)) * taking_part[:, cell],
            )
        return results

    def _received_noise(self, cells: dict[int, Cell], std: np.ndarray) -> np.ndarray:
        """Return (trials, cells, longest size); a cell falls silent at the end of its message."""
        sizes = {cell: x.updates.shape[2] for cell, x in cells.items()}
        dtype = np.result_type(*(x.updates for x in cells.values()))
        received = np.zeros((*std.shape[:2], max(sizes.values())), dtype)
        for cell, size in sizes.items():
            noise = self.noise[cell].normal(size, dtype=dtype)
            spreading.scale_by_place(
                noise, std[:, cell].astype(dtype), out=received[:, cell, :size]
            )
        return received


def _mean_square(values: np.ndarray) -> np.ndarray:
    return np.vecdot(values, values) / values.shape[1]
