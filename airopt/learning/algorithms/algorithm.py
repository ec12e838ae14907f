"""How an algorithm is written: a generator that talks through `Agents`, and never sees its link."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from airopt.core import checks
from airopt.core.streams import Purpose, Streams
from airopt.learning.algorithms.clients import ClientSampling, as_sampling
from airopt.learning.graphs.mixing import ServerWeights, Weights
from airopt.learning.graphs.topology import Clusters, Graph, Server, Stochastic, Topology
from airopt.learning.messages import Content, Download, Effect, Exchange, Message, Rounds
from airopt.learning.objectives.batches import Batch
from airopt.learning.objectives.objective import Objective
from airopt.learning.schedules import Schedule, check_schedule, value_at

_CHOICES_AHEAD = 128  # enough to make the cost of a call negligible


class Agents:
    """One task's agents in a chunk of trials: all that an algorithm can do and see.

    Attributes
    ----------
    start : (trials, agents, dim) float
        The first models. Never change a model in place: links and metrics may still hold it.
    round, rounds : int
        The current round, from 1, and the last one.
    random : Streams
        For the algorithm's own choices.
    client_weights : (1, agents) float
        Each agent's fraction of all the samples, which is its weight in the global loss.
    """

    def __init__(
        self,
        objective: Objective,
        topology: Topology,
        start: np.ndarray,
        random: Streams,
        rounds: int,
        gradient_noise_std: float = 0.0,
    ) -> None:
        self.objective, self.topology = objective, topology
        self.round, self.rounds = 1, rounds
        self.trials, self.count = len(random), objective.n_agents
        self._start, self._shape = start, (self.trials, self.count)
        self.random = random.keyed(Purpose.ALGORITHM)
        self.client_weights = objective.sizes[None] / objective.sizes.sum()
        self._batches, self._noise = (random.keyed(Purpose.BATCHES, key) for key in (0, 1))
        self._noise_std = gradient_noise_std
        self._last_batch: dict[int | None, Batch] = {}  # by size, while the same agents take part
        self._equally = ServerWeights(np.full((1, self.count), 1 / self.count))
        self._by_samples = ServerWeights(self.client_weights)
        self._sampling: ClientSampling | None = None
        self._choice_round = 0  # the round in which the next two were drawn
        self._chosen_weights: np.ndarray | None = None
        self._chosen: np.ndarray | None = None
        self._scale = None
        if np.ptp(objective.sizes):
            self._scale = (self.count * self.client_weights.T).astype(start.dtype)

    @cached_property
    def start(self) -> np.ndarray:
        return self._for_each_agent(self._start)

    @property
    def server_start(self) -> np.ndarray:
        """(trials, 1, dim): the agents' mean first model."""
        mean = self._start if self._start.ndim == 1 else self._start.mean(axis=0)
        return np.tile(mean, (self.trials, 1, 1))

    def now(self, schedule: Schedule) -> float:
        """Return a schedule's value in this round."""
        value = schedule if type(schedule) is float else value_at(schedule, self.round)
        if not 0 <= value < math.inf:
            raise ValueError(
                f"A step must be finite and not negative; round {self.round} got {value}."
            )
        return value

    def choices(self, options: int) -> Iterator[np.ndarray]:
        """Yield (trials,) uniform choices among `options` for ever, drawn many at a time."""
        while True:
            uniform = self.random.uniform_ahead(_CHOICES_AHEAD, 1)[..., 0]
            yield from (uniform * options).astype(np.int64)

    def sample_clients(self, clients: int | ClientSampling | None) -> None:
        """From now on, let only the chosen clients of each round compute and upload.

        `clients` is how many, or a way to choose them. None changes nothing.
        """
        if clients is not None:
            self._sampling = as_sampling(clients)

    @property
    def samples_clients(self) -> bool:
        """Whether some clients may sit a round out."""
        return self._sampling is not None

    @property
    def taking_part(self) -> np.ndarray:
        """(trials, agents, 1) bool: who takes part in this round. It broadcasts against models.

        A choice that depends on the updates, as that of `ClientsByNorm`, shows after the upload.
        """
        chosen = self._chosen_clients()
        return np.ones((self.trials, self.count, 1), bool) if chosen is None else chosen[..., None]

    def _chosen_clients(self) -> np.ndarray | None:
        """Return this round's (trials, agents) choice, or None while all take part."""
        if self._sampling is not None and self._choice_round != self.round:
            self._choose(self._sampling.before(self))
        return self._chosen

    def _choose(self, weights: np.ndarray | None) -> None:
        if weights is not None and np.shape(weights) != (self.trials, self.count):
            shape, meaning = (self.trials, self.count), "one for each trial and agent"
            name = f"The result of {type(self._sampling).__name__}"
            weights = checks.fitted(name, np.asarray(weights), shape, meaning)
        self._choice_round, self._chosen_weights = self.round, weights
        self._chosen = None if weights is None else weights != 0
        self._last_batch.clear()

    def sample(self, size: int | None, active: np.ndarray | None = None) -> Batch:
        """Draw a batch of `size` samples (None: all) for each agent that takes part.

        `active`, (trials, agents) bool, names those agents in place of the round's choice.
        """
        if active is not None:
            return Batch.draw(self.objective.sizes, size, active, self._batches)
        if self._sampling is not None:
            active = self._chosen_clients()
        if size not in self._last_batch:
            self._last_batch[size] = Batch.draw(self.objective.sizes, size, active, self._batches)
            return self._last_batch[size]
        return self._last_batch[size].redrawn(self._batches)

    def local_gradient(self, models: np.ndarray, batch: Batch | int | None = None) -> np.ndarray:
        """Return the gradient of each agent's own loss, on a batch or on that many samples.

        Given a number or None, the gradient of a client that sits the round out is 0.
        """
        drawn = batch if isinstance(batch, Batch) else self.sample(batch)
        gradient = self.objective.gradient(models, drawn, self._noise)
        if self._noise_std:
            shape = gradient.shape[1:]
            gradient += self._noise.normal(*shape, std=self._noise_std, dtype=gradient.dtype)
        if self._chosen is not None and drawn is not batch:
            gradient *= self.taking_part
        return gradient

    def gradient(self, models: np.ndarray, batch: Batch | int | None = None) -> np.ndarray:
        """Return `local_gradient`, scaled so that its plain mean is the global gradient."""
        gradient = self.local_gradient(models, batch)
        return gradient if self._scale is None else gradient * self._scale

    def weights(self, kind: Stochastic = "doubly") -> Weights:
        """Return this round's mixing weights."""
        if self._sampling is not None:
            raise ValueError(
                "clients= needs an algorithm that sends with agents.upload, as FedSGD does. This "
                "one mixes every agent's model. Leave clients out, or lose messages with Lossy."
            )
        if isinstance(self.topology, Graph):
            return self.topology.weights(kind, self.round)
        return self._equally

    def mix(self, values: np.ndarray, kind: Stochastic = "doubly") -> Exchange[np.ndarray]:
        """Send `values` to the neighbours, and return W @ values as the link delivers it."""
        if values.shape[:-1] != self._shape:
            values = self._for_each_agent(values)
        mixed = (yield Message(values, self.weights(kind))).mixed
        return mixed if mixed.shape[1] == self.count else self._for_each_agent(mixed)

    def upload(
        self, updates: np.ndarray, weights: np.ndarray | None = None
    ) -> Exchange[np.ndarray]:
        """Send gradients or model differences to the server, and return their weighted sum.

        The (1 or trials, agents) `weights` are `client_weights` if left out. Where clients are
        sampled, only those chosen send, and their weights are scaled to make up for the others.
        """
        if self._sampling is not None:
            if self._chosen_clients() is None:
                self._choose(self._sampling.after(self, updates))
            if (chosen := self._chosen_weights) is not None:
                weights = chosen if weights is None else chosen * weights / self.client_weights
        to_server = self._by_samples if weights is None else ServerWeights(weights)
        heard = yield Message(updates, to_server, Content.INCREMENT)
        return heard.mixed

    def download(self, model: np.ndarray) -> Exchange[np.ndarray]:
        """Send the server's (trials, 1, dim) model out, and return the agents' copies."""
        return (yield Download(model))

    def _for_each_agent(self, values: np.ndarray) -> np.ndarray:
        shape = (self.trials, self.count, values.shape[-1])
        return values if values.shape == shape else np.broadcast_to(values, shape).copy()


