"""Budgets on the power averaged over fading states, instead of on each round's."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from airopt.core import checks
from airopt.core.streams import Purpose, Streams
from airopt.power.allocation import Allocation
from airopt.power.arguments import spread
from airopt.power.baselines.closed_form import Threshold, allowed_share, from_normalised
from airopt.power.problem import PowerProblem, check_problem, model_kernel
from airopt.power.wideband import WidebandProblem, splits_equally

_RAYLEIGH_STATES = 128
_PRICE_SLOPE = 0.05  # the logarithm of a price falls by this for each round's budget saved
_RESERVE = 5.0  # rounds' budgets that a device aims to keep, so that it can pay for a deep fade
_MOST_SAVED = 100.0  # rounds' budgets that a device may save up


class Account(NamedTuple):
    """The memory of `AveragePower`, each (draws, devices): prices, and rounds' budgets saved up."""

    multipliers: np.ndarray
    saved: np.ndarray


@dataclass(frozen=True)
class AveragePower:
    r"""Each cell's optimum when `max_power_w` limits the mean power over the fading.

    From "Optimized power control for over-the-air computation in fading channels". Each cell
    minimises its error without interference, as a share of its error when silent, plus
    :math:`\sum_k \mu_k p_k / P_k`. So the multipliers stay valid as gradients shrink. A round may
    take up to 50 budgets, and a cell whose channels are all poor stays silent. Receivers use the
    best denoising factor.

    Parameters
    ----------
    multipliers : (devices,) float, optional
        :math:`\mu`, from `AveragePower.fit`. By default each draw fits its own, for Rayleigh fading
        around the problem's `mean_gain`. If it has none, each draw is its own only fading state,
        and the answer is that of `Threshold`.
    """

    multipliers: ArrayLike | None = None

    budget: ClassVar[str] = "average"

    def __post_init__(self) -> None:
        if self.multipliers is not None:
            values = checks.nonnegative("multipliers", self.multipliers)
            if values.ndim != 1 or not values.all():
                raise ValueError("multipliers must hold one number above 0 per device.")
            object.__setattr__(self, "multipliers", tuple(values.tolist()))

    @classmethod
    def fit(cls, states: PowerProblem | WidebandProblem) -> Self:
        """Return the best policy when the draws of `states` are equally likely fading states."""
        if isinstance(states, WidebandProblem):
            states = states.equal_split
        multipliers, converged = _fitted(
            states, np.ones((1, 3, states.n_devices)), _states(states), 1e-8
        )
        if not converged.all():
            raise ValueError("The multipliers did not settle. Fit them on more fading states.")
        return cls(multipliers[0])

    @splits_equally
    def __call__(self, problem: PowerProblem) -> Allocation:
        check_problem("AveragePower", problem)
        if self.multipliers is None and problem.mean_gain is None:
            return Threshold()(problem)
        return from_normalised(problem, np.sqrt(_spent(problem, self._first_multipliers(problem))))

    def step(self, problem: PowerProblem, state: Account | None) -> tuple[Allocation, Account]:
        """Run one round of a simulation.

        A device spends only what it has saved, so its mean so far meets its budget in every round,
        whatever the fading and however the signals change. It pays more while its savings are low.
        """
        if state is None:
            multipliers = self._first_multipliers(problem)
            state = Account(multipliers, np.zeros(multipliers.shape))
        prices = state.multipliers * np.exp(_PRICE_SLOPE * (_RESERVE - state.saved))
        spent = np.minimum(_spent(problem, prices), 1 + state.saved)
        saved = np.clip(state.saved + 1 - spent, 0, _MOST_SAVED)
        return from_normalised(problem, np.sqrt(spent)), state._replace(saved=saved)

    def _first_multipliers(self, problem: PowerProblem) -> np.ndarray:
        means = _states(problem)
        if self.multipliers is not None:
            return spread("multipliers", np.array(self.multipliers), means[:, 0].shape, "device")
        if problem.mean_gain is not None:
            noise_w = problem.flat(problem.noise_w)[:, problem.cell_of]
            snr = problem.own(problem.mean_gain) * problem.flat(problem.max_power_w) / noise_w
            means[:, 0] = np.sqrt(2 * np.maximum(snr - means[:, 1], 0))
        means[:, 2] = problem.cell_sizes[problem.cell_of] ** -0.5  # one round's signals mislead
        random = Streams.seeded(0).keyed(Purpose.POLICY)
        ranks = random.uniform(_RAYLEIGH_STATES, problem.n_devices)[0].argsort(axis=0)
        fading = np.ones((_RAYLEIGH_STATES, 3, problem.n_devices))
        fading[:, 0] = np.sqrt(-np.log((ranks + 0.5) / _RAYLEIGH_STATES))
        return _fitted(problem, means, fading, 1e-2)[0]


def _states(problem: PowerProblem) -> np.ndarray:
    check_problem("AveragePower", problem)
    form = problem.normalised
    return np.stack([form.amplitude, form.own_error, form.signal], axis=1)


def _spent(problem: PowerProblem, prices: np.ndarray) -> np.ndarray:
    """Return (draws, devices): the share of its budget that each device spends at these prices."""
    from airopt.power.baselines._average_kernel import Grouping, spend

    spent = np.empty(prices.shape)
    cells = Grouping(problem.cell_of, problem.cell_order, problem.cell_sizes)
    problem.run(spend, _states(problem), prices.copy(), cells, spent)
    return np.minimum(spent, allowed_share(problem))


def _fitted(
    problem: PowerProblem, means: np.ndarray, fading: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    from airopt.power.baselines._average_kernel import Grouping, fit

    prices, converged = np.empty(means[:, 0].shape), np.empty(len(means), bool)
    cells = Grouping(problem.cell_of, problem.cell_order, problem.cell_sizes)
    model_kernel.in_threads(
        fit, len(means), 1e-7 * fading.size, means, fading, cells, tolerance, prices, converged
    )
    return prices, converged
