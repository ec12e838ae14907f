"""DESC: one framework for decentralised subgradient methods with compressed messages.

From "Decentralized Stochastic Subgradient-type Methods with Communication Compression for
Nonsmooth Nonconvex Optimization". The compressor is the link's: `links.Compressed`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from airopt.core import checks
from airopt.learning.algorithms.algorithm import Agents, GradientMethod, blend
from airopt.learning.graphs.mixing import GraphWeights
from airopt.learning.graphs.topology import Graph
from airopt.learning.messages import Content, Effect, Exchange, Message, Rounds
from airopt.learning.schedules import Schedule, check_schedule

Mixer = Callable[[np.ndarray], Exchange[np.ndarray]]


@dataclass(frozen=True)
class Direction:
    """The update direction G, made from the subgradients g. These variants are airopt's own.

    Parameters
    ----------
    momentum : float
        Use the running mean m⁺ = momentum × m + (1 − momentum) g in place of g.
    tracking : bool
        Then track the agents' mean, y⁺ = mix(y) + g⁺ − g, through the same compressed link.
    sign : bool
        Then keep only the sign of each entry.
    """

    momentum: float = 0.0
    tracking: bool = False
    sign: bool = False

    thread_safe = True

    def __post_init__(self) -> None:
        checks.decay("momentum", self.momentum)

    def follow(self, zeros: np.ndarray, mix: Mixer) -> Mixer:
        """Return the function that turns each round's subgradients into its direction."""
        mean = tracker = zeros

        def direction(gradient: np.ndarray) -> Exchange[np.ndarray]:
            nonlocal mean, tracker
            previous, mean = mean, blend(mean, gradient, 1 - self.momentum)
            tracker = (yield from mix(tracker)) + mean - previous if self.tracking else mean
            return np.sign(tracker) if self.sign else tracker

        return direction


@dataclass(frozen=True)
class DESC(GradientMethod):
    """Decentralised subgradient descent in which neighbours hear only compressed messages.

    X⁺ = (1 − θ) X + θ WX + θ (W − Σ) E − η G. The rows of X are the agents' models, and those of G
    their update directions. The neighbours know X + E, so E is the error that compression leaves.

    Parameters
    ----------
    step, mixing_step : schedule
        η and θ. Left out, θ is 1/2, or the compressor's `typical_contraction` if that is less.
    copy_step : schedule or None
        Neighbours keep a copy X̂ = X + E, and agents send compressed corrections to it:
        X̂⁺ = X̂ + γ Comp(X − X̂) from 0, with this step γ. With None, agents send Comp(X) itself.
    exact_own : bool
        Σ = Diag(W), so that an agent uses its own exact value. Otherwise Σ = I, which keeps
        the agents' mean free of compression error.
    direction : Direction
    """

    mixing_step: Schedule | None = None
    copy_step: Schedule | None = 1.0
    exact_own: bool = False
    direction: Direction = Direction()

    topologies = (Graph,)
    alternative = "FedSGD"
    thread_safe = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.direction, Direction):
            raise ValueError(
                f"direction must be such as Direction(sign=True); got {self.direction!r}."
            )
        for name in "mixing_step", "copy_step":
            if getattr(self, name) is not None:
                check_schedule(name, getattr(self, name), 1)

    def cannot_follow(self) -> Mapping[Effect, str]:
        if self.copy_step is not None:  # the neighbours' copies would drift apart
            instead = "DSGD or Consensus, for which Compressed keeps the copies"
            return dict.fromkeys([Effect.LOSS, Effect.DELAY, Effect.CHANGE], instead)
        return {Effect.BIASED_COMPRESSION: "ChocoSGDPlus"} if self.exact_own else {}

    def run(self, agents: Agents) -> Rounds:
        models, mix = agents.start, self._mixer(agents)
        direction = self.direction.follow(np.zeros_like(models), self._mixer(agents))
        while True:
            mixed = yield from mix(models)
            if self.step:
                move = yield from direction(agents.gradient(models, self.batch))
                mixed -= agents.now(self.step) * move
            models = mixed
            yield models

    def _mixer(self, agents: Agents) -> Mixer:
        """Return X ↦ (1 − θ) X + θ WX + θ (W − Σ) E, with public copies of its own."""
        known = mixed = np.zeros_like(agents.start)  # X + E, and W (X + E)

        def mix(values: np.ndarray) -> Exchange[np.ndarray]:
            nonlocal known, mixed
            weights = agents.weights()
            assert isinstance(weights, GraphWeights)
            if self.copy_step is None:
                heard = yield Message(values, weights, Content.SAMPLE)
                mixed, known = heard.mixed, heard.sent
            else:
                heard = yield Message(values - known, weights, Content.CORRECTION)
                if (step := agents.now(self.copy_step)) != 1:
                    heard = heard._replace(mixed=step * heard.mixed, sent=step * heard.sent)
                mixed, known = mixed + heard.mixed, known + heard.sent
            own = known
            if self.exact_own:
                own = values + weights.own[..., None].astype(values.dtype) * (known - values)
            mixing_step = self.mixing_step
            if mixing_step is None:
                mixing_step = min(0.5, heard.contraction)
            return values + agents.now(mixing_step) * (mixed - own)

        return mix


@dataclass(frozen=True)
class QDGDPlus(DESC):
    """QDGD+, for unbiased compressors: x⁺ = (1 − θ + θ w_ii) x + θ Σ_j w_ij Comp(x_j) − η G."""

    copy_step: None = field(default=None, init=False)
    exact_own: bool = field(default=True, init=False)

    thread_safe = True


@dataclass(frozen=True)
class ChocoSGDPlus(DESC):
    """CHOCO-SGD+: X̂⁺ = X̂ + γ Comp(X − X̂) and X⁺ = X + θ (W − I) X̂⁺ − η G.

    The link scales an unbiased compressor down, to make it contractive.
    """

    exact_own: bool = field(default=False, init=False)

    thread_safe = True


@dataclass(frozen=True)
class ChocoGossip(ChocoSGDPlus):
    """CHOCO-Gossip: consensus by `ChocoSGDPlus` with no gradient."""

    step: Schedule = field(default=0.0, init=False)
    batch: None = field(default=None, init=False)
    direction: Direction = field(default=Direction(), init=False)

    alternative = "Consensus"
    thread_safe = True


@dataclass(frozen=True)
class QuantisedConsensus(ChocoGossip):
    """x⁺ = x + γ (W − I) Q(x), with no memory. It keeps the sum, but stalls without dither."""

    copy_step: None = field(default=None, init=False)

    thread_safe = True
