"""The policy of the default link: what error feedback cannot repair costs the most."""

from dataclasses import dataclass
from typing import ClassVar, Literal, cast

import numpy as np

from airopt.core import checks
from airopt.power.allocation import Allocation
from airopt.power.alone import optimum_alone
from airopt.power.antennas import MultiAntennaProblem
from airopt.power.certified.solver import check_phases
from airopt.power.descent.engine import Cost, allocation, descend
from airopt.power.problem import PowerProblem, Problem
from airopt.power.tolerances import TINY
from airopt.power.wideband import splits_equally

_TOLERANCE = 1e-2  # of the objective: far below what a learning curve can show
_MOST_OWED = 8.0  # usual updates in a message: a cell whose updates stop must not outweigh the rest
_LEAST_RECOVERED = 1e-3  # of a cell's signal: with less, its model wanders more than it learns
_BACKLOG = 1.5  # updates in a message: enough to wait for good fades, and little delay
_STEEPNESS = 6  # of the noise's weight in the backlog, which then stays near that size
_ROUNDS_PER_REACH = 4.0  # long enough for a step that is too long to show
_MOST_REACH = 12.0  # noise with a weight of 1/12 is at most √3 times the size of the messages
_LEAST_STEADY_WEIGHT = 0.55  # so that a cell that earns its reach very slowly still moves
_MARGIN_PER_GROWTH = 3.0  # not all at once, since a network's updates may grow once by themselves
_MOST_MARGIN = 8.0  # momentum of 0.9 makes a step count up to ten times


@dataclass(frozen=True)
class LearningAware:
    r"""Powers and denoising factors for a link with error feedback: a local minimum of

    .. math:: \sum_m (\text{misalignment}_m + \beta_m \text{noise}_m
        + \alpha\, \rho_m \text{interference}_m) / V_m

    Feedback delivers later what misalignment held back, while noise and interference stay in the
    model. Interference can also be dodged by waiting for a better fade, so it costs more. Receivers
    keep the scales that come out, which are not those of least `mse`.

    :math:`V_m` is the sum of the squares of the cell's `problem.round.fresh_std`, so a cell counts
    for more while feedback owes it more. The noise is paid for in the sum, so its energy is at most
    1/(4β) of the messages'. A sum gives nothing up for a cell that cannot be helped, and a cell
    that could recover next to nothing stays silent.

    The weights follow the cell's K senders, whose messages are c times as large as their updates:

    .. math:: \rho_m = \max(w, 1), \qquad \beta_m = \max\Big(w,\ \frac{s\, c}{K r}\Big), \qquad
        w = \min\big((1.5 / c)^6,\ r\big)

    - A cell that owes little waits for better fades, and one that owes much takes more noise in
      order to hear its weak devices.
    - Both are risks while the model moves fast. So the reach r is 1 at first, and rises with
      `problem.round.steady_rounds` to 12, or K if that is less. :math:`\beta_m` is at least 1 until
      the updates are steady, and then at least 0.55/r and 1/12.
    - The messages bring c/(βK) times as much noise as descent into the mean. The margin s is up to
      2 where few devices or entries average little of the noise out, and rises to 3, 6 and then 8
      as the updates grow. It is at most 1 more than the number of entries.

    Parameters
    ----------
    interference_weight : float
        :math:`\alpha`. More helps where interference dominates, at a delay that momentum dislikes.
    phases : {"aligned", "free"}
        As for `Pareto`. With antennas they are always free.
    scales_entries : bool
        In a link, share each message's power among its entries by their usual sizes.

    Attributes
    ----------
    most_repaid : float
        Error feedback adds at most this many updates to one message. A weak device's debt then
        arrives evenly, where one burst would throw a model with steep directions off its course.
    """

    interference_weight: float = 3.0
    phases: Literal["aligned", "free"] = "free"
    scales_entries: bool = True

    most_repaid: ClassVar[float] = 2.0
    takes_antennas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.number("interference_weight", self.interference_weight, 0, 1e6)
        check_phases(self.phases)

    @splits_equally
    def __call__(self, problem: Problem) -> Allocation:
        stds = problem.round.fresh_std, problem.signal_std
        fresh, whole = (problem.flat(std) ** 2 @ problem.membership.T for std in stds)
        energy = np.maximum(np.maximum(fresh, whole / _MOST_OWED**2), TINY)
        patience, noise_weight = _weights(problem, np.sqrt(np.maximum(whole / energy, 1)))
        weighted = _weighted(problem, patience, noise_weight)
        plain = weighted.matched if isinstance(weighted, MultiAntennaProblem) else weighted
        # A cell that could not be heard even alone must not make the others give way to it. A light
        # weight on its noise makes it no more audible.
        most_missed = 1 - _LEAST_RECOVERED / np.minimum(noise_weight, 1)
        audible = optimum_alone(cast(PowerProblem, plain)).error < most_missed
        cost = Cost(audible * problem.cell_sizes**2 / energy, self.interference_weight)
        found = descend(weighted, cost, phases=self.phases, tolerance=_TOLERANCE)
        silent_mse = whole / problem.cell_sizes**2
        heard = found.error < most_missed * silent_mse
        found = found._replace(
            power_w=found.power_w * heard[:, problem.cell_of],
            receiver=(found.receiver.T * (heard / np.sqrt(patience)).T).T,
        )
        return allocation(problem, found, keep_scale=True)


def _weights(problem: Problem, backlog: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's ρ and β, given its c. All are (draws, cells)."""
    known = problem.round
    own = problem.membership.T.astype(float)
    senders = np.maximum(problem.flat(problem.signal_std > 0) @ own, 1)
    steady_rounds, growths, entries = (
        problem.flat(x) @ own / problem.cell_sizes
        for x in (known.steady_rounds, known.growths, known.entries)
    )
    reach = np.minimum(1 + steady_rounds / _ROUNDS_PER_REACH, np.minimum(senders, _MOST_REACH))
    wanted = np.minimum((_BACKLOG / backlog) ** _STEEPNESS, reach)
    most_margin = np.minimum(1 + entries, _MOST_MARGIN)  # few entries often grow by chance
    margin = np.maximum(
        np.minimum(_MARGIN_PER_GROWTH * growths, most_margin),
        1 + 1 / np.maximum(np.minimum(entries, 2 * problem.cell_sizes**2), 1),
    )
    least = np.where(steady_rounds > 0, _LEAST_STEADY_WEIGHT, 1)
    least = np.maximum(np.maximum(margin * backlog / senders, least) / reach, 1 / _MOST_REACH)
    return np.maximum(wanted, 1), np.maximum(wanted, least)


def _weighted(problem: Problem, patience: np.ndarray, noise_weight: np.ndarray) -> Problem:
    """Return the problem whose plain errors are the weighted ones, at receivers √ρ times as large.

    Its own channels are √ρ times weaker. Their estimation errors are not, and so count ρ times:
    feedback cannot repair what a device does not know.
    """
    own_scale = np.where(problem.membership, patience[..., None] ** -0.5, 1)
    channels = problem.channels.reshape(*patience.shape, -1, problem.n_devices)
    return problem.replace(
        channels=(channels * own_scale[:, :, None]).reshape(problem.channels.shape),
        noise_w=problem.noise_w * (noise_weight / patience).reshape(problem.noise_w.shape),
        mean_gain=None,  # the descent does not use it, and it would be checked again
    )
