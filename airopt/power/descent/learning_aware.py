"""The policy of the default link: what error feedback cannot repair costs the most."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np

from airopt.core import checks
from airopt.core.lazy import LazyModule
from airopt.power.allocation import Allocation
from airopt.power.alone import optimum_alone
from airopt.power.antennas import MultiAntennaProblem
from airopt.power.certified.solver import check_phases
from airopt.power.descent.engine import Cost, allocation, descend
from airopt.power.problem import PowerProblem, Problem
from airopt.power.wideband import splits_equally

_kernel = LazyModule("airopt.power.descent._learning_weights_kernel")
_TOLERANCE = 1e-2  # of the objective: far below what a learning curve can show
_BEST_FADE = 10.0  # Rayleigh fading seldom gives more: past it, the mean gain is out of date
_HIGH_SNR = 1e30  # where no mean gains are known


@dataclass(frozen=True)
class LearningAware:
    r"""Powers and denoising factors for a link with error feedback: a local minimum of

    .. math:: \sum_m \pi_m (\text{misalignment}_m + \beta_m \text{noise}_m
        + \alpha\, \rho_m \text{interference}_m) / V_m

    Feedback delivers later what misalignment held back, while noise and interference stay in the
    model. Interference can also be dodged by waiting for a better fade, so it costs more. Receivers
    keep the scales that come out, which are not those of least `mse`.

    :math:`V_m` is the sum of the squares of the cell's `problem.round.fresh_std`, so a cell counts
    for more while feedback owes it more. The noise is paid for in the sum, so its energy is at most
    1/(4β) of the messages'. A sum gives nothing up for a cell that cannot be helped.

    A cell stays silent where it could recover less than 0.07% of its signal, or where its SNR at
    the problem's `mean_gain` is below −34 dB. The second limit is lower for messages of more than
    20 entries, and both are up to four times as high for few senders with short messages. Outside
    training, messages count as short.

    The weights follow the cell's K senders, whose messages are c times as large as their updates:

    .. math:: \rho_m = \max(w, 1), \qquad \beta_m = \max\Big(w,\ \frac{s\, c}{K r}\Big), \qquad
        w = \min\big((1.5 / c)^6,\ r\big)

    - A cell that owes little waits for better fades, and one that owes much takes more noise in
      order to hear its weak devices.
    - Both are risks while the model moves fast. So the reach r is 1 at first, and rises with
      `problem.round.steady_rounds` to 12, or K if that is less. In s c / (K r) it is at most K − 2.
      :math:`\beta_m` is at least 1 until the updates are steady, and then at least 0.55/r and 1/12.
    - The messages bring c/(βK) times as much noise as descent into the mean. The margin s is up to
      2 where few devices or entries average little of the noise out, and rises to 3, 6 and then 8
      as the updates grow. It is at most 1 more than the number of entries.
    - The priority :math:`\pi_m` is 4 to the power of `growths`, and at most 256. A cell that is
      served only by turns gets its updates in bursts, and they may grow from that. Where
      :math:`\beta_m > \rho_m`, it also makes up for the share of its signal that this costs a cell.
    - Under momentum b, s is up to 1.4/(1 − b) for few senders or a very low SNR. That margin falls
      with `steady_rounds`, more slowly with more `jitter`, and is back for good after `has_risen`.

    Parameters
    ----------
    interference_weight : float
        :math:`\alpha`. More helps where interference dominates, at a delay that momentum dislikes.
    phases : {"aligned", "free"}
        As for `Pareto`. With antennas they are always free.
    scales_entries : bool
        In a link, share each message's power among its entries by their usual sizes.
    control_variates : bool
        In a link, have devices leave out the part of their updates that the others would cancel.

    Attributes
    ----------
    most_repaid : float
        Error feedback adds at most this many updates to one message. A weak device's debt then
        arrives evenly, where one burst would throw a model with steep directions off its course.
    """

    interference_weight: float = 3.0
    phases: Literal["aligned", "free"] = "free"
    scales_entries: bool = True
    control_variates: bool = True

    most_repaid: ClassVar[float] = 2.0
    takes_antennas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.number("interference_weight", self.interference_weight, 0, 1e6)
        check_phases(self.phases)

    @splits_equally
    def __call__(self, problem: Problem) -> Allocation:
        cell_weight, patience, noise_weight, least_recovered = _weights(problem)
        weighted = _weighted(problem, patience, noise_weight)
        plain = weighted.matched if isinstance(weighted, MultiAntennaProblem) else weighted
        # A cell that could not be heard even alone must not make the others give way to it. The
        # weight on its noise makes it no more audible, and no less.
        most_missed = np.maximum(1 - least_recovered / noise_weight, 0)
        missed = optimum_alone(cast(PowerProblem, plain)).error
        # With a heavy weight on its noise a cell recovers less, and must not count for less.
        heavier = np.maximum(noise_weight / patience, 1)
        share_left = 1 - missed * (1 - 1 / heavier)  # of what it would recover at a weight of 1
        cell_weight *= (missed < most_missed) / share_left
        cost = Cost(cell_weight * problem.cell_sizes**2, self.interference_weight)
        found = descend(weighted, cost, phases=self.phases, tolerance=_TOLERANCE)
        signal_energy = problem.flat(problem.signal_std) ** 2 @ problem.membership.T
        heard = found.error * problem.cell_sizes**2 < most_missed * signal_energy
        found = found._replace(
            power_w=found.power_w * heard[:, problem.cell_of],
            receiver=(found.receiver.T * (heard / np.sqrt(patience)).T).T,
        )
        return allocation(problem, found, keep_scale=True)


def _weights(problem: Problem) -> Any:
    """Return the kernel's `Weights`."""
    known, std = problem.round, problem.signal_std
    by_device = np.empty((len(_kernel.CellSums._fields), *std.shape))
    terms = _kernel.CellSums(
        devices=1,
        senders=std > 0,
        fresh_energy=known.fresh_std**2,
        message_energy=std**2,
        amplitude=std * np.sqrt(_mean_snr(problem)),
        entries=known.entries,
        steady_rounds=known.steady_rounds,
        growths=known.growths,
        jitter=known.jitter,
        has_risen=known.has_risen,
        momentum=known.momentum,
    )
    for row, term in enumerate(terms):
        by_device[row] = term
    sums = by_device.reshape(len(terms), problem.n_draws, -1) @ problem.membership.T
    weights = _kernel.Weights(*np.empty((4, *sums.shape[1:])))
    _kernel.fill(_kernel.CellSums(*sums), weights)
    return weights


def _mean_snr(problem: Problem) -> np.ndarray | float:
    """Return each device's SNR at full power and its mean gain, summed over the antennas."""
    if problem.mean_gain is None:
        return _HIGH_SNR
    gain = np.maximum(problem.mean_gain, np.abs(problem.channels) ** 2 / _BEST_FADE)
    links = gain.reshape(*problem.noise_w.shape, -1, problem.n_devices)
    per_watt = (links.sum(axis=-2) / problem.noise_w[..., None] * problem.membership).sum(axis=-2)
    return per_watt * problem.peak_power_w


def _weighted(problem: Problem, patience: np.ndarray, noise_weight: np.ndarray) -> Problem:
    """Return the problem whose plain errors are the weighted ones, at receivers √ρ times as large.

    Its own channels are √ρ times weaker. Their estimation errors are not, and so count ρ times:
    feedback cannot repair what a device does not know.
    """
    per_cell = problem.noise_w.shape
    antennas = (1,) * isinstance(problem, MultiAntennaProblem)
    own_scale = np.where(problem.membership, patience[..., None] ** -0.5, 1)
    return problem.rescaled(
        own_scale.reshape(*per_cell, *antennas, -1), (noise_weight / patience).reshape(per_cell)
    )
