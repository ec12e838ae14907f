"""A network of cells, and the channels it has in each trial and round."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from airopt.core import checks
from airopt.core.limits import check_size
from airopt.core.streams import Streams
from airopt.radio.association import checked_cell_of, membership
from airopt.radio.band import Band
from airopt.radio.channels import Channels, estimated, with_phase_error
from airopt.radio.fading import Fading, Rayleigh
from airopt.radio.geometry import Layout, Positions, hexagonal_sites
from airopt.radio.path_loss import PathLoss, PowerLaw
from airopt.radio.recording import Recording
from airopt.radio.sites import AroundSites, given_sites, recorded_sites, warn_if_normalised
from airopt.radio.sources import Propagation, check_path_loss

# Table 2 of the multi-cell paper
_NOISE_W, _MAX_POWER_W = 1e-7, 1.0
_PATH_LOSS, _FADING = PowerLaw(), Rayleigh()


@dataclass(frozen=True, eq=False)
class Network:
    r"""Cells, their devices and the channels between them.

    Build one with `hexagonal`, `from_positions` or `from_channels`.

    Attributes
    ----------
    cell_of : (devices,) int
        The serving cell, the same in every trial.
    noise_w : float or (cells,) float
        Complex noise power at each AP antenna [W].
    max_power_w : float or (devices,) float
        Transmit power budget [W].
    estimation_error : float
        The share :math:`\epsilon` of each link's mean gain :math:`\beta` that its estimate misses:

        .. math:: \hat h = (1 - \epsilon) h + \sqrt{\epsilon (1 - \epsilon) \beta}\, w,
            \qquad w \sim \mathcal{CN}(0, 1)

        The true channel :math:`h` is the same for every :math:`\epsilon`. Under Rayleigh fading it
        is exactly the estimate plus independent :math:`\mathcal{CN}(0, \epsilon\beta)`; otherwise
        the error has that variance and is uncorrelated with the estimate.
    cell_power_w : float or (cells,) float, optional
        A budget for each cell's devices together [W], beside each device's own.
    phase_error_rad : float or (devices,) float
        Standard deviation of the Gaussian error in a device's transmit phase, drawn each round.
    bandwidth_hz : float, optional
        Channel uses per second, which gives a simulation its seconds and joules. With subcarriers,
        the noise and the budgets are totals over this band.
    """

    source: Propagation | Recording = field(repr=False)
    cell_of: np.ndarray
    noise_w: float | np.ndarray
    max_power_w: float | np.ndarray
    estimation_error: float
    cell_power_w: float | np.ndarray | None = None
    phase_error_rad: float | np.ndarray = 0.0
    bandwidth_hz: float | None = None

    def __post_init__(self) -> None:
        cell_of = checked_cell_of(self.cell_of, self.n_cells, self.n_devices)
        phase_std_rad = checks.phase_error(self.phase_error_rad)
        checked = {
            "cell_of": _read_only(cell_of),
            "noise_w": _watts("noise_w", self.noise_w, self.n_cells, "cell"),
            "max_power_w": _watts("max_power_w", self.max_power_w, self.n_devices, "device"),
            "estimation_error": checks.number("estimation_error", self.estimation_error, 0, 1),
            "phase_error_rad": _one_or_each(
                "phase_error_rad", phase_std_rad, self.n_devices, "device"
            ),
        }
        if self.cell_power_w is not None:
            checked["cell_power_w"] = _watts(
                "cell_power_w", self.cell_power_w, self.n_cells, "cell"
            )
        if self.bandwidth_hz is not None:
            checks.number("bandwidth_hz", self.bandwidth_hz, 0, strict=True)
        if self.estimation_error == 1:
            raise ValueError("estimation_error must be below 1, at which nothing is known.")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def hexagonal(
        cls,
        cells: int = 2,
        devices_per_cell: int | Sequence[int] = 10,
        *,
        spacing_m: float = 40.0,
        radius_m: float | None = None,
        association: Literal["disc", "strongest"] = "disc",
        path_loss: PathLoss = _PATH_LOSS,
        fading: Fading = _FADING,
        shadowing_db: float | None = None,
        antennas: int | None = None,
        subcarriers: int | None = None,
        bandwidth_hz: float | None = None,
        delay_spread_s: float | None = None,
        noise_w: float | np.ndarray = _NOISE_W,
        max_power_w: float | np.ndarray = _MAX_POWER_W,
        estimation_error: float = 0.0,
        cell_power_w: float | np.ndarray | None = None,
        phase_error_rad: float | np.ndarray = 0.0,
    ) -> Self:
        """Return APs on a hexagonal grid, with devices dropped anew around them in each trial.

        Parameters
        ----------
        cells
            The first AP is at the origin and the second on the x axis; 7, 19, 37... fill rings.
        devices_per_cell
            One number, or one for each cell.
        spacing_m
            Distance between neighbouring APs.
        radius_m
            Devices are uniform on a disc of this radius, half the spacing unless given, but never
            nearer to their AP than the path-loss model allows.
        association
            With "disc", a device joins the AP of the disc that it is dropped on. With "strongest",
            it joins the AP of highest mean gain after shadowing. Devices are then dropped until
            every cell has its number, and one whose AP is already full is left out.
        shadowing_db
            Standard deviation of log-normal shadowing; None takes the path-loss model's own.
        antennas
            At each AP. Any number, 1 included, gives the channels an antenna axis.
        subcarriers, bandwidth_hz, delay_spread_s
            Channels then have shape (..., subcarriers, cells, devices). The scatter has an
            exponential delay profile, with this root-mean-square spread.
        """
        checks.choice("association", association, ["disc", "strongest"])
        sizes = _cell_sizes(checks.count("cells", cells), devices_per_cell)
        spacing_m = checks.number("spacing_m", spacing_m, 0, 1e9, strict=True)
        radius_m = spacing_m / 2 if radius_m is None else radius_m
        radius_m = checks.number("radius_m", radius_m, 0, 1e9, strict=True)
        check_path_loss(path_loss)
        aps_m, cell_of = spacing_m * hexagonal_sites(cells), np.arange(cells).repeat(sizes)
        reach_m = [radius_m, np.abs(aps_m[:, np.newaxis] - aps_m).max() + radius_m]
        reach_m += [max(spacing_m - radius_m, 0)] if cells > 1 else []
        fix = "A device can be that far from an AP: change spacing_m, radius_m or the model."
        path_loss.check_range(np.array(reach_m), fix)
        layout = Layout(aps_m, aps_m[cell_of], path_loss.range_m[0], radius_m)
        band = Band.of(subcarriers, bandwidth_hz, delay_spread_s)
        strongest_ap = cell_of if association == "strongest" else None
        source = Propagation(layout, path_loss, fading, shadowing_db, antennas, band, strongest_ap)
        radio = noise_w, max_power_w, estimation_error, cell_power_w, phase_error_rad, bandwidth_hz
        return cls(source, cell_of, *radio)

    @classmethod
    def from_positions(
        cls,
        ap_positions_m: ArrayLike,
        device_positions_m: ArrayLike | AroundSites,
        cell_of: ArrayLike | None = None,
        *,
        clamp_distance: bool = False,
        drop_idle_aps: bool = False,
        path_loss: PathLoss = _PATH_LOSS,
        fading: Fading = _FADING,
        shadowing_db: float | None = None,
        antennas: int | None = None,
        subcarriers: int | None = None,
        bandwidth_hz: float | None = None,
        delay_spread_s: float | None = None,
        noise_w: float | np.ndarray = _NOISE_W,
        max_power_w: float | np.ndarray = _MAX_POWER_W,
        estimation_error: float = 0.0,
        cell_power_w: float | np.ndarray | None = None,
        phase_error_rad: float | np.ndarray = 0.0,
    ) -> Self:
        """Return a network whose APs, and perhaps devices, stand at given places in every trial.

        Parameters
        ----------
        ap_positions_m : (cells, 2 or 3) float
        device_positions_m : (devices, 2 or 3) float, or AroundSites
            Coordinates (x, y), and perhaps heights. `PowerLaw` takes any heights into its
            distances; those of a TR 38.901 model must be the model's own.
        cell_of : (devices,) int, optional
            Unless given, each device joins the AP of strongest mean gain before shadowing, which
            is the nearest one.
        clamp_distance
            Give a link that is too short for the model the loss at the model's least distance.
        drop_idle_aps
            Leave out the APs that serve no device, and renumber the other cells.
        """
        options = {"clamp_distance": clamp_distance, "drop_idle_aps": drop_idle_aps}
        layout, path_loss, cell_of, strongest_ap = given_sites(
            ap_positions_m, device_positions_m, cell_of, path_loss, **options
        )
        band = Band.of(subcarriers, bandwidth_hz, delay_spread_s)
        source = Propagation(layout, path_loss, fading, shadowing_db, antennas, band, strongest_ap)
        radio = noise_w, max_power_w, estimation_error, cell_power_w, phase_error_rad, bandwidth_hz
        return cls(source, cell_of, *radio)

    @classmethod
    def from_channels(
        cls,
        channels: ArrayLike,
        cell_of: ArrayLike | None = None,
        *,
        drop_idle_aps: bool = False,
        subcarriers: int | bool = False,
        bandwidth_hz: float | None = None,
        noise_w: float | np.ndarray = _NOISE_W,
        max_power_w: float | np.ndarray = _MAX_POWER_W,
        estimation_error: float = 0.0,
        cell_power_w: float | np.ndarray | None = None,
        phase_error_rad: float | np.ndarray = 0.0,
    ) -> Self:
        """Return a network that plays recorded channels, one draw a round.

        Trials take separate stretches of the draws, whatever the seed, and repeat them once none
        is left. A single draw is a static channel.

        Parameters
        ----------
        channels : complex
            Amplitudes of shape (cells, devices), (draws, cells, devices) or
            (draws, cells, antennas, devices).
        cell_of : (devices,) int, optional
            Unless given, each device joins the AP of strongest gain, averaged over the draws.
        drop_idle_aps
            Leave out the APs that serve no device, and renumber the other cells.
        subcarriers
            True, or their number, if `channels` have shape (subcarriers, cells, devices) or
            (draws, subcarriers, cells, devices).
        """
        source, cell_of = recorded_sites(channels, cell_of, bool(subcarriers), drop_idle_aps)
        if subcarriers and subcarriers is not True and subcarriers != source.shape[0]:
            raise ValueError(
                f"subcarriers is {subcarriers!r}, but the channels have {source.shape[0]}. Their "
                "shape must be (draws, subcarriers, cells, devices)."
            )
        radio = noise_w, max_power_w, estimation_error, cell_power_w, phase_error_rad, bandwidth_hz
        network = cls(source, cell_of, *radio)
        warn_if_normalised(source, network.noise_w, network.max_power_w)
        return network

    @property
    def n_cells(self) -> int:
        """The number of cells, each with one AP."""
        return self.source.shape[1 if self.source.wideband else 0]

    @property
    def n_devices(self) -> int:
        """The number of devices in all cells together."""
        return self.source.shape[-1]

    @cached_property
    def membership(self) -> np.ndarray:
        """(cells, devices) bool: whether each cell serves each device."""
        return _read_only(membership(self.cell_of, self.n_cells))

    @cached_property
    def cell_sizes(self) -> np.ndarray:
        """(cells,) int: the number of devices in each cell."""
        return _read_only(np.bincount(self.cell_of))

    def sum_by_cell(self, values: np.ndarray) -> np.ndarray:
        """Return the (..., cells) sums of (..., devices) values, as floats."""
        return values @ self._summing_matrix

    @cached_property
    def _summing_matrix(self) -> np.ndarray:
        return _read_only(self.membership.T.astype(float, order="C"))

    @cached_property
    def members(self) -> tuple[np.ndarray, ...]:
        """Each cell's devices, in order."""
        return tuple(_read_only(np.flatnonzero(served)) for served in self.membership)

    @property
    def antennas(self) -> int | None:
        """The length of the channels' antenna axis, or None if they have none."""
        has_axis = len(self.source.shape) == 3 and not self.source.wideband
        return self.source.shape[1] if has_axis else None

    @property
    def subcarriers(self) -> int | None:
        """The length of the channels' subcarrier axis, or None if they have none."""
        return self.source.shape[0] if self.source.wideband else None

    def positions(self, seed: int = 0, trial: int = 0) -> Positions | None:
        """Return where APs and devices stand in one trial, or None for recorded channels."""
        if isinstance(self.source, Recording):
            return None
        trial = checks.count("trial", trial, 0)
        devices_m, _ = self.source.deploy(Streams.seeded(seed, range(trial, trial + 1)))
        return self.source.layout.positions(devices_m[0])

    def draw(self, n: int, seed: int = 0) -> np.ndarray:
        """Return the true channels of the first round of `n` trials.

        The complex amplitudes have shape (n, cells, devices), (n, cells, antennas, devices) or
        (n, subcarriers, cells, devices).
        """
        self._check_size(checks.count("The number of draws", n))
        return next(self.source.start(Streams.seeded(seed, n))[1])

    def rounds(self, random: Streams, length: int = 1) -> Iterator[Channels]:
        """Yield each round's channels without end, for the trials of `Streams.seeded`.

        Positions, shadowing and line of sight stay fixed within a trial. `length` is the number of
        rounds that a trial will last, by which a recording gives each one a stretch of its own.
        """
        self._check_size(len(random))
        if isinstance(self.source, Recording):
            mean_gain, rounds = self.source.start(random, length)
        else:
            mean_gain, rounds = self.source.start(random)
        channels = estimated(rounds, mean_gain, self.estimation_error, random)
        if np.any(self.phase_error_rad):
            return with_phase_error(channels, self.phase_error_rad, random)
        return channels

    def _check_size(self, draws: int) -> None:
        check_size("The array of channels", (draws, *self.source.shape), 16)


def _read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def _watts(name: str, value: ArrayLike, length: int, owner: str) -> float | np.ndarray:
    return _one_or_each(name, checks.watts(name, value), length, owner)


def _one_or_each(name: str, values: np.ndarray, length: int, owner: str) -> float | np.ndarray:
    if values.ndim == 0:
        return float(values)
    return checks.fitted(name, values.copy(), (length,), f"one value, or one for each {owner}")


def _cell_sizes(cells: int, devices_per_cell: int | Sequence[int]) -> int | list[int]:
    sizes = [checks.count("devices_per_cell", size) for size in np.ravel(devices_per_cell).tolist()]
    is_shared = np.ndim(devices_per_cell) == 0
    if not is_shared and len(sizes) != cells:
        raise ValueError(
            f"devices_per_cell has {len(sizes)} entries, but cells is {cells}. "
            "Give one number, or one for each cell."
        )
    check_size("The network", (cells, sizes[0] * int(cells) if is_shared else sum(sizes)), 16)
    return sizes[0] if is_shared else sizes
