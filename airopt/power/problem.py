"""The power-control problem: its checked inputs, and its form in normalised units."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from airopt.core import checks
from airopt.core.lazy import LazyModule, computed_once
from airopt.core.units import ratio_to_db
from airopt.power.allocation import Allocation
from airopt.power.arguments import (
    checked_amount,
    checked_channels,
    checked_layout,
    spread,
)
from airopt.power.normalised import Normalised
from airopt.power.records import Projection, Settings
from airopt.power.round import Round
from airopt.power.tolerances import HIGHEST_SNR_DB
from airopt.radio.association import membership

_EXACT = np.zeros((0, 0, 0))
_EXACT.setflags(write=False)
model_kernel = LazyModule("airopt.power._model_kernel")


class Problem:
    """What flat, multi-antenna and wideband problems share: their arguments, checked and copied."""

    _AXES: ClassVar[tuple[str, ...]]

    channels: np.ndarray
    cell_of: np.ndarray
    cell_sizes: np.ndarray
    cell_order: np.ndarray
    noise_w: np.ndarray
    max_power_w: np.ndarray
    signal_std: np.ndarray
    gap_weight: np.ndarray
    channel_error: np.ndarray | None
    mean_gain: np.ndarray | None
    cell_power_w: np.ndarray | None
    phase_error_rad: np.ndarray | None
    batch_shape: tuple[int, ...]
    n_draws: int
    n_cells: int
    n_devices: int
    _given: dict[str, Any]
    _round: Round | None

    def __init__(
        self,
        channels: ArrayLike,
        cell_of: ArrayLike,
        noise_w: ArrayLike,
        max_power_w: ArrayLike = 1.0,
        signal_std: ArrayLike = 1.0,
        gap_weight: ArrayLike = 1.0,
        channel_error: ArrayLike | None = None,
        mean_gain: ArrayLike | None = None,
        cell_power_w: ArrayLike | None = None,
        phase_error_rad: ArrayLike | None = None,
        round: Round | None = None,
    ) -> None:
        channels = checked_channels(channels)
        shape, axes = channels.shape, len(self._AXES)
        if len(shape) < axes or 0 in shape:
            raise ValueError(
                f"channels must have shape (..., {', '.join(self._AXES)}), with no empty axis; "
                f"got {shape}."
            )
        batch, cells, devices = shape[:-axes], shape[self._AXES.index("cells") - axes], shape[-1]
        cell_of, cell_sizes, cell_order = checked_layout(cell_of, cells, devices)
        given = {
            "noise_w": checked_amount("noise_w", noise_w, positive=True),
            "max_power_w": checked_amount("max_power_w", max_power_w),
            "signal_std": checked_amount("signal_std", signal_std),
            "gap_weight": checked_amount("gap_weight", gap_weight, positive=True),
        }
        per_cell, per_device = (*batch, cells), (*batch, devices)
        vars(self).update(
            channels=channels,
            cell_of=cell_of,
            cell_sizes=cell_sizes,
            cell_order=cell_order,
            noise_w=spread("noise_w", given["noise_w"], per_cell, "cell"),
            max_power_w=spread("max_power_w", given["max_power_w"], per_device, "device"),
            signal_std=spread("signal_std", given["signal_std"], per_device, "device"),
            gap_weight=spread("gap_weight", given["gap_weight"], per_cell, "cell"),
            channel_error=None,
            mean_gain=None,
            cell_power_w=None,
            phase_error_rad=None,
            batch_shape=batch,
            n_draws=math.prod(batch),
            n_cells=cells,
            n_devices=devices,
            _given=given,
            _round=round,
        )
        if channel_error is not None:
            given["channel_error"] = variance = checked_amount("channel_error", channel_error)
            if np.any(variance) or np.ndim(variance):
                vars(self)["channel_error"] = spread("channel_error", variance, shape, "link")
        if mean_gain is not None:
            given["mean_gain"] = gain = checked_amount("mean_gain", mean_gain)
            vars(self)["mean_gain"] = checks.fitted(
                "mean_gain", np.asarray(gain), shape, "a scalar or one value per link"
            )
        if cell_power_w is not None:
            given["cell_power_w"] = budget_w = checked_amount("cell_power_w", cell_power_w)
            vars(self)["cell_power_w"] = spread("cell_power_w", budget_w, per_cell, "cell")
        if phase_error_rad is not None:
            given["phase_error_rad"] = std_rad = checks.phase_error(phase_error_rad).copy()
            if np.any(std_rad) or np.ndim(std_rad):
                std_rad = spread("phase_error_rad", std_rad, per_device, "device")
                vars(self)["phase_error_rad"] = std_rad

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A problem cannot change; use problem.replace({name}=...).")

    def __getstate__(self) -> dict[str, Any]:
        known = {} if self._round is None else {"round": self._round}
        return {"channels": self.channels, "cell_of": self.cell_of, **self._given, **known}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Problem.__init__(self, **arguments)

    def replace(self, **changes: Any) -> Self:
        """Return the same problem with some arguments changed."""
        return type(self)(**{**self.__getstate__(), **changes})

    def select(self, draws: int | np.ndarray) -> Self:
        """Return the problem of one draw or of several, numbered as if the batch had one axis."""
        spread_out = {name: getattr(self, name) for name in ("channels", *self._given)}
        return self.replace(
            round=self._round and self._round.select(draws),
            **{
                name: self.flat(full)[draws]
                for name, full in spread_out.items()
                if full is not None
            },
        )

    @property
    def round(self) -> Round:
        """What the round of training knows; outside training, a first round that owes nothing."""
        return self._round or Round.without_training(self.signal_std, self.cell_sizes[self.cell_of])

    def in_round(self, round: Round) -> Self:
        """Return `replace(round=round)`, without checking and copying the arrays again."""
        problem = object.__new__(type(self))
        vars(problem).update(vars(self), _round=round)
        return problem

    def rescaled(self, channel_factor: np.ndarray, noise_factor: np.ndarray) -> Self:
        """Return the problem with its channels and noise times positive factors, unchecked."""
        channels, noise_w = self.channels * channel_factor, self.noise_w * noise_factor
        channels.setflags(write=False)
        noise_w.setflags(write=False)
        problem, given = object.__new__(type(self)), self._given | {"noise_w": noise_w}
        # What is computed once bears the name of a property, and must be computed again.
        arguments = {name: x for name, x in vars(self).items() if not hasattr(type(self), name)}
        vars(problem).update(arguments, channels=channels, noise_w=noise_w, _given=given)
        return problem

    def in_phase(self, allocation: Allocation, channels: ArrayLike | None = None) -> np.ndarray:
        r"""Return the amplitudes that reach the real part of each receiver, per root watt.

        These are :math:`\Lambda` of eq. (37): signed, with shape (..., cells, devices). Devices
        set their phases from the problem's channels, while the signal crosses `channels`, which
        are the problem's own by default. An error of phase counts only if `channels` holds it.
        """
        raise NotImplementedError

    def single_antenna(self, allocation: Allocation) -> "PowerProblem":
        """Return the equivalent problem with one antenna, at the allocation's combiners."""
        raise NotImplementedError

    def after_combining(self, allocation: Allocation) -> "PowerProblem":
        """Like `single_antenna`, but with complex channels, to which the phases still apply."""
        raise NotImplementedError

    @computed_once
    def membership(self) -> np.ndarray:
        """(cells, devices) bool: whether each cell serves each device."""
        served = membership(self.cell_of, self.n_cells)
        served.setflags(write=False)
        return served

    @property
    def answer_shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of an allocation's `power_w` and `denoise`."""
        return self.max_power_w.shape, self.noise_w.shape

    @property
    def peak_power_w(self) -> np.ndarray:
        """(..., devices): the most that a device can send, by its own budget and its cell's."""
        if self.cell_power_w is None:
            return self.max_power_w
        peak_w = np.minimum(self.max_power_w, self.cell_power_w.take(self.cell_of, axis=-1))
        peak_w.setflags(write=False)
        return peak_w

    def cell_budget_factor(self, power_w: np.ndarray) -> np.ndarray:
        """Return (..., cells): the factor, at most 1, that fits a cell's powers to its budget."""
        if self.cell_power_w is None:
            return np.ones(self.noise_w.shape)
        total_w = power_w @ self.membership.T
        over = total_w > self.cell_power_w
        return np.divide(self.cell_power_w, total_w, where=over, out=np.ones(total_w.shape))

    def _crossed(self, channels: ArrayLike | None) -> np.ndarray:
        if channels is None:
            return self.channels
        crossed = checks.finite("channels", channels, complex)
        return spread("channels", crossed, self.channels.shape, "link")

    def median_ratios_db(self) -> tuple[float, float]:
        """Return the median signal-to-noise and interference-to-noise ratios at full power [dB].

        The first is over draws and devices, the second over draws and cells. One cell has no
        interference, which gives minus infinity. Antennas are averaged.
        """
        shape = (self.n_draws, self.n_cells, -1, self.n_devices)
        gain = np.mean(np.abs(self.channels.reshape(shape)) ** 2, axis=2)
        ratio = gain * self.flat(self.peak_power_w)[:, None] / self.flat(self.noise_w)[..., None]
        own = self.membership
        medians = np.median(ratio[:, own]), np.median(ratio.sum(axis=-1, where=~own))
        return float(ratio_to_db(medians[0])), float(ratio_to_db(medians[1]))

    def flat(self, array: np.ndarray) -> np.ndarray:
        """Return an array that starts with the problem's leading axes, with those made one."""
        return array.reshape(self.n_draws, *array.shape[len(self.batch_shape) :])

    def __repr__(self) -> str:
        lengths = self.channels.shape[-len(self._AXES) :]
        parts = [f"{axis}={length}" for axis, length in zip(self._AXES, lengths, strict=True)]
        parts += [f"draws={self.batch_shape}"] if self.batch_shape else []
        snr_db, inr_db = self.median_ratios_db()
        parts += [f"median SNR {snr_db:.1f} dB", f"median INR {inr_db:.1f} dB"]
        parts += ["estimated channels"] if np.any(self.channel_error) else []
        return f"<{type(self).__name__}: {', '.join(parts)}>"


