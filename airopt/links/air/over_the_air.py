"""Links over a radio network, in which task m is cell m."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from airopt import power
from airopt.core import checks
from airopt.core.metric import Metric
from airopt.core.streams import Purpose
from airopt.learning.bounds import theorem_1_weights
from airopt.learning.graphs.topology import Server
from airopt.learning.messages import Content, Download, Heard, Message
from airopt.links.air.downlink import Downlink
from airopt.links.air.feedback import LARGEST_DEBT
from airopt.links.air.messages import Updates
from airopt.links.air.policy_values import record_policy_values
from airopt.links.air.scheme import Scheme
from airopt.links.air.uplink import Aggregate, Uplink
from airopt.links.link import Carrier, Medium, Meter, Request, Run, Slot
from airopt.power.policy import declared
from airopt.radio import Channels, Network

Messages = Sequence[Message | None]
Upload = Callable[[Messages, Sequence[Slot], Channels], Sequence[np.ndarray | None]]

# Of other contents, an algorithm keeps its own account of what arrived, or needs none.
_MAY_FOLLOW_LATER = (Content.INCREMENT, Content.STATE)
_USUAL_MOMENTUM = 0.9
_DEVICE_METRICS = (
    Metric(
        "device_energy",
        "Device's energy [W × channel uses]",
        "energy that each device sent in all, in watts × channel uses",
        adds_up=True,
    ),
    Metric("device_uploads", "Device's uploads", "how often each device sent", adds_up=True),
)


@dataclass(frozen=True, eq=False)
class NetworkMedium(Medium, ABC):
    """Gives each round its channels, and carries the downlink. Subclasses carry the uplink."""

    network: Network
    _: KW_ONLY
    downlink_power_w: float | None = None

    thread_safe = False  # so that a policy is called from one thread, and its solver has the cores
    takes_subcarriers = False

    def __post_init__(self) -> None:
        if not isinstance(self.network, Network):
            raise ValueError(f"network must be a radio.Network; got {type(self.network).__name__}.")
        if self.network.subcarriers is not None and not self.takes_subcarriers:
            raise ValueError(
                f"{type(self).__name__} needs a network without subcarriers. With them, use "
                "OverTheAir, TakeTurns or MajorityVote."
            )
        if self.network.subcarriers is not None and self.downlink_power_w is not None:
            raise ValueError(
                "A downlink over subcarriers is not supported. Leave out downlink_power_w, and "
                "models reach the devices without error."
            )
        if self.downlink_power_w is not None:
            power_w = checks.watts("downlink_power_w", self.downlink_power_w)
            checks.number("downlink_power_w", power_w, 0, strict=True)

    @abstractmethod
    def open_uplink(self, run: Run) -> Upload:
        """Return the function that gives each cell's (trials, dim) sum of its messages."""

    @property
    def centres_messages(self) -> bool:
        """Whether each message's mean is taken off, and goes by side channel."""
        return False

    def as_heard(self, channels: Channels) -> Channels:
        """Return the channels that matter to this way of sharing the air."""
        return channels

    def open(self, run: Run) -> Carrier:
        self._check_fit(run)
        upload, rounds = (
            self.open_uplink(run),
            self.network.rounds(run.random, run.agents[0].rounds),
        )
        downlink = Downlink(self.network, self.downlink_power_w, run, self.centres_messages)
        channels, drawn = self.as_heard(next(rounds)), 1

        def carry(requests: Sequence[Request], slots: Sequence[Slot]) -> list[Any]:
            nonlocal channels, drawn
            while drawn < run.agents[0].round:
                channels, drawn = self.as_heard(next(rounds)), drawn + 1
            messages = [x if isinstance(x, Message) else None for x in requests]
            sums = upload(messages, slots, channels) if any(messages) else []
            for slot in slots:
                _record_in_si_units(slot.meter, self.network.bandwidth_hz)
            outgoing = [x.values if isinstance(x, Download) else None for x in requests]
            for cell, message in enumerate(messages):
                if message and message.content is Content.STATE:  # the agents use this sum
                    outgoing[cell] = sums[cell][:, None]  # type: ignore[index]
            replies: list[Any] = downlink.broadcast(outgoing, channels)
            for model, slot in zip(outgoing, slots, strict=True):
                if model is not None and self.downlink_power_w is not None:
                    slot.meter.add("side_channel_numbers", 1 + self.centres_messages)
            for cell, message in enumerate(messages):
                if message:
                    mixed = sums[cell][:, None] if replies[cell] is None else replies[cell]  # type: ignore[index]
                    replies[cell] = Heard(mixed, message.values)
            return replies

        return carry

    def _check_fit(self, run: Run) -> None:
        name, sizes = type(self).__name__, self.network.cell_sizes.tolist()
        if not all(isinstance(agents.topology, Server) for agents in run.agents):
            raise ValueError(
                f"{name} carries messages to a cell's server, so tasks need learning.Server(). "
                "On a graph, use CoherentAir, NonCoherentAir or ErrorStatistics."
            )
        counts = [agents.count for agents in run.agents]
        if counts != sizes:
            raise ValueError(
                f"The network has {len(sizes)} cells, with {sizes} devices, but the tasks have "
                f"{counts} agents. Give one task per cell, with one agent per device."
            )


