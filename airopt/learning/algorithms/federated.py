"""Learning with a server: clients send updates, and the server steps along their mean."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from airopt.core import checks
from airopt.learning.algorithms.algorithm import Agents, GradientMethod
from airopt.learning.algorithms.clients import ClientSampling, as_sampling
from airopt.learning.algorithms.optimisers import Optimiser, check_optimiser
from airopt.learning.graphs.mixing import ServerWeights
from airopt.learning.graphs.topology import Clusters, Server, Topology
from airopt.learning.messages import Message, Rounds
from airopt.learning.objectives.objective import Objective
from airopt.learning.schedules import Schedule, check_schedule


@dataclass(frozen=True)
class FedSGD(GradientMethod):
    """The server steps along the mean of its clients' gradients: x⁺ = x − η Σ w_i g_i(x).

    Parameters
    ----------
    step : float or schedule
        The learning rate η.
    batch : int, optional
        Samples per client and gradient. Left out, all.
    clients : int or ClientSampling, optional
        How many clients take part in a round, or a way to choose them. Left out, all.
    server : Optimiser, optional
        `Momentum` or `Adam`, which the server applies to the mean gradient.
    """

    clients: int | ClientSampling | None = None
    _: KW_ONLY
    server: Optimiser | None = None

    topologies = (Server,)
    thread_safe = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_optimiser("server", self.server)

    @property
    def chooses_clients(self) -> bool:  # type: ignore[override]
        return self.clients is not None

    @property
    def server_momentum(self) -> float | None:  # type: ignore[override]
        return 0.0 if self.server is None else self.server.momentum

    def check(self, objective: Objective, topology: Topology) -> None:
        super().check(objective, topology)
        if self.clients is not None:
            as_sampling(self.clients).check(objective.n_agents)

    def run(self, agents: Agents) -> Rounds:
        agents.sample_clients(self.clients)
        model, server_memory = agents.server_start, dict[str, Any]()
        while True:
            copies = yield from agents.download(model)
            update = yield from agents.upload(self.client_updates(agents, copies))
            model = model - self.server_move(agents, update, server_memory)
            yield model

    def client_updates(self, agents: Agents, copies: np.ndarray) -> np.ndarray:
        """Return what the clients send, given their copies of the server's model."""
        return agents.local_gradient(copies, agents.sample(self.batch))

    def server_move(self, agents: Agents, update: np.ndarray, memory: dict[str, Any]) -> np.ndarray:
        """Return what the server subtracts from its model, given the clients' mean update."""
        direction = update if self.server is None else self.server.direction(update, memory)
        return agents.now(self.step) * direction


@dataclass(frozen=True)
class FedAvg(FedSGD):
    """Clients take `local_steps` steps from the server's model x, and the server averages them.

    Client i ends at y_i, and sends (x − y_i)/η. The server treats Δ = Σ w_i (x − y_i) as a
    gradient, so that with its plain step of 1 the new model is the mean of the y_i.

    Parameters
    ----------
    step, batch, clients
        As for `FedSGD`. The step η is the clients'.
    local_steps : int
    server : Optimiser, optional
        Applied to Δ. `Momentum` gives FedAvgM, and `Adam` gives FedAdam.
    server_step : float or schedule, optional
        The server's learning rate. Left out, it is 1, or with `Adam` the clients' step.
    local : Optimiser, optional
        The clients' optimiser, such as `Momentum(0.9)`. It starts afresh in every round.
    proximal : float
        μ of FedProx: each client adds (μ/2) ‖y − x‖² to its loss, which keeps it near x.
    """

    local_steps: int = 5
    _: KW_ONLY
    server_step: Schedule | None = None
    local: Optimiser | None = None
    proximal: float = 0.0

    thread_safe = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("local_steps", self.local_steps)
        check_optimiser("local", self.local)
        object.__setattr__(self, "proximal", checks.number("proximal", self.proximal, 0))
        if self.server_step is not None:
            check_schedule("server_step", self.server_step)

    def client_updates(self, agents: Agents, copies: np.ndarray) -> np.ndarray:
        return self.train_locally(agents, copies)

    def train_locally(
        self,
        agents: Agents,
        copies: np.ndarray,
        adjust: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return (x − y_i)/η, the sum of each client's directions. `adjust` maps each gradient."""
        step, memory = agents.now(self.step), dict[str, Any]()
        models, total = copies, None
        for _ in range(self.local_steps):
            if total is not None:
                models = copies - step * total
            direction = agents.local_gradient(models, agents.sample(self.batch))
            if adjust is not None:
                direction = adjust(direction)
            if self.proximal:
                direction = direction + self.proximal * (models - copies)
            if self.local is not None:
                direction = self.local.direction(direction, memory)
            total = direction if total is None else total + direction
        assert total is not None
        return total

    def server_move(self, agents: Agents, update: np.ndarray, memory: dict[str, Any]) -> np.ndarray:
        move = agents.now(self.step) * update
        if self.server is not None:
            move = self.server.direction(move, memory)
        if self.server_step is not None:
            return agents.now(self.server_step) * move
        # Adam's direction has entries near ±1, so a step of 1 would throw the model far away.
        return agents.now(self.step) * move if self.server and self.server.is_scale_free else move


@dataclass(frozen=True)
class SemiDecentralised(GradientMethod):
    """Agents step and then mix, x⁺ = W (x − α g(x)), each within its own cluster.

    Every `period` rounds, a server averages all the models instead.
    """

    period: int = 5

    topologies = (Clusters,)
    thread_safe = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("period", self.period)

    def run(self, agents: Agents) -> Rounds:
        models, server = agents.start, ServerWeights(np.full((1, agents.count), 1 / agents.count))
        while True:
            moved = models - agents.now(self.step) * agents.gradient(models, self.batch)
            weights = agents.weights() if agents.round % self.period else server
            models = (yield Message(moved, weights)).mixed
            yield models