class PowerProblem(Problem):
    r"""One round of power control, for one channel draw or a batch of independent ones.

    The arguments come back as read-only attributes, spread to their full shapes, beside
    `batch_shape`, `n_draws`, `n_cells`, `n_devices` and `cell_sizes`.

    Parameters
    ----------
    channels : (..., cells, devices) complex
        Amplitude :math:`h` from each device to each access point. Leading axes are draws.
    cell_of : (devices,) int
        The serving cell of each device. Cells may differ in size, and none may be empty.
    noise_w : float or (..., cells) float
        Complex noise power :math:`\sigma^2` [W]. The receiver keeps the real part, and so half.
    max_power_w : float or (..., devices) float
        Transmit power budget :math:`P` [W].
    signal_std : float or (..., devices) float
        Standard deviation :math:`\upsilon` of the entries of each device's message.
    gap_weight : float or (..., cells) float
        :math:`J L \eta^2` of Theorem 1: ``gap = gap_weight * mse``.
    channel_error : float or array that broadcasts to `channels`, optional
        Makes `channels` estimates: the truth is those plus CN(0, `channel_error`).
    mean_gain : array that broadcasts to `channels`, optional
        Each link's power gain averaged over the fading, for policies that reason about fading.
    cell_power_w : float or (..., cells) float, optional
        A budget for each cell's devices together [W], beside each device's own.
    phase_error_rad : float or (..., devices) float, optional
        Standard deviation :math:`\tau` of each device's Gaussian error of phase.
    round : Round, optional
        What the round of training knows. A `Controller` sets it.
    """

    _AXES = ("cells", "devices")

    def in_phase(
        self, allocation: Allocation | None = None, channels: ArrayLike | None = None
    ) -> np.ndarray:
        phasor = self.aligned[0] if allocation is None or allocation.aligned else allocation.phasor
        return self._project(self._crossed(channels), phasor)[1].reshape(self.channels.shape)

    def single_antenna(self, allocation: Allocation | None = None) -> "PowerProblem":
        return self

    def after_combining(self, allocation: Allocation | None = None) -> "PowerProblem":
        return self

    def at_phases(self, phasor: np.ndarray) -> "PowerProblem":
        """Return the problem with real channels that is left once the transmit phases are set."""
        mean, error = self.projected(phasor)[1]
        return self.replace(
            channels=mean.reshape(self.channels.shape),
            channel_error=error.reshape(self.channels.shape) if error.size else None,
            phase_error_rad=None,
        )

    def own(self, links: np.ndarray) -> np.ndarray:
        """Return (draws, devices): of a value per link, those of the devices' own cells."""
        return self.flat(links)[:, self.cell_of, np.arange(self.n_devices)]

    def run(self, loop: Any, *arguments: Any) -> None:
        """Call a kernel that visits each link once, over all the draws."""
        if self.n_draws == 1:
            loop(0, 1, *arguments)
        else:
            cost_s = model_kernel.LINK_COST_S * (self.n_cells + 4) * self.n_devices
            model_kernel.in_threads(loop, self.n_draws, cost_s, *arguments)

    @computed_once
    def aligned(self) -> tuple[np.ndarray, Projection]:
        """`projected`, with each device cancelling the phase of the channel to its own cell."""
        return self.projected(None)

    def projected(self, phasor: np.ndarray | None) -> tuple[np.ndarray, Projection]:
        r"""Return the (draws, devices) phasors, and what reaches each receiver's real part.

        Where a link would deliver :math:`c + jd`, a Gaussian error of phase leaves a real part of
        mean :math:`c\, e^{-\tau^2/2}`, and of variance
        :math:`\big(c^2 (1 - e^{-\tau^2})^2 + d^2 (1 - e^{-2\tau^2})\big) / 2`.
        """
        phasor, in_phase = self._project(self.channels, phasor)
        error = _EXACT if self.channel_error is None else self.flat(self.channel_error)
        if self.phase_error_rad is None:
            return phasor, Projection(in_phase, error)
        variance = self.flat(self.phase_error_rad)[:, None] ** 2
        quadrature = (self.flat(self.channels) * phasor[:, None]).imag
        scattered = (in_phase * np.expm1(-variance)) ** 2 - quadrature**2 * np.expm1(-2 * variance)
        links = Projection(
            in_phase * np.exp(-variance / 2), scattered + (error if error.size else 0)
        )
        for array in links:
            array.setflags(write=False)
        return phasor, links

    def _project(
        self, channels: np.ndarray, phasor: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        draws, _, devices = shape = (self.n_draws, self.n_cells, self.n_devices)
        turn, in_phase = np.empty((draws, devices), complex), np.empty(shape)
        if phasor is not None:
            turn[:] = phasor.reshape(turn.shape)
        flat = channels.reshape(shape)
        self.run(model_kernel.project, flat, self.cell_of, phasor is None, turn, in_phase)
        turn.setflags(write=False)
        in_phase.setflags(write=False)
        return turn, in_phase

    @computed_once
    def settings(self) -> Settings:
        """What the errors depend on besides the channels, flat over the draws."""
        return Settings(
            self.noise_w.reshape(-1, self.n_cells),
            self.signal_std.reshape(-1, self.n_devices),
            self.gap_weight.reshape(-1, self.n_cells),
            self.cell_of,
            self.cell_order,
            self.cell_sizes,
        )

    @computed_once
    def normalised(self) -> Normalised:
        """The problem with aligned phases and without units, flat over its draws."""
        draws, cells, devices = self.n_draws, self.n_cells, self.n_devices
        per_device = draws, devices
        form = Normalised(
            gain=np.empty((draws, cells, devices)),
            amplitude=np.empty(per_device),
            own_error=np.empty(per_device),
            signal=np.empty(per_device),
            silent_gap=np.empty((draws, cells)),
            cell_of=self.cell_of,
            cell_order=self.cell_order,
        )
        peak_w = self.peak_power_w.reshape(per_device)
        self.run(model_kernel.normalise, self.aligned[1], self.settings, peak_w, form)
        if not form.gain.item(form.gain.argmax()) < 2 * 10 ** (HIGHEST_SNR_DB / 10):
            raise ValueError(
                f"A link's SNR is above the limit of {HIGHEST_SNR_DB} dB. Raise noise_w, or check "
                "that the channels are amplitudes and the powers are in watts."
            )
        return form


def check_problem(
    name: str, problem: Any, most_cells: float = math.inf, *, cell_budgets: bool = False
) -> None:
    """Refuse a problem that the policy `name` cannot take.

    That is one with several antennas, with more than `most_cells` cells, or with `cell_power_w`
    unless the policy honours `cell_budgets`.
    """
    if not isinstance(problem, PowerProblem):
        raise ValueError(
            f"{name} takes a PowerProblem; got {type(problem).__name__}. With several antennas, "
            "wrap the policy: Beamforming(policy=...). With subcarriers, call power.step, or "
            "pass problem.equal_split."
        )
    if problem.n_cells > most_cells:
        raise ValueError(f"{name} is limited to {most_cells:,} cells; got {problem.n_cells:,}.")
    if problem.cell_power_w is not None and not cell_budgets:
        raise ValueError(
            f"{name} cannot honour cell_power_w, a budget for a cell's devices together. Leave "
            "that out, or use a policy that does, such as Pareto."
        )
