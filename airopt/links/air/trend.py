"""How the size of each cell's updates changes, which is all that a link sees of the optimiser."""

from typing import NamedTuple, Self

import numpy as np

from airopt.core.lazy import LazyModule

_kernel = LazyModule("airopt.links.air._trend_kernel")


class Trend(NamedTuple):
    """What is known of each cell's updates so far. The arrays are (trials, cells)."""

    uploads: np.ndarray  # those in which the cell sent something
    last_std: np.ndarray
    smoothed_std: np.ndarray  # the size of the last few updates
    recent_std: np.ndarray  # a slower average of that size
    lowest_std: np.ndarray  # the least smoothed size since it last grew
    unsteady: np.ndarray  # bool: the size falls fast, or a growth still counts
    grown_rounds: np.ndarray  # for how much longer a growth counts
    steady_rounds: np.ndarray  # this and the next three are as in `power.Round`
    growths: np.ndarray
    jitter: np.ndarray
    has_risen: np.ndarray

    @classmethod
    def start(cls, trials: int, cells: int) -> Self:
        """Return the trend before the first upload."""
        shape = trials, cells
        return cls(
            uploads=np.zeros(shape, int),
            last_std=np.zeros(shape),
            smoothed_std=np.zeros(shape),
            recent_std=np.zeros(shape),
            lowest_std=np.full(shape, np.inf),
            unsteady=np.zeros(shape, bool),
            grown_rounds=np.zeros(shape, int),
            steady_rounds=np.zeros(shape),
            growths=np.zeros(shape, int),
            jitter=np.zeros(shape),
            has_risen=np.zeros(shape, bool),
        )

    def watch(
        self, std: np.ndarray, senders: np.ndarray, cell_gain: np.ndarray, may_oscillate: np.ndarray
    ) -> None:
        """Note an upload: its updates' size, and its senders' number and mean effective gain.

        A growth counts for long where a cell `may_oscillate`, and for one round elsewhere.
        """
        _kernel.watch(self, std, senders, cell_gain, may_oscillate)