class Algorithm(ABC):
    """A learning or consensus method. Subclasses define `run`, and say what they need."""

    weight_kinds: tuple[Stochastic, ...] = ("doubly",)  # the graph must offer one of these
    topologies: ClassVar[tuple[type, ...]] = (Graph, Server)
    alternative: ClassVar[str] = "DSGD"  # what to suggest on another topology
    chooses_clients = False  # it picks its clients itself, and so takes no Task(clients=...)
    server_momentum: float | None = None  # with which its server adds up updates; None if unknown
    thread_safe = False  # each class states its own: True is never inherited

    @abstractmethod
    def run(self, agents: Agents) -> Rounds:
        """Yield messages, and at the end of each round the models, for ever.

        Models are (trials, agents, dim), or (trials, 1, dim) for a server's one model.
        """

    def cannot_follow(self) -> Mapping[Effect, str]:
        """Return the effects under which this method is undefined, each with one that works."""
        return {}

    def cannot_follow_when_sampled(self) -> Mapping[Effect, str]:
        """Return further such effects, which matter only where clients are sampled."""
        return {}

    def stored_models(self, objective: Objective) -> int:
        """Return about how many model-sized vectors a trial holds, so that chunks can fit."""
        return objective.n_agents

    def check(self, objective: Objective, topology: Topology) -> None:
        """Refuse an objective or a topology on which this method makes no sense."""
        name = type(self).__name__
        in_clusters = isinstance(topology, Clusters)
        if not isinstance(topology, self.topologies) or in_clusters != (
            Clusters in self.topologies
        ):
            wanted = " or ".join(kind.__name__ for kind in self.topologies)
            raise ValueError(
                f"{name} runs on a {wanted}, not on this {type(topology).__name__}. "
                f"Use {'SemiDecentralised' if in_clusters else self.alternative} there."
            )
        if isinstance(topology, Graph) and not any(map(topology.offers, self.weight_kinds)):
            topology.require(self.weight_kinds[0], name)


@dataclass(frozen=True)
class GradientMethod(Algorithm):
    """An algorithm with a `step`, and a `batch` of samples per agent and gradient (None: all)."""

    step: Schedule
    batch: int | None = None

    def __post_init__(self) -> None:
        check_schedule("step", self.step)
        if self.batch is not None:
            checks.count("batch", self.batch)

    def check(self, objective: Objective, topology: Topology) -> None:
        super().check(objective, topology)
        if self.batch is not None and not objective.has_samples:
            raise ValueError(
                f"{type(objective).__name__} holds no samples to draw a batch from. "
                "Leave batch out; Task(gradient_noise_std=...) adds gradient noise."
            )


def blend(old: np.ndarray, new: np.ndarray, step: float) -> np.ndarray:
    """Return (1 − step) old + step new."""
    return new if step == 1 else old + step * (new - old)