@dataclass(frozen=True, eq=False)
class OverTheAir(NetworkMedium):
    """All devices send at once, and each cell's receiver hears their sum, interference and noise.

    For every upload, the policy sets the powers, phases and denoising factors from that round's
    channels and the sizes of the messages. They are used as given, and refused past a budget.

    Parameters
    ----------
    network : radio.Network
    policy : callable, optional
        Left out, `LearningAware`; under the paper's scheme, `Pareto` at an equal profile.
    scheme : {"compensated", "paper"}
        "compensated" sends each whole message through the channel, feeds back what each device
        knows was missed, and flips the cells' signs from round to round so that steady interference
        cancels. "paper" does none of these: each message's mean reaches the receiver without error.
    error_feedback : bool, optional
        Switch that part on or off, whatever the scheme.
    momentum : float or bool, optional
        That of the server's optimiser, whose oscillation the link must not feed. True stands for
        0.9. Left out, each task's algorithm states it, and where it does not, the link is wary.
    unbiased : bool
        Replace the policy's denoising factors by those that recover each cell's mean on average.
        At a low SNR this amplifies the noise, and can diverge.
    gap_weight : float, (cells,) float or "theorem"
        "theorem" takes each round's J L η² from Theorem 1. It matters only with a given profile.
    downlink_power_w : float, optional
        Models then reach the devices over the same channels, with noise and interference.
    """

    policy: power.Policy | None = None
    _: KW_ONLY
    scheme: Literal["compensated", "paper"] = "compensated"
    error_feedback: bool | None = None
    momentum: float | None = None
    unbiased: bool = False
    gap_weight: ArrayLike | Literal["theorem"] = 1.0

    takes_subcarriers = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("scheme", self.scheme, ("compensated", "paper"))
        if isinstance(self.gap_weight, str):
            checks.choice("gap_weight", self.gap_weight, ["theorem"])
        if self.momentum is not None:
            object.__setattr__(self, "momentum", _checked_momentum(self.momentum))

    @property
    def has_error_feedback(self) -> bool:
        return self.scheme == "compensated" if self.error_feedback is None else self.error_feedback

    @property
    def centres_messages(self) -> bool:
        return self.scheme == "paper"

    @property
    def declared_metrics(self) -> Sequence[Metric]:  # type: ignore[override]
        return [*_DEVICE_METRICS, *declared(self.policy, "declared_metrics", ())]

    def default_policy(self) -> power.Policy:
        """Return the policy that runs when none is given."""
        if self.scheme == "paper":
            return power.Pareto(np.ones(self.network.n_cells))
        return power.LearningAware()

    def resolved_scheme(self) -> Scheme:
        """Return the policy and the switches, with the scheme's own filled in."""
        policy = self.default_policy() if self.policy is None else self.policy
        # Scales and control variates follow the means, which devices work out from the AP's models.
        know_means = self.scheme == "compensated" and self.downlink_power_w is None
        return Scheme(
            policy,
            error_feedback=self.has_error_feedback,
            unbiased=bool(self.unbiased),
            sign_codes=self.scheme == "compensated",
            centred=self.centres_messages,
            most_repaid=checks.number(
                "A policy's most_repaid",
                declared(policy, "most_repaid", LARGEST_DEBT),
                0,
                strict=True,
            ),
            scales_entries=know_means and bool(declared(policy, "scales_entries", False)),
            control_variates=know_means and bool(declared(policy, "control_variates", False)),
        )

    def channel_uses(self, sizes: Sequence[int]) -> Sequence[int]:
        """Return how long each cell waits for a message, given the sizes that the cells send."""
        return sizes

    def open_uplink(self, run: Run) -> Upload:
        network, scheme = self.network, self.resolved_scheme()
        controller = power.Controller(scheme.policy, network.max_power_w)
        uplinks: dict[tuple[Slot, ...], Uplink] = {}
        gap_weights = self._theorem_weights(run) if isinstance(self.gap_weight, str) else None
        momentum = [
            x.server_momentum if self.momentum is None else self.momentum for x in run.algorithms
        ]

        def upload(messages: Messages, slots: Sequence[Slot], channels: Channels) -> list[Any]:
            streams, round = tuple(slots), run.agents[0].round
            if streams not in uplinks:  # each set of simultaneous streams has its own memory
                noise = run.random.keyed(Purpose.RECEIVER_NOISE, len(uplinks))
                uplinks[streams] = Uplink(network, scheme, controller, noise)
            updates = {
                cell: Updates(
                    x.values, x.weights.on_edge, x.content in _MAY_FOLLOW_LATER, momentum[cell]
                )
                for cell, x in enumerate(messages)
                if x is not None
            }
            gap_weight = self.gap_weight if gap_weights is None else gap_weights[round - 1]
            results = uplinks[streams].aggregate(updates, channels, round, gap_weight)
            uses = self.channel_uses([x.values.shape[2] if x else 0 for x in messages])
            for cell, result in results.items():
                slots[cell].meter.add("channel_uses", uses[cell])
                _record(slots[cell].meter, result, uplinks[streams].allocation)
            record_policy_values(controller, network, slots)
            return [results[cell].mean if x else None for cell, x in enumerate(messages)]

        return upload

    def _theorem_weights(self, run: Run) -> np.ndarray:
        weights = []
        for agents, algorithm in zip(run.agents, run.algorithms, strict=True):
            if not hasattr(algorithm, "step"):
                raise ValueError("gap_weight='theorem' needs algorithms with a step, as FedSGD.")
            weights.append(theorem_1_weights(agents.objective, algorithm.step, agents.rounds))
        return np.column_stack(weights)


