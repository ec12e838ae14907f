"""Rules that turn gradients into the direction of a step, for a server or for its clients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from airopt.core import checks


class Optimiser(ABC):
    """A rule such as momentum. The algorithm owns the step size, and moves by −step × direction."""

    # The share of its last direction that the next keeps, if known. Adam leaves it open: it divides
    # by the size of the means, so a link that damps them would only shorten its step.
    momentum: float | None = None
    is_scale_free = False  # the direction's size does not depend on the gradient's, as in Adam
    thread_safe = False  # each class states its own: True is never inherited

    @abstractmethod
    def direction(self, gradient: np.ndarray, memory: dict[str, Any]) -> np.ndarray:
        """Return the direction for a (trials, 1 or agents, dim) gradient.

        `memory` starts empty, and holds what the rule keeps from one step to the next. Change
        neither the gradient nor an earlier direction in place.
        """


@dataclass(frozen=True)
class Momentum(Optimiser):
    """The direction is v⁺ = β v + g, from v = 0, as in `torch.optim.SGD(momentum=β)`.

    Parameters
    ----------
    momentum : float
        β, from 0 to below 1. Steady gradients then move the model 1/(1 − β) times as far.
    nesterov : bool
        The direction is g + β v⁺ instead.
    """

    momentum: float = 0.9
    nesterov: bool = False

    thread_safe = True

    def __post_init__(self) -> None:
        checks.decay("momentum", self.momentum)

    def direction(self, gradient: np.ndarray, memory: dict[str, Any]) -> np.ndarray:
        momentum = float(self.momentum)  # a NumPy scalar would turn float32 models into float64
        velocity = memory["velocity"] = momentum * memory.get("velocity", 0.0) + gradient
        return gradient + momentum * velocity if self.nesterov else velocity


@dataclass(frozen=True)
class Adam(Optimiser):
    """The direction is m̂ / (√v̂ + ε), entry by entry, as in `torch.optim.Adam`.

    m⁺ = β₁ m + (1 − β₁) g and v⁺ = β₂ v + (1 − β₂) g² start from 0. After t steps,
    m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ) correct for that start.
    """

    betas: Sequence[float] = (0.9, 0.999)
    eps: float = 1e-8

    is_scale_free = True
    thread_safe = True

    def __post_init__(self) -> None:
        if np.shape(self.betas) != (2,):
            raise ValueError(
                f"betas must be two numbers, such as (0.9, 0.999); got {self.betas!r}. "
                "The learning rate is the algorithm's step, or FedAvg's server_step."
            )
        betas = tuple(checks.decay("Each of betas", beta) for beta in self.betas)
        object.__setattr__(self, "betas", betas)
        object.__setattr__(self, "eps", checks.number("eps", self.eps, 0, strict=True))

    def direction(self, gradient: np.ndarray, memory: dict[str, Any]) -> np.ndarray:
        beta1, beta2 = self.betas
        steps = memory["steps"] = memory.get("steps", 0) + 1
        mean = memory["mean"] = beta1 * memory.get("mean", 0.0) + (1 - beta1) * gradient
        square = memory["square"] = beta2 * memory.get("square", 0.0) + (1 - beta2) * gradient**2
        return mean / (1 - beta1**steps) / (np.sqrt(square / (1 - beta2**steps)) + self.eps)


def check_optimiser(name: str, optimiser: Any) -> None:
    """Refuse anything but an `Optimiser` or None."""
    if not (optimiser is None or isinstance(optimiser, Optimiser)):
        raise ValueError(
            f"{name} must be an optimiser such as learning.Momentum(0.9) or learning.Adam(); "
            f"got {optimiser!r:.80}."
        )