@dataclass(frozen=True, eq=False)
class TakeTurns(OverTheAir):
    """`OverTheAir`, but the cells send one after another: no interference, and a longer wait.

    Under the paper's scheme the default policy is `IgnoreInterference`, which is then optimal.
    """

    def default_policy(self) -> power.Policy:
        return power.IgnoreInterference() if self.scheme == "paper" else super().default_policy()

    def as_heard(self, channels: Channels) -> Channels:
        own = self.network.membership
        own = own if self.network.antennas is None else own[:, None]
        links = ("true", "estimate", "error_variance", "mean_gain")
        return replace(channels, **{name: own * getattr(channels, name) for name in links})

    def channel_uses(self, sizes: Sequence[int]) -> Sequence[int]:
        return [sum(sizes)] * len(sizes)


def _checked_momentum(momentum: Any) -> float:
    if isinstance(momentum, bool | np.bool_):
        return _USUAL_MOMENTUM if momentum else 0.0
    return checks.decay("momentum", momentum)


def _record_in_si_units(meter: Meter, bandwidth_hz: float | None) -> None:
    """A band of B Hz has B channel uses a second."""
    if bandwidth_hz is not None:
        meter["seconds"] = meter.get("channel_uses", 0.0) / bandwidth_hz
        meter["joules"] = meter.get("transmit_energy", 0.0) / bandwidth_hz


def _record(meter: Meter, result: Aggregate, allocation: power.Allocation) -> None:
    """Record the errors and costs of one cell's upload."""
    energy = result.mean.shape[1] * result.power_w
    meter.add("device_energy", energy)
    meter.add("device_uploads", energy > 0)
    meter.add("transmit_energy", energy.sum(axis=1))
    meter.add("side_channel_numbers", result.side_channel_numbers)
    meter.add("unconverged", ~allocation.converged)
    meter["predicted_mse"] = result.predicted_mse
    meter.update(realised_mse=result.realised_mse, bias_mse=result.bias_mse)
